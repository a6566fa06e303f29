"""Noticing that every seed gave the same game, as when neither it nor its players have luck."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.worlds import Worlds

_STARTS_COMPARED = 100


class MoveDigests:
    """For each world, a number that depends on all the moves made in it."""

    def __init__(self, full: Game[Any], worlds: int) -> None:
        weights = np.random.SeedSequence(0).generate_state(full.units + len(full.agents), np.uint64)
        self._units, self._agents = np.split(weights | np.uint64(1), [full.units])
        self.values = np.zeros(worlds, np.uint64)

    def add(self, actions: Array, acting: Array) -> None:
        """One step's `actions` (W, A, U), of which those that `acting` (W, A) marks were made."""
        moves = (actions.astype(np.float64).view(np.uint64) >> np.uint64(20)) @ self._units
        mixed = (self.values + np.uint64(1)) * self._agents[0] + (moves * acting) @ self._agents
        self.values = np.where(acting.any(axis=1), mixed ^ mixed >> np.uint64(29), self.values)


def is_one_game(game: Game[Any], seeds: Sequence[int], digests: Sequence[int]) -> bool:
    """Whether episodes with equal scores are copies: the same moves, from the same first sight.

    Games that differ at all are a fair sample, in which a game that comes up twice counts twice.
    """
    if len(seeds) < 2 or len(set(digests)) > 1:
        return False
    starts = np.array(seeds[:_STARTS_COMPARED], np.uint64)
    state, worlds = Worlds(game, len(starts), seeds=starts).state, np.arange(len(starts))
    views = (game.observe(state, worlds, worlds * 0 + group.agents[0]) for group in game.groups)
    return all(len({view.tobytes() for view in seen}) == 1 for seen in views)
