"""Ordinary environments that bend their API are played rightly, or refused in one line."""

import functools
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from own_games import Corridor, Darts, Lifting, Nim, always
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec

from covey.envs import GameWrapper, Worlds, make_game, parallel_env
from covey.envs.external.check import require_replays
from covey.evaluation import evaluate
from covey.policies import load_player


class Turns(AECEnv):
    """Six moves in turn. Each pays its mover the action, and the other twice that."""

    metadata = {"name": "turns", "teams": "each"}
    possible_agents = ["a", "b"]

    def __init__(self, habit="usual"):
        self.habit = habit

    def observation_space(self, agent):
        return spaces.Discrete(7)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return self.time

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.time = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in "ab")
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover, habit = self.agent_selection, self.habit
        self.agent_selection, self.time = "b" if mover == "a" else "a", self.time + 1
        self.terminations = dict.fromkeys(self.agents, self.time == 6)
        if habit != "running total":
            self._cumulative_rewards[mover] = 0
        if habit == "stale" and mover == "b":
            return
        self.rewards = {mover: action, self.agent_selection: 2 * action}
        if habit != "rewards alone":
            self._accumulate_rewards()
        if habit == "cleared":
            self._clear_rewards()
        if habit == "bonus" and self.time == 6:
            self._cumulative_rewards["a"] += 5


class OwnLast(Turns):
    def last(self, observe=True):
        return self.time, 7, False, False, {}


def paid(source, **options):
    worlds = Worlds(make_game(source, **options), 1)
    return [worlds.step([[move, move]])[0][0].tolist() for move in (1, 0, 1, 2, 0, 1)]


@pytest.mark.parametrize("habit", ["usual", "cleared", "rewards alone", "running total"])
def test_an_aec_game_is_paid_in_whichever_way_it_pays(habit):
    assert paid(Turns, habit=habit) == [[1, 2], [0, 0], [1, 2], [4, 2], [0, 0], [2, 1]]


@pytest.mark.parametrize("source", [Turns("stale"), Turns("bonus"), OwnLast()], ids=range(3))
def test_an_aec_game_that_pays_two_ways_at_once_is_refused(source):
    with pytest.raises(ValueError, match=r"^last\(\) gives '.' a reward of \d+, but its entries"):
        paid(source)


def test_pettingzoos_own_conversion_is_paid_once():
    assert evaluate(parallel_to_aec(Lifting()), [always(1)], games=2)["players"][0]["score"] == 10


