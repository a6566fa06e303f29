"""A player acts on the observations that it is handed, or refuses them."""

import functools
import pickle

import gymnasium
import numpy as np
import pettingzoo
import pytest
import torch
from own_games import Corridor, Darts, Nim
from pettingzoo.utils import BaseParallelWrapper
from untrained import policy_set, searching

from covey.envs import Bot, aec_env, make_game, parallel_env, rllib_env
from covey.policies import PlayerSpec, load_player
from covey.training.config.frozen import frozen_spec

GAME = make_game("Pursuit-v0")
NETWORK, SEARCH = policy_set(GAME), searching(GAME)


def started(source, env, **settings):
    player = load_player(source, env, **settings)
    observations, infos = env.reset(seed=0) or ({a: env.observe(a) for a in env.agents}, env.infos)
    player.reset(seed=0)
    return player, observations, infos


def noisy(observations, seed):
    rng = np.random.default_rng(seed)

    def changed(seen):
        if isinstance(seen, dict):
            return seen | {"observation": changed(seen["observation"])}
        return seen + 30 * rng.normal(size=seen.shape)

    return {agent: changed(seen) for agent, seen in observations.items()}


ENVS = {
    "parallel": lambda: BaseParallelWrapper(parallel_env("Pursuit-v0")),
    "aec": lambda: aec_env("Pursuit-v0"),
    "flat": lambda: rllib_env("Pursuit-v0"),
    "masks": lambda: rllib_env("Pursuit-v0", masks=True),
}


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_a_network_acts_on_what_it_is_handed(make):
    player, observations, infos = started(NETWORK, make(), temperature=0)
    masks = torch.tensor(np.array([info["action_mask"] for info in infos.values()]))
    chosen = set()
    for seed in range(8):
        handed = noisy(observations, seed)
        views = [
            seen["observation"] if isinstance(seen, dict) else seen for seen in handed.values()
        ]
        seen = {"observation": torch.tensor(np.array(views)).float(), "action_mask": masks}
        logits = NETWORK.modules["p"].forward_inference({"obs": seen})["action_dist_inputs"]
        assert list(player.act(handed).values()) == logits.argmax(dim=1).tolist()
        chosen.add(str(logits.argmax(dim=1)))
    assert len(chosen) > 1


@pytest.mark.parametrize(
    ("source", "settings"), [(NETWORK, {}), (SEARCH, {"search": False}), ("random", {})]
)
def test_a_handed_mask_is_obeyed_in_the_observation_or_the_info(source, settings):
    player, observations, infos = started(source, parallel_env("Pursuit-v0"), **settings)
    for at in (0, 1, -1):
        wanted = {agent: np.flatnonzero(info["action_mask"])[at] for agent, info in infos.items()}
        masks = {a: {"action_mask": np.arange(GAME.choices) == own} for a, own in wanted.items()}
        assert player.act({a: observations[a] | masks[a] for a in masks}) == wanted
        assert player.act({a: observations[a]["observation"] for a in masks}, masks) == wanted
    with pytest.raises(ValueError, match="allows no action"):
        player.act(observations, {"defender_0": {"action_mask": np.zeros(GAME.choices)}})


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
@pytest.mark.parametrize("source", ["cover", SEARCH], ids=["script", "search"])
def test_a_player_of_the_state_refuses_other_observations(make, source):
    player, observations, infos = started(source, make())
    assert list(player.act(observations, infos)) == list(observations)
    with pytest.raises(ValueError, match="handed for defender_0 is not the game's own"):
        player.act(noisy(observations, 0))
    fewer = {"defender_1": {"action_mask": np.arange(GAME.choices) == 0}}
    with pytest.raises(ValueError, match="handed for defender_1 is not the game's own"):
        player.act(observations, fewer)


def test_a_network_that_observes_otherwise_refuses_other_observations():
    other = policy_set(make_game("Pursuit-v0", signals=2))
    player, observations, _ = started(other, parallel_env("Pursuit-v0"))
    assert len(player.act(observations)) == 4
    with pytest.raises(ValueError, match="make the game as it was in training"):
        player.act(noisy(observations, 0))
    player, observations, _ = started(NETWORK, parallel_env("Pursuit-v0"))
    with pytest.raises(ValueError, match=r"defender_0 has shape \(3,\)"):
        player.act({"defender_0": np.zeros(3)})


