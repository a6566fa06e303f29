"""Scenarios as the arrays that the kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, inline, kernel
from covey.core.options import short_repr
from covey.envs.pursuit.rules.scenario import MAX_DEGREE, Scenario

FAR = 1_000_000  # the distance to a node that cannot be reached


class Board(NamedTuple):
    """M maps as one graph of N nodes, with at most E exits, D defenders and K moves from a node.

    A node says which map a world plays, so a State needs no more for many maps than for one.
    """

    moves: Array  # (N, K) where each action leads; past `degree` it is the node itself
    degree: Array  # (N,) how many actions are legal, staying put included
    exit_number: Array  # (N,) within its map; -1 if the node is no exit
    guard_distance: Array  # (N, E) a defender's steps to each exit
    run_distance: Array  # (N, E) the attacker's, who cannot pass through another exit
    escape_distance: Array  # (N,) the attacker's steps to the nearest exit
    map_of: Array  # (N,)
    starts: Array  # (M, D + 1) of each agent; a defender that the map lacks has the spare node
    horizons: Array  # (M,)
    spare: int  # a node apart from all maps, or -1 if there is only one map
    horizon: int  # no map's is longer


@inline
def steps_left(board: Board, node: int, time: int) -> int:
    return board.horizons[board.map_of[node]] - time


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
            f"node {short_repr(ids[degree.argmax()])} has {degree.max() - 1} neighbours, "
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
        start = short_repr(ids[scenario.attacker_start])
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
        np.zeros(size, np.int32),
        np.array([[*scenario.defender_starts, scenario.attacker_start]], np.int32),
        np.array([scenario.horizon], np.int32),
        -1,
        scenario.horizon,
    )


def join_boards(boards: Sequence[Board], defenders: int, choices: int, horizon: int) -> Board:
    """The maps in their order, and then the spare node."""
    firsts = np.cumsum([0, *(len(board.degree) for board in boards)])
    spare, exits = int(firsts[-1]), max(board.run_distance.shape[1] for board in boards)
    joined = Board(
        moves=np.repeat(np.arange(spare + 1, dtype=np.int32)[:, None], choices, axis=1),
        degree=np.ones(spare + 1, np.int32),
        exit_number=np.full(spare + 1, -1, np.int32),
        guard_distance=np.full((spare + 1, exits), FAR, np.int32),
        run_distance=np.full((spare + 1, exits), FAR, np.int32),
        escape_distance=np.full(spare + 1, FAR, np.int32),
        map_of=np.full(spare + 1, len(boards) - 1, np.int32),
        starts=np.full((len(boards), defenders + 1), spare, np.int32),
        horizons=np.array([board.horizon for board in boards], np.int32),
        spare=spare,
        horizon=horizon,
    )
    for number, (board, first) in enumerate(zip(boards, firsts, strict=False)):
        nodes, own_exits = slice(first, firsts[number + 1]), slice(board.run_distance.shape[1])
        joined.moves[nodes, : board.moves.shape[1]] = board.moves + first
        joined.degree[nodes], joined.exit_number[nodes] = board.degree, board.exit_number
        joined.guard_distance[nodes, own_exits] = board.guard_distance
        joined.run_distance[nodes, own_exits] = board.run_distance
        joined.escape_distance[nodes], joined.map_of[nodes] = board.escape_distance, number
        *posts, runner = board.starts[0] + first
        joined.starts[number, : len(posts)], joined.starts[number, -1] = posts, runner
    return joined