class Lottery(gymnasium.Env):
    """Pays what `at_reset` and `in_step` draw."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, at_reset=lambda seed: 0, in_step=lambda: 0):
        self.at_reset, self.in_step = at_reset, in_step

    def reset(self, *, seed=None, options=None):
        self.prize, self.time = self.at_reset(seed) or 0, 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.prize + self.in_step(), self.time == 3, False, {}


def plain_return(env, seed):
    random.seed(seed)
    np.random.seed(seed)
    env.reset(seed=seed)
    return sum(env.step(0)[1] for _ in range(3))


@pytest.mark.parametrize(
    "draws",
    [
        {"at_reset": lambda seed: random.random()},
        {"at_reset": lambda seed: np.random.rand()},
        {"in_step": lambda: random.random() + np.random.randint(9)},
        {"at_reset": lambda seed: np.random.seed(seed), "in_step": lambda: np.random.rand()},
        {"in_step": lambda: random.gauss()},  # which draws every second time
        {"in_step": lambda: sum(random.random() for _ in range(312))},  # to the state's very end
    ],
    ids=range(6),
)
def test_an_episode_that_draws_from_a_global_generator_follows_from_its_seed(draws):
    make, seeds = functools.partial(Lottery, **draws), [3, 4, 3]
    expected = [plain_return(make(), seed) for seed in seeds]
    before = random.getstate(), np.random.get_state()[2]
    worlds = Worlds(make_game(make), 3, seeds=seeds)
    for _ in range(3):
        worlds.step([[0]] * 3)
    assert worlds.returns[:, 0].tolist() == expected and len(set(expected)) == 2
    assert (random.getstate(), np.random.get_state()[2]) == before
    (twins,) = evaluate(make, {"one": always(0), "two": always(0)}, games=20)["head_to_head"]
    assert (twins["wins"], twins["ties"], twins["losses"]) == (0, 20, 0)


class Cycling(Lottery):
    def reset(self, *, seed=None, options=None):
        self.episodes = getattr(self, "episodes", 0) + 1
        self.at_reset = lambda seed: self.episodes % 4
        return super().reset()


@pytest.mark.parametrize(
    "source",
    [lambda: Lottery(lambda seed: np.random.default_rng().integers(2)), Cycling],
    ids=["unseeded", "cycling"],
)
def test_an_environment_that_ignores_its_seed_is_not_scored(source):
    with pytest.raises(ValueError, match=r"does not repeat itself: the rewards differ.*reset\("):
        evaluate(source, ["random"], games=2)


def test_normalised_observations_are_no_such_fault():
    normalised = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    assert require_replays(make_game(normalised), "a test") is None


def showing(space, observation):
    class Showing(Lottery):
        observation_space = space

        def reset(self, *, seed=None, options=None):
            return observation, {}

    return Showing


BOX, BYTES = spaces.Box(0, 1, (2, 3)), spaces.Box(0, 255, (2,), np.uint8)


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        *((spaces.Discrete(3), own) for own in (3, -1, 0.5, None, "a")),
        (spaces.MultiDiscrete([2, 2]), np.array([2, 0])),
        (spaces.MultiDiscrete([2, 2]), np.array([1])),
        *((BOX, own) for own in (np.zeros(5), np.zeros((3, 2)), {"x": 1}, [[0], [0, 1]], None)),
        *((BYTES, own) for own in (np.array([0.5, 0.1]), np.array([0, 256]))),
        (spaces.Dict(x=BOX), {"y": np.zeros((2, 3))}),
        (spaces.Dict(x=BYTES), {"x": np.zeros(3)}),
        (spaces.Dict(observation=BOX, action_mask=spaces.MultiBinary(2)), np.zeros((2, 3))),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (0,)),
    ],
    ids=range(18),
)
def test_an_observation_that_its_space_cannot_hold_gets_one_line(space, observation):
    with pytest.raises(ValueError, match=r"^Showing shows 'agent' .* observation space.*space$"):
        Worlds(make_game(showing(space, observation)), 1)


@pytest.mark.parametrize(
    ("space", "observation", "seen"),
    [
        (BOX, np.full((2, 3), 7.0), [7] * 6),
        (BOX, [0.5] * 6, [0.5] * 6),
        (BYTES, np.array([0.0, 255.0]), [0, 1]),
        (spaces.Box(0, 9, (1,)), 3, [3]),
        (spaces.Discrete(2, start=-1), np.int8(-1), [1, 0]),
        (spaces.MultiDiscrete([2, 2]), [0, 1], [1, 0, 0, 1]),
    ],
    ids=range(6),
)
def test_one_that_is_only_out_of_bounds_or_of_another_type_plays(space, observation, seen):
    assert Worlds(make_game(showing(space, observation)), 1).observe()["players"].tolist() == [
        [seen]
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda parts: parts[:4], "step returned .*; return observations, rewards"),
        (lambda parts: ({"a": parts[0]["a"]}, *parts[1:]), "shows 'b' nothing"),
        (lambda parts: (parts[0], {"__all__": 1}, *parts[2:]), "'__all__', which is not among"),
        (lambda parts: (parts[0], {"a": [1, 2]}, *parts[2:]), "pay each agent one number"),
        (lambda parts: (parts[0], 1.0, *parts[2:]), "pay each agent one number"),
        (lambda parts: (parts[0], {"a": np.nan}, *parts[2:]), "NaN or infinite"),
    ],
    ids=range(6),
)
def test_a_step_that_breaks_the_api_gets_one_line(change, message):
    class Broken(Lifting):
        def step(self, actions):
            return change(super().step(actions))

    with pytest.raises(ValueError, match=message):
        Worlds(make_game(Broken), 1).step([[0, 0]])


def watcher(answer):
    seen = []

    def act(observations, infos):
        seen.append((observations, infos))
        return {agent: answer(agent) for agent in observations}

    return act, seen


@pytest.mark.parametrize(
    ("make", "answer"),
    [
        (simple_spread_v4.parallel_env, lambda agent: 1),
        (Darts, lambda agent: [1, 2] if agent else 1),
        (Corridor, lambda agent: 2),
        (Nim, lambda agent: 0),
        (functools.partial(gymnasium.make, "Blackjack-v1"), lambda agent: 0),
    ],
    ids=range(5),
)
def test_a_function_gets_the_environments_own_observation_on_every_route(make, answer):
    class Shaped(GameWrapper):
        def rewards(self, state, rewards):
            return rewards / 2

    def form(seen):
        if isinstance(seen, dict | tuple):
            return type(seen), [
                form(own) for own in (seen.values() if type(seen) is dict else seen)
            ]
        return type(seen), np.shape(seen), getattr(seen, "dtype", None)

    def first_sight(seen):
        agent = next(iter(seen[0][0]))
        return agent, form(seen[0][0][agent])

    (act, direct), env = watcher(answer), make()
    started = env.reset(seed=0) or (env.last()[0], None)
    (player := load_player(act, env)).reset()
    player.act(*started)
    for wrappers in ([], [Shaped]):
        act, seen = watcher(answer)
        assert not evaluate(make, [act], games=2, wrappers=wrappers)["players"][0]["failures"]
        assert first_sight(seen) == first_sight(direct)
        (act, seen), face = watcher(answer), parallel_env(make, wrappers=wrappers)
        started = face.reset(seed=0)
        (player := load_player(act, face)).reset()
        face.step(player.act(*started))
        assert first_sight(seen) == first_sight(direct)


def test_a_function_acts_in_the_environments_terms_and_gets_its_infos_with_a_mask():
    assert evaluate(Corridor, [always(2)], games=2)["players"][0]["score"] == 1
    act, seen = watcher(lambda agent: 1)
    evaluate(Lifting, [act], games=1)
    assert seen[-1][1]["a"]["time"] == 4 and seen[-1][1]["a"]["action_mask"].tolist() == [1, 1]


def test_a_function_does_not_see_past_a_wrapper():
    class Blind(GameWrapper):
        def observation(self, state, worlds, agents, observations):
            return 0 * observations

    act, seen = watcher(lambda agent: 1)
    evaluate(Lifting, [act], games=1, wrappers=[Blind])
    assert not np.any([observations["a"]["observation"] for observations, _ in seen])
    face, blank = parallel_env(Lifting), {"a": np.array([9, 9])}
    face.reset()
    (player := load_player(act, BaseParallelWrapper(face))).reset()
    assert player.act(blank) == {"a": 1} and seen[-1][0] == blank
    (player := load_player(act, face)).reset()
    with pytest.raises(ValueError, match="not the game's own"):
        player.act(blank)


def test_a_submission_gets_the_environments_own_observations_and_not_its_infos(tmp_path):
    class Telling(Corridor):
        observation_space = spaces.Tuple([spaces.Discrete(5), spaces.Box(0, 1, (2,))])

        def reset(self, *, seed=None, options=None):
            place, info = super().reset(seed=seed)
            return (place, np.zeros(2)), info | {"answer": object()}

        def step(self, action):
            place, *rest = super().step(action)
            return (place, np.zeros(2)), *rest

    (path := tmp_path / "bot.py").write_text(
        "def act(observations, infos):\n"
        "    assert type(seen := observations['agent']) is tuple and seen[1].shape == (2,)\n"
        "    assert list(infos['agent']) == ['action_mask']\n"
        "    return {'agent': 2}\n"
    )
    (row,) = evaluate(Telling, [path], games=1)["players"]
    assert (row["score"], row["forfeits"]) == (1, [])


def test_a_submission_cannot_draw_what_the_environment_drew(tmp_path):
    class Doors(Lottery):
        action_space = spaces.Discrete(10_000)

        def step(self, action):
            return 0, float(action == self.prize), True, False, {}

    (path := tmp_path / "bot.py").write_text(
        "import numpy\ndef act(seen): return {'agent': numpy.random.randint(10_000)}"
    )
    make = functools.partial(Doors, lambda seed: np.random.randint(10_000))
    (row,) = evaluate(make, [path], games=2)["players"]
    assert (row["score"], row["failures"]) == (0, 0)
