"""Search for a team of many units: one step ahead, over joint actions drawn from the priors.

A tree gives all units one value, in which each one's part is lost in the others' noise. Here a unit
is judged by its own reward and value, against samples that share all chance with its own.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.rng import next_seeds
from covey.core.state_ops import count_bytes, count_rows, take_rows
from covey.policies.search.actor_critic import ActorCritic
from covey.policies.search.opponents import Opponents
from covey.policies.search.settings import SearchSettings
from covey.policies.search.units import Units, outcomes, units_of
from covey.policies.units_bot import gumbel_noise

#: Joint actions that are tried in one redrawn world, against the same moves of the other teams.
_TRIES = 8
#: Each choice counts as if it had also been tried so often, with no advantage.
_PRIOR_TRIES = 2.0
#: An advantage of this share of the units' usual return is worth one logit.
_LOGIT_SHARE = 0.015
#: Tries come from the priors at this temperature, with no logit further than this below the best,
#: since a policy that is sure of a move would never try another.
_TRYING_TEMPERATURE, _WIDEST_GAP = 2.0, 4.0
#: The samples of one round take about this much, or are the tries of one redrawn world.
_ROUND_BYTES, _MOST_REDRAWS, _BYTES_A_CHOICE = 2**26, 16, 32


class LookaheadBot(Bot):
    """Plays `agents` of one team as its networks do, with each logit moved by its advantage."""

    reads_hidden_state = steps_the_game = True

    def __init__(
        self,
        networks: ActorCritic,
        agents: Sequence[int],
        opponents: Opponents | None,
        settings: SearchSettings,
        temperatures: Array,
        gamma: float,
    ) -> None:
        """`temperatures` (A,) are those at which the agents play."""
        super().__init__(game := networks.game, agents)
        self.networks, self.opponents, self.settings = networks, opponents, settings
        self.temperatures, self.gamma = temperatures, gamma
        self._own = np.isin(np.arange(len(game.agents)), agents)
        self._others = ~self._own
        self._others[opponents.agents if opponents else []] = False
        self._redraws = -(-settings.simulations // _TRIES)
        self._tries = settings.simulations // self._redraws
        size = 2 * count_bytes(game.allocate(1))
        size += _BYTES_A_CHOICE * len(game.agents) * game.units * game.choices
        room = max(_ROUND_BYTES // (size * self._tries), 1)
        self._redraws_a_round = min(self._redraws, room, _MOST_REDRAWS)
        self._worlds_at_once = room // self._redraws_a_round

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        rows = np.flatnonzero((self.game.status(state)[:, self.agents] == ACTING).any(axis=1))
        began, seconds = time.perf_counter(), self.settings.seconds or np.inf
        for start in range(0, len(rows), self._worlds_at_once):
            part = rows[start:][: self._worlds_at_once]
            deadline = began + seconds * (start + len(part)) / len(rows)
            chosen = self._decide(take_rows(state, part), rng := memory[part], deadline)
            actions[np.ix_(part, self.agents)], memory[part] = chosen[:, self.agents], rng

    def _decide(self, state: Any, rng: Array, deadline: float) -> Array:
        units = units_of(self.networks, state, self._own)
        actions = self.game.blank_actions(len(rng))
        if len(units.worlds):
            noise = _noise(units, rng) * self.temperatures[units.agents, None]
            units.logits[...] += self._advantages(units, state, rng, deadline)
            units.choose(self.game, noise, actions)
        return actions

    def _advantages(self, units: Units, state: Any, rng: Array, deadline: float) -> Array:
        """(n, K) in logits. They are 0 for a unit whose choice changed nothing for it."""
        sums, counts = np.zeros((2, *units.logits.shape))
        squares = np.zeros(len(units.worlds))
        # Where nothing is hidden, the other teams' priors are the same in every redrawn world.
        known = self.game.perfect_information and units_of(self.networks, state, self._others)
        done, trying = 0, units._replace(logits=np.maximum(units.logits, units.best - _WIDEST_GAP))
        while done < self._redraws and (not done or time.perf_counter() < deadline):
            redraws = min(self._redraws_a_round, self._redraws - done)
            chosen, returns = self._sample(trying, known, state, rng, redraws)
            judged, returns = ~np.isnan(returns), np.nan_to_num(returns)
            means = returns.sum(axis=0) / judged.sum(axis=0).clip(min=1)
            at = np.arange(len(units.worlds)), chosen
            np.add.at(sums, at, judged * (returns - means))
            np.add.at(counts, at, judged.astype(float))
            squares += np.square(means).sum(axis=0)
            done += redraws
        sizes = np.bincount(units.worlds).clip(min=1)
        usual = np.sqrt(np.bincount(units.worlds, squares / done) / sizes)[units.worlds, None]
        return sums / (counts + _PRIOR_TRIES) / np.maximum(_LOGIT_SHARE * usual, 1e-12)

    def _sample(
        self, units: Units, known: Any, state: Any, rng: Array, redraws: int
    ) -> tuple[Array, Array]:
        """The choices and the returns (tries, redraws, n) of one round."""
        game, count = self.game, count_rows(state)
        rows = np.tile(np.arange(count), redraws)
        team = game.teams[game.team_of[self.agents[0]]]
        worlds = game.redraw(take_rows(state, rows), team, next_seeds(rng, rows))
        actions = game.blank_actions(len(rows))
        if self.opponents:
            self.opponents.act(worlds, next_seeds(rng, rows), actions)
        others = (
            known.tiled(redraws, count) if known else units_of(self.networks, worlds, self._others)
        )
        others.choose(game, _noise(others, rng), actions)

        copies = np.tile(np.arange(len(rows)), self._tries)
        own, actions = units.tiled(self._tries * redraws, count), actions[copies]
        chosen = own.choose(game, _TRYING_TEMPERATURE * _noise(own, rng), actions)
        worlds, shape = take_rows(worlds, copies), (self._tries, redraws, len(units.worlds))
        returns = outcomes(self.networks, own, chosen, worlds, actions, self.gamma)
        return chosen.reshape(shape), returns.reshape(shape)


def _noise(units: Units, rng: Array) -> Array:
    """By the generator of the world of which each unit's is a copy."""
    return gumbel_noise(rng, units.worlds % len(rng), units.logits.shape[1], 1.0)
