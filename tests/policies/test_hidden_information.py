"""A search of an ordinary environment plans from what its agent could know, or refuses."""

import random

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from own_games import Archery, Corridor, Darts, Foreign, Nim, Saving, Slippery
from pettingzoo.utils.wrappers import BaseWrapper
from untrained import searching

from covey.envs import make_game
from covey.policies import load_player
from covey.policies.mcts_module import require_search


class Coin(gymnasium.Env):
    """Call a hidden coin."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.toss(seed)
        return self.look(), {}

    def toss(self, seed):
        self.coin = int(self.np_random.integers(2))

    def look(self):
        return np.zeros(1, np.float32)

    def step(self, action):
        return self.look(), float(action == self.coin), True, False, {}


class GlobalCoin(Coin):
    def toss(self, seed):
        self.coin = random.randrange(2)


class ClassCoin(Coin):
    def toss(self, seed):
        ClassCoin.coin = seed % 2


class AlternatingCoin(Coin):
    coin = 0

    def toss(self, seed):
        self.coin = 1 - self.coin


class CoinBesideNoise(Coin):
    def toss(self, seed):
        self.noise = self.np_random.random(1, np.float32)
        super().toss(seed)

    def look(self):
        return self.noise


class LateCoin(Coin):
    """It is tossed after `wait` calls of heads in a row."""

    def __init__(self, wait=2):
        self.wait = wait

    def toss(self, seed):
        self.coin, self.time = None, 0

    def step(self, action):
        if self.coin is not None:
            return super().step(action)
        self.time += 1
        if self.time == self.wait:
            super().toss(None)
        return self.look(), 0.1 * action, not action, False, {}


class RedrawnCoin(Coin):
    def redraw_hidden(self, agent, rng):
        self.coin = int(rng.integers(2))


class Pennies(Nim):
    """The first player hides a coin, which only it sees, and the second calls it."""

    def __init__(self):
        super().__init__(stones=2)

    def reset(self, seed=None, options=None):
        super().reset()
        self.coin = 2

    def observe(self, agent):
        seen = self.coin if agent == "first" else 2
        return {"observation": seen, "action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if self.agent_selection == "first":
            self.coin, self.agent_selection = action, "second"
            return None
        won = 2 * (action == self.coin) - 1
        self.rewards = {"first": -won, "second": won}
        self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()


class RedrawnPennies(Pennies):
    def redraw_hidden(self, agent, rng):
        if agent == self.agent_selection == "second":
            self.coin = int(rng.integers(2))


class OwnCartPole(CartPoleEnv):
    pass


def noisy_cartpole():
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)
    return gymnasium.wrappers.TransformObservation(env, lambda o: o + rng.normal(size=4), None)


OPEN = [
    *("classic/connect_four_v3", "classic/chess_v6", "CartPole-v1", "FrozenLake-v1", "Acrobot-v1"),
    *(Corridor, Slippery, Saving, Nim, Darts, Archery, OwnCartPole),
    lambda: BaseWrapper(pettingzoo.make("aec", "classic/tictactoe_v3")),
]
HIDING = {
    Coin: "'coin' depends on chance",
    GlobalCoin: "('coin' depends on chance|go on differently)",
    CoinBesideNoise: "'coin' depends on chance",
    LateCoin: "'coin' depends on chance",
    ClassCoin: "go on differently",
    AlternatingCoin: "go on differently",
    Pennies: "'coin' depends on moves that second does not see",
    "Blackjack-v1": "depends on chance",
    "classic/rps_v2": "depends on moves",
    noisy_cartpole: "'state' depends on chance",
}


@pytest.mark.parametrize("source", OPEN, ids=range(len(OPEN)))
def test_a_game_that_hides_nothing_needs_no_word(source):
    make_game(source).require_searchable()
    with pytest.raises(ValueError, match="perfect_information is False"):
        make_game(source, perfect_information=False).require_searchable()


@pytest.mark.parametrize("source", HIDING, ids=range(len(HIDING)))
def test_a_game_that_may_hide_something_is_refused_with_what_to_supply(source):
    with pytest.raises(ValueError, match=f"{HIDING[source]}.*redraw_hidden.*perfect_information"):
        make_game(source).require_searchable()
    make_game(source, perfect_information=True).require_searchable()


def test_an_engine_that_cannot_be_looked_into_is_judged_by_how_it_behaves():
    class Dealing(Foreign):
        def reset(self, *, seed=None, options=None):
            seen = super().reset(seed=seed)
            self.place = seed % 2
            return seen

    make_game(Foreign, replay_moves=True).require_searchable()
    with pytest.raises(ValueError, match="might see what an agent cannot know"):
        make_game(Dealing, replay_moves=True).require_searchable()


def calls(env, player):
    """How many of 100 coins it calls right."""
    right = 0
    for seed in range(100):
        if isinstance(env, Pennies):
            env.reset()
            env.step(seed % 2)
            seen = env.observe("second")
        else:
            seen, _ = env.reset(seed=seed)
        player.reset(seed)
        right += player.act(seen) == env.coin
    return right


@pytest.mark.parametrize(("hiding", "redrawn"), [(Coin, RedrawnCoin), (Pennies, RedrawnPennies)])
def test_a_hidden_coin_is_called_by_chance_or_not_at_all(hiding, redrawn):
    env, policies = hiding(), searching(make_game(hiding))
    with pytest.raises(ValueError, match="redraw_hidden"):
        load_player(policies, env)
    assert 35 <= calls(env, load_player(policies, env, search=False)) <= 65
    assert calls(env, load_player(policies, env, perfect_information=True)) == 100
    env = redrawn()
    assert 35 <= calls(env, load_player(searching(make_game(redrawn)), env)) <= 65


def test_muzero_needs_no_word_alone_but_reads_a_rivals_observation():
    env = Coin()
    assert 35 <= calls(env, load_player(searching(make_game(Coin), "learned"), env)) <= 65
    with pytest.raises(ValueError, match="second does not see"):
        require_search(make_game(Pennies), learned=True)


def test_a_toss_that_random_play_never_reaches_stops_the_search_there():
    env = LateCoin(wait=30)
    player = load_player(searching(make_game(LateCoin)), env)
    env.reset(seed=0)
    player.reset(0)
    with pytest.raises(ValueError, match="draws on chance late in an episode"):
        for _ in range(30):
            player.act(env.look())
            env.step(1)
    assert env.coin is None


def test_a_redraw_must_keep_what_its_agent_sees():
    class Careless(Pennies):
        def redraw_hidden(self, agent, rng):
            self.coin = 0

    env = Careless()
    player = load_player(searching(make_game(Careless)), env)
    env.reset()
    player.reset(0)
    with pytest.raises(ValueError, match="changed what first sees"):
        player.act(env.observe("first"))
