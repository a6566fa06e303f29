"""A scenario as the arrays that the kernels read."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, kernel
from covey.core.options import brief
from covey.envs.pursuit.scenario import MAX_DEGREE, Scenario

FAR = 1_000_000  # the distance to a node that cannot be reached


class Board(NamedTuple):
    """N nodes, E exits, D defenders and at most K moves from a node."""

    moves: Array  # (N, K) where each action leads; past `degree` it is the node itself
    degree: Array  # (N,) how many actions are legal, staying put included
    exit_number: Array  # (N,) -1 if the node is no exit
    guard_distance: Array  # (N, E) a defender's steps to each exit
    run_distance: Array  # (N, E) the attacker's, who cannot pass through another exit
    escape_distance: Array  # (N,) the attacker's steps to the nearest exit
    defender_starts: Array  # (D,)
    attacker_start: int
    horizon: int


def adjacency(size: int, edges: Array) -> tuple[Array, Array]:
    """Node n's edges lead to `targets[first[n]:first[n + 1]]`. Returns (first, targets)."""
    order = np.argsort(edges[:, 0], kind="stable")
    first = np.searchsorted(edges[order, 0], np.arange(size + 1))
    return first, np.ascontiguousarray(edges[order, 1])


@kernel
def distances(first: Array, targets: Array, sources: Array, walls: Array) -> Array:
    """Steps from the nearest of `sources` to each node. `walls` can be reached but not passed."""
    distance = np.full(len(first) - 1, FAR, np.int32)
    passable = np.ones(len(distance), np.bool_)
    queue = np.empty(len(distance), np.int64)
    for wall in walls:
        passable[wall] = False
    for index, source in enumerate(sources):
        passable[source] = True
        distance[source] = 0
        queue[index] = source
    head, tail = 0, len(sources)
    while head < tail:
        node = queue[head]
        head += 1
        if passable[node]:
            for edge in range(first[node], first[node + 1]):
                if distance[targets[edge]] == FAR:
                    distance[targets[edge]] = distance[node] + 1
                    queue[tail] = targets[edge]
                    tail += 1
    return distance


def build_board(scenario: Scenario) -> Board:
    ids, edges = scenario.streets.ids, np.array(scenario.streets.edges)
    size, exits = len(ids), np.array(scenario.exits)
    nodes = np.arange(size)

    steps = np.unique(np.concatenate([edges, np.stack([nodes, nodes], axis=1)]), axis=0)
    first, targets = adjacency(size, steps)
    degree = np.diff(first)
    if degree.max() - 1 > MAX_DEGREE:
        raise ValueError(
            f"node {brief(ids[degree.argmax()])} has {degree.max() - 1} neighbours, "
            f"more than the limit of {MAX_DEGREE}"
        )
    moves = np.repeat(nodes[:, None], degree.max(), axis=1).astype(np.int32)
    moves[steps[:, 0], np.arange(len(steps)) - first[steps[:, 0]]] = targets

    back = adjacency(size, edges[:, ::-1])
    guard = np.stack([distances(*back, node, exits[:0]) for node in exits[:, None]], axis=1)
    run = np.stack([distances(*back, node, exits) for node in exits[:, None]], axis=1)
    run[exits] = np.where(np.eye(len(exits), dtype=bool), 0, FAR)
    escape = run.min(axis=1)
    if (nearest := escape[scenario.attacker_start]) > scenario.horizon:
        start = brief(ids[scenario.attacker_start])
        remedy = "choose other exits" if nearest == FAR else f"set horizon to {nearest} or more"
        raise ValueError(
            f"no exit is reachable from attacker_start {start} in {scenario.horizon} steps; "
            + remedy
        )
    exit_number = np.full(size, -1, np.int32)
    exit_number[exits] = np.arange(len(exits))
    return Board(
        moves,
        degree.astype(np.int32),
        exit_number,
        guard,
        run,
        escape,
        np.array(scenario.defender_starts, np.int32),
        scenario.attacker_start,
        scenario.horizon,
    )
