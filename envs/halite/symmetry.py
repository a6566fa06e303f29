"""The eight turns and mirrorings of the board, under which the game is the same."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.halite.state import CONVERT, EAST, NORTH, SOUTH, SPAWN, WEST


class Symmetry(NamedTuple):
    """Cell `c` of the image holds what `cells[c]` did, and its action `a` was `choices[a]`."""

    cells: Array
    choices: Array

    def planes(self, planes: Array) -> Array:
        """(..., size, size)."""
        flat = planes.reshape(*planes.shape[:-2], -1)
        return flat.take(self.cells, axis=-1).reshape(planes.shape)

    def legal(self, legal: Array) -> Array:
        """(..., C, CHOICES)."""
        order = (self.cells[:, None] * len(self.choices) + self.choices).ravel()
        return legal.reshape(*legal.shape[:-2], -1).take(order, axis=-1).reshape(legal.shape)

    def actions(self, actions: Array) -> Array:
        """(..., C)."""
        return np.argsort(self.choices)[actions.take(self.cells, axis=-1)]


def symmetries(size: int) -> list[Symmetry]:
    """The first changes nothing."""
    compass = np.array([[0, NORTH, 0], [WEST, 0, EAST], [0, SOUTH, 0]])
    grid, found = np.arange(size * size).reshape(size, size), []
    for mirrored in (False, True):
        for turns in range(4):
            cells, turned = (np.rot90(a.T if mirrored else a, turns) for a in (grid, compass))
            orders = np.arange(CONVERT + 1)
            orders[compass] = turned
            found.append(Symmetry(cells.ravel(), np.concatenate([orders, orders + SPAWN])))
    return found
