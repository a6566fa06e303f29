import functools

import pytest
from submissions import SHORT
from toy_game import Toy
from trials import untimed

from covey.envs import Bot, GameWrapper, registry
from covey.envs.halite import read_replay
from covey.evaluation import evaluate, leaderboard


class Bribed(GameWrapper):
    def __init__(self, game, bribe=7):
        super().__init__(game)
        self.bribe = bribe

    def rewards(self, state, rewards):
        return self.bribe - rewards


class FirstLegal(Bot):
    def act(self, memory, state, actions):
        actions[:, self.agents] = self.game.legal(state)[:, self.agents].argmax(axis=3)


def first_legal(observations, infos):
    return {agent: int(seen["action_mask"].argmax()) for agent, seen in observations.items()}


def without_options(results):
    return untimed({**results, "options": {}, "wrappers": []})


@pytest.mark.parametrize(
    ("env", "options", "players"),
    [
        ("Pursuit-v0", {}, ["chase", "random"]),
        ("Halite-v0", SHORT | {"opponents": "idle"}, ["random"]),
        ("Flatland-v0", registry.GAMES["Flatland-v0"].small, ["shortest_path"]),
        (Toy, {}, ["random", "random"]),
    ],
)
def test_a_shaped_reward_changes_neither_leaderboard_nor_report(env, options, players, tmp_path):
    run = functools.partial(evaluate, env, players, games=2, options=options)
    plain, shaped = run(out=tmp_path / "plain"), run(out=tmp_path / "shaped", wrappers=[Bribed])
    assert without_options(shaped) == without_options(plain) and shaped["wrappers"] == ["Bribed"]
    for replay in (tmp_path / "shaped").glob("replays/*"):
        assert read_replay(replay).difference is None
    with pytest.raises(ValueError, match="different options or levels"):
        run(out=tmp_path / "shaped", resume=True, wrappers=[functools.partial(Bribed, bribe=1)])


def test_a_function_and_a_bot_with_one_rule_score_alike():
    players = {"function": first_legal, "bot": FirstLegal, "built-in": "cover"}
    results = evaluate("Pursuit-v0", players, games=20)
    assert [(p["name"], p["kind"]) for p in results["players"]] == [
        (name, name) for name in players
    ]
    assert results["head_to_head"][0]["ties"] == 20 and 0 < results["players"][0]["score"] < 1
    assert leaderboard(results).splitlines()[2].startswith("built-in")


def test_a_function_sees_one_game_at_a_time():
    seen = []

    def watching(observations, infos):
        seen.append(next(iter(observations.values()))["observation"].tobytes())
        return first_legal(observations, infos)

    evaluate("Pursuit-v0", [watching], games=1)
    one = list(seen)
    seen.clear()
    evaluate("Pursuit-v0", [watching], games=3)
    assert len(one) > 1 and seen[: len(one)] == one


def test_a_registered_game_is_listed_evaluated_and_drawn(call, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._registered, "Mine-v0", Toy)
    assert "Mine-v0" in call("envs")[1] and "bee_units" in call("envs", "Mine-v0")[1]
    status, out, _ = call("evaluate", "Mine-v0", "random", "random", "--games=2", "--out=out")
    assert status == 0 and "Mine-v0: round robin" in out and list(tmp_path.glob("out/*.gif"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"players": "cover"}, "players must be a list"),
        ({"games": 2.5}, "--games must"),
        ({"workers": 0}, "workers must"),
        ({"opening_moves": -1}, "--opening-moves must"),
        ({"score_range": (1, 0)}, "--score-range must"),
        ({"worst_case": True, "wrappers": [Bribed]}, "leave out wrappers"),
        ({"worst_case": True, "env": Toy, "players": ["random"]}, "no search for a worst case"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(mistake, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"env": "Pursuit-v0", "players": ["cover"], "out": tmp_path / "out"} | mistake)
    assert not (tmp_path / "out").exists()
