"""Bodies on the grid, and MAgent's random numbers."""

import numpy as np

from covey.core.jit import Array, helper
from covey.envs.swarm.state import EMPTY

_MULTIPLIER, _MODULUS = 16807, 2**31 - 1


@helper
def seeded(seed: np.uint64) -> int:
    """The generator cannot hold 0, so seeds 0 and 1 are the same, as in MAgent."""
    return max(np.int64(seed % np.uint64(_MODULUS)), 1)  # type: ignore[return-value]


@helper
def draw(rng: Array, world: int, limit: int) -> int:
    """An integer in [0, limit)."""
    rng[world] = rng[world] * _MULTIPLIER % _MODULUS
    return rng[world] % limit


@helper
def has_room(grid: Array, x: int, y: int, width: int, unit: int) -> bool:
    """Whether a body fits with its corner at (x, y), over no cells but those of `unit`."""
    if min(x, y) < 0 or max(x, y) + width > len(grid):
        return False
    room = True
    for row in range(y, y + width):
        for column in range(x, x + width):
            room &= (grid[row, column] == EMPTY) | (grid[row, column] == unit)
    return room


@helper
def in_view(blind: Array, side: int, column: int, row: int) -> bool:
    """Whether a cell, counted from the corner of a view, is within its circle."""
    return 0 <= row < side and blind[row] <= column < side - blind[row]


@helper
def fill(grid: Array, x: int, y: int, width: int, content: int) -> None:
    for row in range(y, y + width):
        for column in range(x, x + width):
            grid[row, column] = content


@helper
def find_room(grid: Array, width: int, rng: Array, world: int) -> tuple[int, int]:
    """A corner (x, y) drawn at random, or (-1, -1) if none turns up."""
    for _ in range(100 * grid.size):
        x = draw(rng, world, len(grid) - width)
        y = draw(rng, world, len(grid) - width)
        if has_room(grid, x, y, width, EMPTY):
            return x, y
    return -1, -1
