"""An order of a map's nodes that comes from the game alone, and not from what they are called.

Ties between moves and between exits must be broken somehow for defenders to agree. Broken by this
order, a map plays alike under any labels. Only nodes that the game's own symmetry swaps stay tied.
"""

import numpy as np

from covey.core.jit import Array, kernel
from covey.core.rng import stream
from covey.envs.pursuit.rules.board import Board, row_of

_MOST_ROUNDS = 32  # distances to the exits tell most nodes apart before the first


def colours(board: Board) -> Array:
    """A hash (N,) of each node's place in a board of one map, by colour refinement."""
    colour = _refined(board, _first_colours(board))
    exits = np.flatnonzero(board.exit_number >= 0)
    while True:
        ranked = exits[np.argsort(colour[exits], kind="stable")]
        tied = np.flatnonzero(colour[ranked[1:]] == colour[ranked[:-1]])
        if not len(tied):
            return colour
        # Either of two mirrored exits will do, but all that lies on its side must follow it.
        colour[ranked[tied[0]]] ^= np.uint64(1 + tied[0])
        colour = _refined(board, colour)


def _refined(board: Board, colour: Array) -> Array:
    kinds = len(np.unique(colour))
    for _ in range(_MOST_ROUNDS):
        colour = _with_neighbours(board, colour)
        if kinds == (kinds := len(np.unique(colour))):
            break
    return colour


@kernel
def _first_colours(board: Board) -> Array:
    colour = np.zeros(len(board.degree), np.uint64)
    for node in range(len(colour)):
        for e in range(board.run_distance.shape[1]):
            guard = np.uint64(board.guard_distance[node, e])
            colour[node] += stream(guard, np.int64(board.run_distance[node, e]))
    for agent, node in enumerate(board.starts[0]):
        colour[node] = stream(colour[node], agent)
    return colour


@kernel
def _with_neighbours(board: Board, colour: Array) -> Array:
    """Sums do not depend on the order of the neighbours."""
    mixed = np.zeros_like(colour)
    for node in range(len(colour)):
        mixed[node] += stream(colour[node], 0)
        for action in range(board.degree[node]):
            target = row_of(board, board.moves[node, action])
            mixed[node] += stream(colour[target], 1)
            mixed[target] += stream(colour[node], 2)
    return mixed
