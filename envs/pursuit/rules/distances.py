"""Shortest travel times in a graph whose edges take whole steps."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, kernel

FAR = 1_000_000  # the distance to a node that cannot be reached
_BUCKETS = 1024  # more than any edge's steps


class Adjacency(NamedTuple):
    """Node n's edges are those from `first[n]` to `first[n + 1]`."""

    first: Array
    targets: Array
    times: Array


def adjacency(size: int, edges: Array, times: Array | None = None) -> Adjacency:
    """Without `times`, each of `edges` (n, 2) takes one step."""
    order = np.argsort(edges[:, 0], kind="stable")
    first = np.searchsorted(edges[order, 0], np.arange(size + 1))
    times = np.ones(len(edges), np.int64) if times is None else times[order].astype(np.int64)
    return Adjacency(first, edges[order, 1].astype(np.int64), times)


@kernel
def distances(first: Array, targets: Array, times: Array, sources: Array, walls: Array) -> Array:
    """Steps from the nearest of `sources` to each node. `walls` can be reached but not passed.

    Dial's algorithm: a ring of buckets has a list of the nodes that were reached at each time.
    """
    distance = np.full(len(first) - 1, FAR, np.int32)
    passable = np.ones(len(distance), np.bool_)
    room = len(sources) + first[-1] - first[0]
    reached, earlier = np.empty(room, np.int32), np.empty(room, np.int32)
    latest = np.full(_BUCKETS, -1, np.int32)
    for wall in walls:
        passable[wall] = False
    for entry, source in enumerate(sources):
        passable[source], distance[source] = True, 0
        reached[entry], earlier[entry], latest[0] = source, entry - 1, entry
    entries, done, now = len(sources), 0, 0
    while done < entries:
        entry = latest[now % _BUCKETS]
        if entry < 0:
            now += 1
            continue
        node, latest[now % _BUCKETS], done = reached[entry], earlier[entry], done + 1
        if distance[node] == now and passable[node]:
            for edge in range(first[node], first[node + 1]):
                target, arrival = targets[edge], now + times[edge]
                if arrival < distance[target]:
                    distance[target], reached[entries] = arrival, target
                    earlier[entries] = latest[arrival % _BUCKETS]
                    latest[arrival % _BUCKETS] = entries
                    entries += 1
    return distance
