"""Users' games: registering one, and what `check_game` says of one that is broken."""

import pickle
import re
from typing import NamedTuple

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box

from covey.envs import (
    ACTING,
    TERMINATED,
    Game,
    Group,
    Options,
    Worlds,
    check_game,
    make_game,
    parallel_env,
    register,
    registry,
)


class CoinOptions(Options):
    tosses: int = 3


class State(NamedTuple):
    status: np.ndarray
    time: np.ndarray
    rng: np.ndarray


class Coin(Game):
    """Call each toss. It has nothing but what a game must have."""

    def __init__(self, options: CoinOptions):
        super().__init__("Coin", options, ["caller"], [Group("all", (0,), Box(0, 1, (1,)), 2)])

    def allocate(self, worlds):
        return State(np.zeros((worlds, 1), np.int8), *np.zeros((2, worlds), np.uint64))

    def _reset(self, state, rows, seeds):
        state.status[rows], state.time[rows], state.rng[rows] = ACTING, 0, seeds

    def toss(self, state, rows):
        return [np.random.default_rng(state.rng[row] + state.time[row]).integers(2) for row in rows]

    def _step(self, state, actions, rewards):
        rows = np.flatnonzero(state.status[:, 0] == ACTING)
        rewards[rows, 0] = actions[rows, 0, 0] == self.toss(state, rows)
        state.time[rows] += 1
        state.status[state.time == self.options.tosses] = TERMINATED

    def _observe(self, state, worlds, agents, out):
        out[:, 0] = state.time[worlds] / self.options.tosses


def variant(**members):
    return type("Broken", (Coin,), members)


def test_four_methods_make_a_game_that_works_wherever_an_id_does(registering):
    register("Coin-v0", Coin)
    check_game("Coin-v0", tosses=5)
    env = parallel_env("Coin-v0", tosses=2, render_mode="rgb_array")
    env.reset(seed=0)
    env.set_state(env.get_state())
    assert env.game.id == "Coin-v0" and env.render().ndim == 3 and env.state().shape == (1,)
    assert pettingzoo.make("aec", "covey/Coin-v0").game.id == "Coin-v0"
    assert gymnasium.make("covey/Coin-v0", tosses=9).unwrapped.game.options.tosses == 9
    source = pickle.dumps(env.game.source)
    registry._registered.clear()  # as on a worker
    assert make_game(pickle.loads(source)).id == "Coin-v0"


def test_an_installed_package_adds_a_game(tmp_path, monkeypatch):
    (info := tmp_path / "toys-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[covey.games]\nAnts-v0 = toy_game:Toy\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert make_game("Ants-v0", limit=3).id == registry.registered_ids()[-1] == "Ants-v0"
    with pytest.raises(ValueError, match="already registered"):
        register("Ants-v0", Coin)


@pytest.mark.parametrize(
    ("id", "game", "message"),
    [
        ("Coin-v0", Coin, "'Coin-v0' is already registered"),
        ("Pursuit-v0", Coin, "already registered"),
        ("CartPole-v1", Coin, "already registered"),
        ("my game", Coin, "cannot be a game's id"),
        ("Dict-v0", dict, "not a subclass of Game"),
    ],
)
def test_a_bad_registration_is_refused(registering, id, game, message):
    register("Coin-v0", Coin)
    with pytest.raises(ValueError, match=message):
        register(id, game)


def test_a_search_needs_the_games_word_and_never_foresees_chance():
    game = make_game(Coin)
    with pytest.raises(ValueError, match="perfect_information = True on Coin"):
        game.redraw(Worlds(game, 1).state, "caller", [0])
    game = make_game(variant(perfect_information=True))
    check_game(game.source)
    state = Worlds(game, 200, seed=0).state
    guess = game.redraw(state, "caller", np.arange(200))
    right = np.equal(*(game.toss(own, range(200)) for own in (state, guess)))
    assert 0.4 < right.mean() < 0.6


def after(method, change):
    def changed(self, state, *arguments):
        getattr(Coin, method)(self, state, *arguments)
        change(state, *arguments)

    return {method: changed}


class Hidden(NamedTuple):
    status: np.ndarray
    time: np.ndarray
    deck: np.ndarray
    rng = property(lambda self: self.deck.copy())


BROKEN = {
    "lacks _observe": {"_observe": Game._observe},
    "does not call super": {"__init__": lambda self, options: None},
    "state.time has shape (1,)": {
        "allocate": lambda self, n: Coin.allocate(self, n)._replace(time=np.zeros(1))
    },
    "State is dict": {"allocate": lambda self, n: {}},
    "no agent is live": {"_reset": lambda *arguments: None},
    "_observe returned an array": {"_observe": lambda *arguments: np.zeros(1)},
    "fill all of `out`": {"_observe": lambda *arguments: None},
    "outside its observation_space": after("_observe", lambda s, w, a, out: out.fill(2)),
    "after the step that ended it": after("_step", lambda s, a, rewards: rewards.fill(1)),
    "NaN": after("_step", lambda s, a, rewards: rewards.fill(np.nan)),
    "outside `rows`": after("_reset", lambda state, *_: state.status.fill(ACTING)),
    "draw all chance from `seeds`": {
        "toss": lambda self, state, rows: np.random.default_rng().random(len(rows)) < 0.5,
    },
    "no action": {"_legal": lambda *arguments: None},
    "raised ZeroDivisionError": {"toss": lambda *arguments: 1 / 0},
    "(height, width, 3)": {"render": lambda *arguments: np.zeros((4, 4))},
    "set state_space": {"global_state": lambda self, state: np.zeros((len(state.time), 7))},
    "the metric 'x'": {"metrics": lambda self, state: {"x": 1}},
    "score_range": {"score_range": (5, 6)},
    "_redraw changed the observations": {"_redraw": lambda self, state, *_: state.time.fill(1)},
    "a search would foresee": {
        "perfect_information": True,
        "allocate": lambda self, n: Hidden(*Coin.allocate(self, n)),
        **after("_reset", lambda state, rows, seeds: state.deck.put(rows, seeds)),
    },
}


@pytest.mark.parametrize("message", BROKEN)
def test_check_game_says_what_is_wrong_in_one_line(message):
    tosses = 40 if "chance" in message else 3
    options = {} if "super" in message else {"tosses": tosses}
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        check_game(variant(**BROKEN[message]), **options)
    assert re.fullmatch("(Broken|Coin)[^\n]*", str(caught.value))
