"""The Board of one scenario, and of many."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.pursuit.rules.board import HEAD, NODE_BITS, ROW_BITS, Board, Ranges
from covey.envs.pursuit.rules.distances import FAR, Adjacency, adjacency, distances
from covey.envs.pursuit.rules.scenario import MAX_DEGREE, MAX_HORIZON, Scenario

#: Pairs of nodes within the capture distance, on one map.
MAX_PAIRS_IN_RANGE = 10_000_000


def build_board(scenario: Scenario) -> Board:
    size, (edges, times) = len(scenario.streets.ids), scenario.streets.arrays()
    lanes, exits = edges[times > 1], np.array(scenario.exits, np.int64)
    ends = np.concatenate([np.arange(size).repeat(2).reshape(-1, 2), lanes]).astype(np.int32)
    row_bits = _row_bits(len(ends), bool(len(lanes)))
    moves, degree = _moves(scenario, edges, times, ends)

    back = adjacency(size, edges[:, ::-1], times)
    guard, run = np.empty((2, size, len(exits)), np.int32)
    for e, node in enumerate(exits[:, None]):
        guard[:, e], run[:, e] = distances(*back, node, exits[:0]), distances(*back, node, exits)
    run[exits] = np.where(np.eye(len(exits), dtype=bool), 0, FAR)
    guard, run = (
        np.concatenate([own, (own[lanes[:, 1]] + 1).clip(max=FAR)]) for own in (guard, run)
    )
    escape = run.min(axis=1) if len(exits) else np.zeros(len(ends), np.int32)
    _require_a_way_out(scenario, int(escape[scenario.attacker_start]))
    exit_number = np.full(len(ends), -1, np.int32)
    exit_number[exits] = np.arange(len(exits))
    return Board(
        moves=moves,
        degree=degree,
        exit_number=exit_number,
        guard_distance=guard,
        run_distance=run,
        escape_distance=escape,
        map_of=np.zeros(len(ends), np.int32),
        ends=ends,
        points=np.concatenate([np.ones(size), times[times > 1] - 1]).astype(np.int32),
        ranges=_ranges(back, len(ends), scenario.capture_distance),
        starts=np.array([[*scenario.defender_starts, scenario.attacker_start]], np.int32),
        horizons=np.array([scenario.horizon], np.int32),
        spare=-1,
        horizon=scenario.horizon,
        row_bits=row_bits,
        capture_distance=scenario.capture_distance,
        attacker_sees=scenario.attacker_sees,
    )


def _row_bits(rows: int, has_lanes: bool) -> int:
    if has_lanes and rows > 1 << ROW_BITS:
        raise ValueError(
            f"the nodes and the one-way edges of several steps are {rows:,}, more than the limit "
            f"of {1 << ROW_BITS:,}; give fewer, or raise weight_per_step"
        )
    return ROW_BITS if has_lanes else NODE_BITS


def _moves(scenario: Scenario, edges: Array, times: Array, ends: Array) -> tuple[Array, Array]:
    """A node's actions are in the order of the nodes that they make for."""
    ids, is_lane = scenario.streets.ids, times > 1
    nodes = np.arange(len(ids))
    entered = edges[:, 1].copy()
    entered[is_lane] = len(ids) + np.arange(is_lane.sum()) + (times[is_lane] - 2 << ROW_BITS)
    sources, goals = np.concatenate([edges, np.stack([nodes, nodes], axis=1)]).T
    order, counts = np.lexsort((goals, sources)), np.bincount(sources)
    if counts.max() - 1 > MAX_DEGREE:
        raise ValueError(
            f"node {short_repr(ids[counts.argmax()])} has {counts.max() - 1} neighbours, "
            f"more than the limit of {MAX_DEGREE}"
        )
    moves = np.repeat(ends[:, HEAD, None], counts.max(), axis=1)
    moves[sources[order], _counting(counts)] = np.concatenate([entered, nodes])[order]
    return moves, np.pad(counts, (0, len(ends) - len(ids)), constant_values=1).astype(np.int32)


