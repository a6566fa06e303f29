"""An attacker for training, which takes the walks that the learner has lately been worst against.

Each value of the shared signal is one of the defenders' plans. Against each plan the attacker
favours walks that the other plans miss, so the plans come to cover for each other. Given one mix
of walks for all, they would all learn the same reply, and chase that mix in circles together.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot, Experience, Lineup
from covey.core.jit import Array, kernel
from covey.core.rng import uniform
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.players.attackers import Plans, RandomAttacker
from covey.envs.pursuit.rules.board import are_positions
from covey.envs.pursuit.rules.state import State
from covey.envs.pursuit.solving.attacker_oracle import Escapes, find_escapes, play_walks, start

POOL, NEW_WALKS, TRIES = 1024, 64, 2
RANDOM_SHARE = 0.1  # of episodes, so that plain routes are not forgotten
# How a plan's episodes are shared out. A walk is its duty if the other plans stop it least often.
# Duties met outweigh all that it fails, so that it does not trade one for another.
DUTY_MET, DUTY_FAILED, OTHER_MET, OTHER_FAILED = 0.5, 0.25, 0.1, 0.06
# A walk that no plan stops goes to one of them at a time, or they would all change alike: first to
# the plan that guards its exit, and to the next after each TURN studies that this has not helped.
TURN, OUT_OF_TURN = 10, 0.02
_ROWS, _ROWS_OF_A_SECOND_LOOK = 3000, 20_000  # beginnings of walks times episodes, in a search


class WeakSpots(Experience):
    """The walks that were worst in the latest studies, and their weight under each signal."""

    def __init__(self, game: PursuitEngine) -> None:
        self._game = game
        self.walks = np.empty((0, game.board.horizon + 1), np.int32)
        self.weights = np.empty((game.signals, 0))
        self._rng = np.random.default_rng(0)
        self._open_for: dict[bytes, int] = {}  # studies for which no plan has stopped a walk

    def study(self, defenders: Sequence[Bot]) -> dict[str, float]:
        """Find the worst walks. A plan stops a walk only if it does so in each of a few tries."""
        # On the defenders' own game, which may be a wrapper that changes what they see.
        game, lineup, plans = defenders[0].game, Lineup(defenders), len(self.weights)
        signals = np.arange(plans * TRIES)
        found = self._search(lineup, signals, _ROWS)
        if (
            not len(found.walks) and not found.exhaustive
        ):  # the last holes are the hard ones to find
            found = self._search(lineup, np.arange(plans), _ROWS_OF_A_SECOND_LOOK)
        worst = np.argsort(self._rng.random(len(found.walks)) - found.escaped.sum(axis=1))
        walks = np.concatenate([found.walks[worst[:NEW_WALKS]], self.walks])
        self.walks = walks[np.sort(np.unique(walks, axis=0, return_index=True)[1])[:POOL]]

        count = len(self.walks)
        episodes = start(game, lineup, self._seeds(len(signals) * count), signals.repeat(count))
        escaped = play_walks(game, lineup, *episodes, np.tile(self.walks, (len(signals), 1)))
        caught = escaped.reshape(TRIES, plans, count).sum(axis=0) == 0
        self.weights = _share_out(caught, self._turns(caught))
        rates = np.concatenate([caught.mean(axis=0), 1 - found.escaped.mean(axis=1)])
        return {"worst_case": float(rates.min(initial=1))}

    def _search(self, lineup: Lineup, signals: Array, rows: int) -> Escapes:
        game = lineup.bots[0].game
        episodes = start(game, lineup, self._seeds(len(signals)), signals)
        width = max(rows // len(signals), 100)
        return find_escapes(game, lineup, *episodes, width, self._rng)

    def _turns(self, caught: Array) -> Array:
        """The plan that is to learn each walk, should none stop it."""
        keys = [walk.tobytes() for walk in self.walks]
        holes = np.flatnonzero(~caught.any(axis=0))
        self._open_for = {keys[hole]: self._open_for.get(keys[hole], -1) + 1 for hole in holes}
        exits = self.walks[:, -1]
        alone = caught & (caught.sum(axis=0) == 1)
        guard = np.argmax([np.bincount(exits, own)[exits] for own in alone], axis=0)
        waited = np.array([self._open_for.get(key, 0) for key in keys], np.int64)
        return (guard + waited // TURN) % len(caught)

    def _seeds(self, count: int) -> Array:
        return self._rng.integers(2**63, size=count).astype(np.uint64)

    def get_state(self) -> dict[str, Any]:
        progress = {"rng": self._rng.bit_generator.state, "open_for": [*self._open_for.items()]}
        return {"version": 2, "walks": self.walks, "weights": self.weights} | progress

    def set_state(self, state: dict[str, Any]) -> None:
        walks, weights = np.array(state["walks"]), np.array(state["weights"])
        fits = walks.shape[1] == self.walks.shape[1] and len(weights) == len(self.weights)
        if not fits or not are_positions(self._game.board, walks):
            raise ValueError("the attacker's walks are for another scenario or number of signals")
        self.walks, self.weights = walks, weights
        if state["version"] > 1:
            self._rng.bit_generator.state, self._open_for = state["rng"], dict(state["open_for"])

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return self.get_state()  # runners add nothing


def _share_out(caught: Array, turns: Array) -> Array:
    """Weights (plans, walks), given which plan stops which walk."""
    weights = np.zeros(caught.shape)
    for plan, met in enumerate(caught):
        others = caught.sum(axis=0) - met
        duty = others == others.min(initial=len(caught))
        waits = ~met & (others == 0) & (turns != plan)
        for share, kind in (
            (DUTY_MET, duty & met),
            (DUTY_FAILED, duty & ~met & ~waits),
            (OUT_OF_TURN, waits),
            (OTHER_MET, ~duty & met),
            (OTHER_FAILED, ~duty & ~met),
        ):
            weights[plan, kind] = share / max(kind.sum(), 1)
    return weights


class BestResponseAttacker(RandomAttacker):
    experience: WeakSpots

    def __init__(self, game: PursuitEngine) -> None:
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
