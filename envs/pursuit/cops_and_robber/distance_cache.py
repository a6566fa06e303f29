"""Distances from a row to all rows of its map, worked out when they are first needed."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, subroutine
from covey.envs.pursuit.rules.board import Board, map_of, row_of
from covey.envs.pursuit.rules.distances import Adjacency, distances

_MOST_ENTRIES = 32_000_000


class DistanceCache(NamedTuple):
    graph: Adjacency  # of the board's rows, whose targets count from their map's first
    first_rows: Array  # (M + 1,)
    keys: Array  # (n,) the row whose distances each slot holds
    distances: Array  # (n, the most rows of a map)


def new_distance_cache(board: Board, graph: Adjacency) -> DistanceCache:
    on_maps = board.map_of[: board.spare] if board.spare >= 0 else board.map_of
    first_rows = np.searchsorted(on_maps, np.arange(len(board.starts) + 1))
    graph = graph._replace(targets=graph.targets - first_rows[board.map_of[graph.targets]])
    width = int(np.diff(first_rows).max())
    slots = min(len(on_maps), _MOST_ENTRIES // width)
    return DistanceCache(graph, first_rows, np.full(slots, -1), np.empty((slots, width), np.int32))


@subroutine
def distances_from(board: Board, cache: DistanceCache, position: int) -> Array:
    """From the position's row. The next call may overwrite them."""
    row, number = row_of(board, position), map_of(board, position)
    low, high, slot = cache.first_rows[number], cache.first_rows[number + 1], row % len(cache.keys)
    if cache.keys[slot] != row:
        graph, source = cache.graph, np.full(1, row - low)
        found = distances(
            graph.first[low : high + 1], graph.targets, graph.times, source, source[:0]
        )
        cache.keys[slot] = row
        for cell in range(high - low):
            cache.distances[slot, cell] = found[cell]
    return cache.distances[slot, : high - low]