def _counting(counts: Array) -> Array:
    """From 0 up to each of `counts` in turn."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _require_a_way_out(scenario: Scenario, nearest: int) -> None:
    if nearest <= scenario.horizon:
        return
    remedy = "choose other exits" if nearest == FAR else f"set horizon to {nearest} or more"
    if scenario.streets.times and MAX_HORIZON < nearest < FAR:
        remedy = "raise weight_per_step"
    start = short_repr(scenario.streets.ids[scenario.attacker_start])
    raise ValueError(
        f"no exit is reachable from attacker_start {start} in {scenario.horizon} steps; {remedy}"
    )


def _ranges(back: Adjacency, rows: int, reach: int) -> Ranges:
    """Grown from all nodes at once, an edge at a time. An entry is what is left of `reach`, + 1."""
    if not reach:
        return Ranges(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.int32))
    size = len(back.first) - 1
    left = new = sparse.csr_array(sparse.identity(size, np.int32) * (reach + 1))
    while new.nnz:
        found = new.tocoo()
        counts = np.diff(back.first)[found.col]
        if left.nnz + counts.sum() > MAX_PAIRS_IN_RANGE:
            raise ValueError(
                f"capture_distance={reach} covers more than the limit of {MAX_PAIRS_IN_RANGE:,} "
                "pairs of nodes; lower it"
            )
        edges = back.first[found.col].repeat(counts) + _counting(counts)
        rest = found.data.repeat(counts) - back.times[edges]
        pairs = found.row.astype(np.int64).repeat(counts) * size + back.targets[edges]
        order = np.flatnonzero(rest > 0)[np.argsort(-rest[rest > 0])]
        pairs, best = np.unique(pairs[order], return_index=True)
        grown = sparse.csr_array((rest[order[best]], np.divmod(pairs, size)), (size, size))
        new = sparse.csr_array(grown.multiply(grown > left))
        new.eliminate_zeros()
        left = sparse.csr_array(left.maximum(new))
    left.sort_indices()
    first = np.pad(left.indptr, (0, rows - size), mode="edge").astype(np.int64)
    return Ranges(first, left.indices.astype(np.int32), (reach + 1 - left.data).astype(np.int32))


def join_boards(boards: Sequence[Board], defenders: int, choices: int, horizon: int) -> Board:
    """The maps in their order, and then the spare node."""
    firsts = np.cumsum([0, *(len(board.degree) for board in boards)])
    spare, exits = int(firsts[-1]), max(board.run_distance.shape[1] for board in boards)
    own_rows = np.arange(spare + 1, dtype=np.int32)[:, None]
    in_range = [board.ranges for board in boards]
    joined = boards[0]._replace(
        moves=np.repeat(own_rows, choices, axis=1),
        degree=np.ones(spare + 1, np.int32),
        exit_number=np.full(spare + 1, -1, np.int32),
        guard_distance=np.full((spare + 1, exits), FAR, np.int32),
        run_distance=np.full((spare + 1, exits), FAR, np.int32),
        escape_distance=np.full(spare + 1, FAR, np.int32),
        map_of=np.full(spare + 1, len(boards) - 1, np.int32),
        ends=np.repeat(own_rows, 2, axis=1),
        points=np.ones(spare + 1, np.int32),
        ranges=Ranges(
            np.concatenate([[0], *(np.diff(own.first) for own in in_range), [0]]).cumsum(),
            np.concatenate([own.nodes + int(n) for own, n in zip(in_range, firsts, strict=False)]),
            np.concatenate([own.steps for own in in_range]),
        ),
        starts=np.full((len(boards), defenders + 1), spare, np.int32),
        horizons=np.array([board.horizon for board in boards], np.int32),
        spare=spare,
        horizon=horizon,
        row_bits=_row_bits(spare + 1, any(board.row_bits == ROW_BITS for board in boards)),
    )
    for number, (board, first) in enumerate(zip(boards, firsts, strict=False)):
        rows, own_exits = slice(first, firsts[number + 1]), slice(board.run_distance.shape[1])
        joined.ends[rows], joined.points[rows] = board.ends + first, board.points
        joined.moves[rows] = joined.ends[rows, HEAD, None]
        joined.moves[rows, : board.moves.shape[1]] = board.moves + first
        joined.degree[rows], joined.exit_number[rows] = board.degree, board.exit_number
        joined.guard_distance[rows, own_exits] = board.guard_distance
        joined.run_distance[rows, own_exits] = board.run_distance
        joined.escape_distance[rows], joined.map_of[rows] = board.escape_distance, number
        *posts, runner = board.starts[0] + first
        joined.starts[number, : len(posts)], joined.starts[number, -1] = posts, runner
    return joined
