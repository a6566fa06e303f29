"""A search of an ordinary environment plans from what its agent could know, or refuses."""

import random

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from own_games import Corridor, Nim
from pettingzoo.utils.wrappers import BaseWrapper
from untrained import searching

from covey.envs import GameWrapper, make_game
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


class Doors(Coin):
    """The constructor holds the secret, or draws it."""

    action_space = spaces.Discrete(8)

    def __init__(self, door=None):
        self.coin = random.randrange(8) if door is None else door

    def toss(self, seed):
        pass


class RedrawnCoin(Coin):
    def redraw_hidden(self, agent, rng):
        self.coin = int(rng.integers(2))


class Pennies(Nim):
    """The first player hides a coin, which only it sees, and the second calls it."""

    metadata = {"name": "pennies"}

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


KNOWN = [
    *("classic/connect_four_v3", "classic/chess_v6", "CartPole-v1", "FrozenLake-v1", "Acrobot-v1"),
    lambda: BaseWrapper(pettingzoo.make("aec", "classic/tictactoe_v3")),
]
OTHERS = [
    *(Coin, Doors, lambda: Doors(3), Pennies, OwnCartPole, noisy_cartpole),
    *("Blackjack-v1", "classic/rps_v2", lambda: gymnasium.make("Taxi-v3", fickle_passenger=True)),
]


@pytest.mark.parametrize("source", [*KNOWN, Corridor], ids=range(len(KNOWN) + 1))
def test_a_game_is_searched_if_it_is_known_by_name_or_its_metadata_says_so(source):
    make_game(source).require_searchable()
    with pytest.raises(ValueError, match="might see what an agent cannot know"):
        make_game(source, perfect_information=False).require_searchable()


@pytest.mark.parametrize("source", OTHERS, ids=range(len(OTHERS)))
def test_any_other_is_refused_with_what_to_supply(source):
    with pytest.raises(ValueError, match=r"redraw_hidden.*perfect_information=True"):
        require_search(make_game(source), learned=False)
    make_game(source, perfect_information=True).require_searchable()


def test_the_users_word_covers_a_toss_for_who_starts():
    class Tossed(Nim):
        def reset(self, seed=None, options=None):
            super().reset()
            self.agent_selection = self.agents[np.random.default_rng(seed).integers(2)]

    env = Tossed(stones=3)
    player = load_player(searching(make_game(Tossed, stones=3), simulations=50), env)
    starters = set()
    for seed in range(4):
        env.reset(seed=seed)
        player.reset(seed)
        starters.add(env.agent_selection)
        assert player.act(env.last()[0]) == 2
    assert len(starters) == 2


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
    with pytest.raises(ValueError, match="redraw_hidden"):
        require_search(make_game(Pennies), learned=True)


class Signalling(Pennies):
    """Both win if the second calls the coin."""

    def step(self, action):
        super().step(action)
        if any(self.terminations.values()) and len(self.agents) == 2:
            self.rewards = dict.fromkeys(self.agents, self.rewards["second"])
            self._cumulative_rewards = dict(self.rewards)


def test_a_search_does_not_know_what_only_a_teammate_sees():
    class Redrawn(Signalling, RedrawnPennies):
        pass

    assert (game := make_game(Redrawn)).teams == ("all",)
    with pytest.raises(ValueError, match="redraw_hidden"):
        require_search(make_game(Signalling), learned=True)
    env = Redrawn()
    assert 35 <= calls(env, load_player(searching(game), env)) <= 65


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


def test_a_search_does_not_see_past_a_wrapper():
    class Fog(GameWrapper):
        def observation(self, state, worlds, agents, observations):
            return 0 * observations

    class Harmless(Fog):
        hides_nothing = True

    class Redrawing(Fog):
        def _redraw(self, state, team, seeds):
            super()._redraw(state, team, seeds)

    with pytest.raises(ValueError, match="see past the wrapper Fog; set hides_nothing"):
        require_search(make_game(Corridor, wrappers=[Fog, GameWrapper]), learned=False)
    for wrapper in (Harmless, Redrawing):
        require_search(make_game(Corridor, wrappers=[wrapper]), learned=False)
        with pytest.raises(ValueError, match="redraw_hidden"):
            require_search(make_game(Coin, wrappers=[wrapper]), learned=False)
