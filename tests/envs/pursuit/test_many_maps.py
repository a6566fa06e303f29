import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from playing import random_legal
from scipy.optimize import linear_sum_assignment

from covey.core.bots import Lineup
from covey.core.game import ABSENT
from covey.envs import Worlds, check_game, make_game, parallel_env
from covey.envs.pursuit.lookahead import canonical, coverage
from covey.envs.pursuit.lookahead.matching import assign_guards
from covey.envs.pursuit.rules.state import SIGNAL_RANGE
from covey.envs.pursuit.solving.double_oracle import solve
from covey.evaluation import evaluate
from covey.policies import PlayerSpec

FORK = {"edges": [[0, 1], [1, 2], [1, 3], [2, 4], [3, 4]], "attacker_start": 0, "horizon": 2}
FORK |= {"defender_starts": [4], "exits": [2, 3]}
TWO_WAYS = FORK | {"edges": [[0, 2], [0, 3], [2, 4], [3, 4]], "horizon": 1}
DRAWN = {"scenario": "random_maps", "num_maps": 6}


def test_each_world_of_a_batch_plays_as_its_map_does_alone():
    sources, rng = ["grid7_three", FORK, "grid15"], np.random.default_rng(0)
    both = make_game("Pursuit-v0", scenario=sources, attacker=None)
    for number, source in enumerate(sources):
        alone = make_game("Pursuit-v0", scenario=source, attacker=None, observation="choices")
        seeds, team = np.arange(30) * 3 + number, len(alone.agents) - 1
        seats, many, one = (
            [*range(team), 4],
            Worlds(both, 30, seeds=seeds),
            Worlds(alone, 30, seeds=seeds),
        )
        assert (many.status()[:, team:4] == ABSENT).all()
        while not one.over.all():
            for name, seen in one.observe().items():
                own = many.observe()[name][:, : seen.shape[1]]
                np.testing.assert_array_equal(own[..., : seen.shape[2]], seen)
                assert not own[..., seen.shape[2] :].any()
            actions = both.blank_actions(30)
            actions[:, seats] = random_legal(alone, one.state, rng)
            paid = many.step(actions)[0]
            np.testing.assert_array_equal(paid[:, seats], one.step(actions[:, seats])[0])
            np.testing.assert_array_equal(many.status()[:, seats], one.status())
            assert not paid[:, team:4].any()
        np.testing.assert_array_equal(both.render(many.state, 0), alone.render(one.state, 0))


def test_many_maps_conform_and_survive_being_stored(tmp_path):
    check_game("Pursuit-v0", attacker=None, **DRAWN)
    (tmp_path / "a.json").write_text(json.dumps(FORK))
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "b.csv").write_text("1,2\n2,3\n3,4\n4,1\n")
    for litter in ("._a.json", "README.md", ".DS_Store"):
        (tmp_path / litter).write_text("?")
    game = make_game("Pursuit-v0", scenario=tmp_path)
    assert [own.shape.nodes for own in game.full.level.maps] == [5, 4]
    for own in (game, make_game("Pursuit-v0", **DRAWN)):
        stored = json.loads(own.options.model_dump_json(exclude_unset=True))
        copies = (
            make_game("Pursuit-v0", **stored),
            pickle.loads(pickle.dumps(own)),
            copy.deepcopy(own),
        )
        assert {twin.fingerprint for twin in copies} == {own.fingerprint}
    env = parallel_env("Pursuit-v0", scenario=[FORK, "grid7"])
    assert {len(env.reset(seed=seed)[0]) for seed in range(12)} == {1, 4}


def test_a_state_that_straddles_two_maps_is_refused():
    game = make_game("Pursuit-v0", scenario=[FORK, TWO_WAYS], attacker=None)
    state = Worlds(game, 1, seeds=[1]).state
    state.defenders[0, 0] = 0
    with pytest.raises(ValueError, match="damaged"):
        game.restore(game.snapshot(state))


def test_random_maps_are_neither_lost_nor_trivial_and_many_need_a_mix():
    maps = make_game("Pursuit-v0", **DRAWN | {"num_defenders": 2, "horizon": 4}).full.level.maps
    values = [solve(make_game("Pursuit-v0", scenario=own.scenario).full, 30).upper for own in maps]
    assert min(values) >= 0.2 and sum(value < 1 for value in values) == 4
    for own, value in zip(maps, values, strict=True):
        threats = own.board.run_distance[own.scenario.attacker_start] <= 4
        assert threats.sum() > own.shape.defenders
        assert 0.6 * value <= own.watches.shares[0, threats].min() <= value + 1e-6


def test_lookahead_wins_what_its_watches_promise():
    options = {"scenario": [FORK, TWO_WAYS, "grid7_open", "grid7_three"]}
    results = evaluate(
        "Pursuit-v0", ["lookahead", "idle"], options=options, worst_case=True, games=2000
    )
    worst = {player["name"]: player["worst_case"] for player in results["players"]}
    assert worst == {"lookahead": pytest.approx(0.5, abs=0.03), "idle": 0}


def deep_map(seed):
    """One look ahead cannot tell whether all its exits can be held."""
    sizes = {"grid_size": 21, "side_probability": 0.8, "num_exits": 12, "horizon": 18}
    game = make_game("Pursuit-v0", scenario="random_grid", map_seed=seed, **sizes)
    return game.full.level.scenario