def test_in_an_ordinary_environment_a_network_follows_and_a_search_refuses():
    env = pettingzoo.make("aec", "classic/tictactoe_v3")
    policies = searching(make_game("classic/tictactoe_v3"))
    alone, observations, _ = started(policies, env, search=False)
    own = observations["player_1"]
    moves = [own | {"action_mask": (np.arange(9) == at).astype(np.int8)} for at in range(9)]
    assert [alone.act(seen) for seen in moves] == list(range(9))
    player = started(policies, env)[0]
    assert player.act(own) in range(9)
    with pytest.raises(ValueError, match="not the game's own"):
        player.act(moves[0])
    for id in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "FrozenLake-v1", "CliffWalking-v1"):
        player, seen, info = started(searching(make_game(id)), env := gymnasium.make(id))
        seen, *_, info = env.step(player.act(seen, info))
        assert env.action_space.contains(player.act(seen, info))
        with pytest.raises(ValueError, match="not the game's own"):
            player.act(seen + 1, info)


def test_agents_that_are_asked_in_turn_get_one_joint_decision():
    class Counting(Bot):
        calls = 0

        def act(self, memory, state, actions):
            Counting.calls += 1

    env = aec_env("Pursuit-v0")
    player = started(Counting, env)[0]
    for _ in range(8):
        env.step(player.act(env.last()[0]))
    assert Counting.calls == 2


def last_legal(observations, infos):
    return {agent: np.flatnonzero(infos[agent]["action_mask"])[-1] for agent in observations}


class LastLegal(Bot):
    def act(self, memory, state, actions):
        legal = self.game.legal(state)[:, self.agents]
        actions[:, self.agents] = (legal * np.arange(self.game.choices)).argmax(axis=3)


@pytest.mark.parametrize(
    "source",
    [last_legal, LastLegal, functools.partial(last_legal), lambda *given: last_legal(*given)],
)
def test_a_function_or_a_bot_subclass_plays(source):
    env = parallel_env("Pursuit-v0", attacker=None)
    player, observations, infos = started(source, env)
    assert player.act(observations) == last_legal(observations, infos)
    # In a batch, and one team at a time.
    game, state = env.game, env.game.allocate(3)
    game.reset(state, range(3), range(3))
    (bot,), actions = PlayerSpec(source).bots(game, team=0), game.blank_actions(3)
    bot.act(bot.allocate(3), state, actions)
    assert (actions[:, :4, 0] == list(player.act(observations).values())[:4]).all()
    assert not actions[:, 4].any()


def test_a_function_gets_what_is_handed_in_the_environments_own_terms():
    player = started(lambda seen: {a: int(own) for a, own in seen.items()}, ENVS["aec"]())[0]
    assert player.act({"defender_1": 2}) == {"defender_1": 2}
    assert started(lambda seen: {"agent": seen["agent"] + 2}, Corridor())[0].act(0) == 2
    player, seen, _ = started(lambda seen: {0: 1, 1: [1, 2]}, Darts())
    assert player.act(seen) == {0: 1, 1: [1, 2]}
    player, seen, _ = started(LastLegal, Nim(2))
    assert player.act(seen["first"]) == 1


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (lambda seen: 3, {}, "returned 3; return a dict"),
        (lambda seen: {}, {}, "<lambda>: no action for defender_0"),
        (lambda seen: dict.fromkeys(seen, 99), {}, "99 for defender_0 is out of range"),
        (lambda seen: {"attacker": 0}, {}, "action for 'attacker'"),
        (lambda: {}, {}, "give a function act"),
        (dict, {}, "give a function act"),
        (last_legal, {"temperature": 0}, "takes no setting 'temperature'"),
        (Bot, {}, "is abstract"),
        (LastLegal(GAME.full, [0]), {}, "give its class"),
        (7, {}, "7 is not a player"),
    ],
)
def test_a_mistaken_player_gets_one_line(source, settings, message):
    with pytest.raises(ValueError, match=message):
        player, observations, _ = started(source, parallel_env("Pursuit-v0"), **settings)
        player.act(observations)


def test_a_spec_travels_and_tells_players_apart():
    sources = ("cover", NETWORK, SEARCH, last_legal, LastLegal)
    specs = [pickle.loads(pickle.dumps(PlayerSpec(s, name="x").loaded(GAME))) for s in sources]
    assert [spec.kind for spec in specs] == ["built-in", "trained", "trained", "function", "bot"]
    assert len({str(spec.identity()) for spec in specs}) == len(specs)
    assert [bool(spec.without_search()) for spec in specs] == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("player", "message"),
    [
        ((SEARCH, {"reuse_subtree": True}), "reuse_subtree=False"),
        (searching(GAME, reuse_subtree=True), "reuse_subtree=False"),
        (policy_set(GAME, temperature=0.5), "temperature=1"),
        (
            policy_set(make_game("Pursuit-v0", signals=2)),
            "other options among observation, signals",
        ),
        ("cover", "only a trained policy"),
    ],
)
def test_a_frozen_seat_refuses_what_it_would_drop(player, message):
    with pytest.raises(ValueError, match=message):
        frozen_spec(make_game("Pursuit-v0", attacker=None), "defenders", player, masks=True)
