"""An attacker for training, which takes the walks that the learner has lately been worst against.

Each value of the shared signal is one of the defenders' plans. Against each plan the attacker
favours walks that the other plans miss, so the plans come to cover for each other. Given one mix
of walks for all, they would all learn the same reply, and chase that mix in circles together.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from covey.envs.bots import Bot, Experience, Lineup
from covey.envs.kernels import Array, kernel, uniform
from covey.envs.pursuit.attackers import Plans, RandomAttacker
from covey.envs.pursuit.escapes import find_escapes, play_walks, start
from covey.envs.pursuit.rules import State

if TYPE_CHECKING:
    from covey.envs.pursuit.game import Pursuit

POOL, NEW_WALKS = 1024, 64
RANDOM_SHARE = 0.25  # of episodes, so that plain routes are not forgotten
COVERED_WEIGHT = 0.1  # a walk's weight is multiplied by this for each other plan that stops it
_ROWS = 3000  # beginnings of walks times signals, in each search


class WeakSpots(Experience):
    """The walks that were worst in the latest studies, and their weight under each signal."""

    def __init__(self, game: "Pursuit") -> None:
        self._game = game
        self.walks = np.empty((0, game.board.horizon + 1), np.int32)
        self.weights = np.empty((game.layout.signals, 0))
        self._rng = np.random.default_rng(0)

    def study(self, defenders: Sequence[Bot]) -> dict[str, float]:
        """Find the worst walks against `defenders`, who must leave nothing to chance."""
        game, lineup, signals = self._game, Lineup(defenders), np.arange(len(self.weights))
        episodes = start(game, lineup, np.zeros(len(signals), np.uint64), signals)
        found = find_escapes(game, lineup, *episodes, _ROWS // len(signals), self._rng)
        if len(found.walks):
            escapes = found.escaped.sum(axis=1)
            worst = self._rng.choice(found.walks[escapes == escapes.max()], NEW_WALKS)
            self.walks = np.concatenate([self.walks, worst])[-POOL:]

        distinct, number = np.unique(self.walks, axis=0, return_inverse=True)
        seeds = np.zeros(len(signals) * len(distinct), np.uint64)
        episodes = start(game, lineup, seeds, signals.repeat(len(distinct)))
        escaped = play_walks(game, lineup, *episodes, np.tile(distinct, (len(signals), 1)))
        caught = ~escaped.reshape(len(signals), -1)[:, number]
        self.weights = COVERED_WEIGHT ** (caught.sum(axis=0) - caught)
        rates = np.concatenate([1 - found.escaped.mean(axis=1), caught.mean(axis=0), [1]])
        return {"worst_case": float(rates.min())}

    def get_state(self) -> dict[str, Any]:
        return {"version": 1, "walks": self.walks, "weights": self.weights}

    def set_state(self, state: dict[str, Any]) -> None:
        walks, weights = np.array(state["walks"]), np.array(state["weights"])
        fits = walks.shape[1] == self.walks.shape[1] and len(weights) == len(self.weights)
        if not fits or walks.max(initial=0) >= len(self._game.board.moves):
            raise ValueError("the attacker's walks are for another scenario or number of signals")
        self.walks, self.weights = walks, weights

    def merge(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return self.get_state()  # runners add nothing


class BestResponseAttacker(RandomAttacker):
    experience: WeakSpots

    def __init__(self, game: "Pursuit") -> None:
        super().__init__(game)
        self.experience = WeakSpots(game)

    def reset(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)
        if len(self.experience.walks):
            totals = self.experience.weights.cumsum(axis=1)
            _draw_walks(self.experience.walks, totals, state.signal, rows, *memory)

    def redraw(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)


@kernel
def _draw_walks(
    walks: Array, totals: Array, signal: Array, rows: Array, rng: Array, routes: Array
) -> None:
    for world in rows:
        if uniform(rng, world) >= RANDOM_SHARE:
            running = totals[signal[world] % len(totals)]
            routes[world] = walks[np.searchsorted(running, uniform(rng, world) * running[-1])]
