"""Scenarios as the arrays that the kernels read, and what those say about a position.

The tables have a row for each node, and one for each *lane*: a one-way edge of several steps. A
lane's row stands for its last point, one step before its end. A *position* is a row, and in the
higher bits the steps to that point. So a long edge costs no more than a short one, and where every
edge takes one step a position is a node's number.

Called from Python, the functions without a branch also take arrays of positions.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.checks import within
from covey.core.jit import Array, helper, hot_helper, kernel

#: The bits of a position that hold its row, with lanes and without.
ROW_BITS, NODE_BITS = 21, 31
TAIL, HEAD = range(2)


class Ranges(NamedTuple):
    """For each row n, from `first[n]` on: the nodes within a capture distance above 0."""

    first: Array
    nodes: Array  # sorted within a row
    steps: Array


class Board(NamedTuple):
    """M maps as one graph of N rows, with at most E exits, D defenders and K moves from a node.

    A position says which map a world plays, so a State needs no more for many maps than for one.
    """

    moves: Array  # (N, K) the position after each action; past `degree` a node's is its own
    degree: Array  # (N,) how many actions are legal, staying put included
    exit_number: Array  # (N,) within its map; -1 if the row is no exit
    guard_distance: Array  # (N, E) a defender's steps to each exit
    run_distance: Array  # (N, E) the attacker's, who cannot pass through another exit
    escape_distance: Array  # (N,) the attacker's steps to the nearest exit; 0 if there is none
    map_of: Array  # (N,)
    ends: Array  # (N, 2) a lane's TAIL and HEAD; a node is both
    points: Array  # (N,) how many positions the row has
    ranges: Ranges
    starts: Array  # (M, D + 1) of each agent; a defender that the map lacks has the spare node
    horizons: Array  # (M,)
    spare: int  # a node apart from all maps, or -1 if there is only one map
    horizon: int  # no map's is longer
    row_bits: int
    capture_distance: int
    attacker_sees: bool


@hot_helper
def row_of(board: Board, position: Any) -> Any:
    return position & (1 << board.row_bits) - 1


@hot_helper
def steps_to_row(board: Board, position: Any) -> Any:
    return position >> board.row_bits


@hot_helper
def node_ahead(board: Board, position: Any) -> Any:
    """The node itself, or the end of the lane."""
    return board.ends[row_of(board, position), HEAD]


@hot_helper
def steps_to_node(board: Board, position: Any) -> Any:
    return steps_to_row(board, position) + (node_ahead(board, position) != position)


@hot_helper
def map_of(board: Board, position: Any) -> Any:
    return board.map_of[row_of(board, position)]


@hot_helper
def degree(board: Board, position: Any) -> Any:
    return board.degree[row_of(board, position)]


@hot_helper
def exit_at(board: Board, position: Any) -> Any:
    return board.exit_number[row_of(board, position)]


@hot_helper
def has_exits(board: Board) -> bool:
    return board.run_distance.shape[1] > 0


@hot_helper
def steps_left(board: Board, position: Any, time: Any) -> Any:
    return board.horizons[map_of(board, position)] - time


@hot_helper
def run_distance(board: Board, position: Any, e: Any) -> Any:
    return board.run_distance[row_of(board, position), e] + steps_to_row(board, position)


@hot_helper
def escape_distance(board: Board, position: Any) -> Any:
    on_the_way = steps_to_row(board, position) * has_exits(board)
    return board.escape_distance[row_of(board, position)] + on_the_way


@hot_helper
def guard_distance(board: Board, position: Any, e: Any) -> Any:
    """A defender's steps to where it catches an attacker on the exit."""
    steps = board.guard_distance[row_of(board, position), e] + steps_to_row(board, position)
    return np.maximum(steps - board.capture_distance, 0)


@hot_helper
def moved(board: Board, position: int, action: int) -> int:
    """On a lane every action goes on."""
    if steps_to_row(board, position):
        return position - (1 << board.row_bits)
    return board.moves[position, action]


def are_positions(board: Board, positions: Array) -> bool:
    rows, steps = row_of(board, positions), steps_to_row(board, positions)
    return within(rows, 0, len(board.points)) and within(steps, 0, board.points[rows])


def successors(board: Board, positions: Array) -> tuple[Array, Array]:
    """Where each action leads from each of `positions` (..., K), and whether it is legal."""
    onward = (positions.astype(np.int64) - (1 << board.row_bits)).astype(np.int32)
    on_the_way = steps_to_row(board, positions)[..., None] > 0
    targets = np.where(on_the_way, onward[..., None], board.moves[row_of(board, positions)])
    return targets, np.arange(board.moves.shape[1]) < degree(board, positions)[..., None]


@hot_helper
def action_to(board: Board, position: int, target: int) -> int:
    """The action that leads from `position` to `target`, or stays put if none does."""
    stay = 0
    for action in range(degree(board, position)):
        if moved(board, position, action) == target:
            return action
        if moved(board, position, action) == position:
            stay = action
    return stay


@hot_helper
def catches(board: Board, post: int, runner: int) -> bool:
    """Whether a defender at `post` has caught an attacker at `runner`."""
    if post == runner:
        return True
    if board.row_bits == NODE_BITS and not board.capture_distance:
        return False
    tail, head = board.ends[row_of(board, runner), TAIL], node_ahead(board, runner)
    if tail != head:
        # Neither can turn back. A defender who follows gains nothing before the next node.
        return node_ahead(board, post) == tail and board.ends[row_of(board, post), TAIL] == head
    spare = board.capture_distance - steps_to_node(board, post)
    return _is_within(board.ranges, node_ahead(board, post), runner, spare)


@helper
def _is_within(ranges: Ranges, source: int, target: int, steps: int) -> bool:
    low, high = ranges.first[target], ranges.first[target + 1]
    while low < high:
        middle = (low + high) // 2
        if ranges.nodes[middle] == source:
            return ranges.steps[middle] <= steps
        low, high = (middle + 1, high) if ranges.nodes[middle] < source else (low, middle)
    return False


@hot_helper
def any_catches(board: Board, posts: Array, runner: int) -> bool:
    caught = False
    for defender in range(len(posts)):
        caught |= catches(board, posts[defender], runner)
    return caught


@kernel
def captures(board: Board, posts: Array, runners: Array) -> Array:
    """`catches` for each pair: (len(posts), len(runners))."""
    caught = np.empty((len(posts), len(runners)), np.bool_)
    for i, post in enumerate(posts):
        for j, runner in enumerate(runners):
            caught[i, j] = catches(board, post, runner)
    return caught