def worst_of_lookahead(scenario):
    options = {"scenario": scenario}
    results = evaluate("Pursuit-v0", ["lookahead"], options=options, worst_case=True, games=600)
    return results["players"][0]["worst_case"]


def test_a_long_proof_is_followed_on_any_of_many_maps():
    larger_team = FORK | {"defender_starts": [4] * 5}
    assert worst_of_lookahead([larger_team, deep_map(9), deep_map(17)]) == 1


def test_a_watch_that_is_in_doubt_is_not_relied_on(monkeypatch):
    monkeypatch.setattr(coverage, "_LONG_BUDGETS", ())
    scenario = deep_map(9).to_json() | {"name": "a level of its own, with no book"}
    assert 0.7 < worst_of_lookahead(scenario) < 0.9


@given(st.integers(0, 2**32))
def test_guards_are_found_wherever_a_matching_exists(seed):
    rng, board = np.random.default_rng(seed), make_game("Pursuit-v0").full.board
    runner, *posts = rng.choice(np.flatnonzero(board.exit_number < 0), 6).tolist()
    threats, scratch = rng.permutation(10)[: rng.integers(1, 6)], np.empty((3, 5), np.int64)
    in_time = board.guard_distance[posts][:, threats] <= board.run_distance[runner, threats]
    found = assign_guards(board, runner, np.array(posts), threats, -1, scratch)
    assert found == (in_time[linear_sum_assignment(-1 * in_time)].sum() == len(threats))
    if found:
        guards = [scratch[0].tolist().index(e) for e in threats]
        assert in_time[guards, range(len(threats))].all()


def test_signals_limit_how_finely_the_team_can_mix():
    def views(**options):
        game = make_game("Pursuit-v0", scenario=TWO_WAYS, observation="choices", **options)
        return len(np.unique(Worlds(game, 40, seed=0).observe()["defenders"], axis=0))

    assert (views(), views(signals=2), views(signals=1)) == (2, 2, 1)


def relabelled(scenario, names):
    return {
        "edges": [[names[a], names[b]] for a, b in scenario.streets.edges],
        "directed": True,
        "nodes": names,
        "attacker_start": names[scenario.attacker_start],
        "defender_starts": [names[node] for node in scenario.defender_starts],
        "exits": [names[node] for node in scenario.exits],
        "horizon": scenario.horizon,
    }


@given(st.integers(0, 7), st.integers(0, SIGNAL_RANGE - 1))
def test_relabelling_a_map_changes_no_feature_of_any_move(number, seed):
    sources = [own.scenario for own in make_game("Pursuit-v0", **DRAWN).full.level.maps]
    options, rng = {"attacker": None, "observation": "choices"}, np.random.default_rng(seed)
    game = make_game("Pursuit-v0", scenario=[*sources, "grid7_three", "grid15"][number], **options)
    # Mirrored nodes may change roles, so those maps are left out. `colours` tells exits apart.
    plain = canonical._refined(game.board, canonical._first_colours(game.board))
    assume(len(set(plain[game.board.degree > 2])) == (game.board.degree > 2).sum())
    assume(len(set(plain[[*game.level.scenario.exits]])) == len(game.level.scenario.exits))
    names = rng.permutation(len(game.board.moves))
    twin = make_game(
        "Pursuit-v0", scenario=relabelled(game.level.scenario, names.tolist()), **options
    )
    numbers = {name: number for number, name in enumerate(twin.level.scenario.streets.ids)}
    first, second = Worlds(game, 1, seed), Worlds(twin, 1, seed)
    while not first.over[0]:
        chosen, actions = random_legal(game, first.state, rng), twin.blank_actions(1)
        places = [*first.state.defenders[0], first.state.trail[0, first.state.time[0]]]
        for agent, node in enumerate(places):
            layout = game.groups[game.group_of[agent]].network["choices"]
            own = [numbers[names[to]] for to in game.board.moves[node, : game.board.degree[node]]]
            order = [twin.board.moves[numbers[names[node]]].tolist().index(to) for to in own]
            seen = [w.game.observe(w.state, [0], [agent])[0] for w in (first, second)]
            contexts, rows = zip(
                *(np.split(view, [layout["context"]]) for view in seen), strict=True
            )
            rows = [row.reshape(-1, layout["features"]) for row in rows]
            np.testing.assert_array_equal(*contexts)
            np.testing.assert_array_equal(rows[0][: len(order)], rows[1][order])
            actions[0, agent] = order[chosen[0, agent, 0]]
        first.step(chosen)
        second.step(actions)


def test_the_best_responder_finds_each_maps_hole_and_sends_it_to_the_watch_that_has_it():
    game = make_game("Pursuit-v0", scenario=[TWO_WAYS, FORK], attacker="best_response")
    assert game.experience.study(PlayerSpec("lookahead").bots(game))["worst_case"] == pytest.approx(
        0.5, abs=0.05
    )
    assert game.experience.study(PlayerSpec("idle").bots(game)) == {"worst_case": 0}
    twin = make_game("Pursuit-v0", scenario=[TWO_WAYS, FORK], attacker="best_response")
    twin.experience.set_state(game.experience.get_state())
    worlds, lineup = (
        Worlds(twin, 300, seeds=np.arange(300) * 2),
        Lineup(PlayerSpec("lookahead").bots(twin)),
    )
    lineup.act((None,), worlds.state.inner, actions := twin.full.blank_actions(300))
    assert 0.85 < worlds.step(actions[:, :1])[0].mean() < 1
