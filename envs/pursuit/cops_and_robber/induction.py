"""The game in which the attacker sees the defenders' move, solved by backward induction.

A table has the *worth* to the attacker of each position in which it is to move, so the attacker
wants it high and the defenders low. It is 0 where the attacker is caught. Without exits it is the
steps that the attacker lasts, or FREE. With exits it is FREE less the steps to an escape, or HELD.
No horizon comes into it, so one table serves for all starts and times.

Positions are numbered without gaps here, as *points*, and sets of the attacker's are rows of bits.
"""

import math
import time

import numpy as np

from covey.core.jit import Array, hot_helper, kernel
from covey.envs.pursuit.rules.board import (
    Board,
    captures,
    exit_at,
    has_exits,
    row_of,
    steps_to_row,
    successors,
)
from covey.envs.pursuit.rules.distances import adjacency
from covey.envs.pursuit.rules.scenario import MAX_HORIZON

FREE, HELD = 30_000, 1


def first_points(board: Board) -> Array:
    """The number of each row's first point, on a board of one map."""
    return board.points.cumsum(dtype=np.int64) - board.points


def induce(board: Board, team: int, deadline: float = math.inf) -> Array:
    """Worths (P ** team, P) on a board of one map. Past `deadline` it raises TimeoutError."""
    first, rows = first_points(board), np.arange(len(board.points)).repeat(board.points)
    points = len(rows)
    positions = (rows + (np.arange(points) - first[rows] << board.row_bits)).astype(np.int32)
    targets, legal = successors(board, positions)
    moves = first[row_of(board, targets)] + steps_to_row(board, targets)
    back = adjacency(points, np.stack([moves[legal], np.nonzero(legal)[0]], axis=1))
    counts = legal.sum(axis=1)

    caught = by_one = _bits(captures(board, positions, positions))
    for _ in range(team - 1):
        caught = (caught[:, None] | by_one).reshape(-1, by_one.shape[1])
    inside, escapes = _bits(exit_at(board, positions) < 0), has_exits(board)
    # Where the defenders win a game of so many steps: before their move, after it, and after the
    # attacker's. With exits these sets shrink from all positions, and without they grow from none.
    before = np.tile(_bits(np.full(points, escapes)), (len(caught), 1))
    after, replied = before | caught, before.copy()
    worth = np.unpackbits(~caught, axis=1, count=points, bitorder="little").astype(np.int16)
    worth *= HELD if escapes else FREE
    for steps in range(1, MAX_HORIZON + 1):
        if time.monotonic() > deadline:
            raise TimeoutError
        earlier, replied = replied, caught | before & inside
        changed = earlier ^ replied
        if steps > 1 and not changed.any():
            break
        found = FREE - steps if escapes else steps
        _reply(
            moves, counts, back.first, back.targets, replied, changed, escapes, found, after, worth
        )
        before = after
        for defender in range(team):  # a joint move is one move after another
            before = _after_any_move(moves, counts, before.reshape(points**defender, points, -1))
        before = before.reshape(after.shape)
    return worth


def _bits(members: Array) -> Array:
    return np.packbits(members, axis=-1, bitorder="little")


@kernel
def _after_any_move(moves: Array, counts: Array, won: Array) -> Array:
    """The middle axis of `won` is where one defender stands."""
    union = np.zeros_like(won)
    for others in range(len(won)):
        for point in range(len(moves)):
            own = union[others, point]
            for action in range(counts[point]):
                onward = won[others, moves[point, action]]
                for byte in range(len(own)):
                    own[byte] |= onward[byte]
    return union


@kernel
def _reply(
    moves: Array,
    counts: Array,
    first: Array,
    sources: Array,
    replied: Array,
    changed: Array,
    escapes: bool,
    found: int,
    after: Array,
    worth: Array,
) -> None:
    """Settle the positions from which the attacker can move to one that has `changed` sides."""
    unsettled = HELD if escapes else FREE
    for team in range(len(worth)):
        for byte in range(changed.shape[1]):
            for bit in range(8 if changed[team, byte] else 0):
                target = 8 * byte + bit
                if not changed[team, byte] >> bit & 1:
                    continue
                for edge in range(first[target], first[target + 1]):
                    point = sources[edge]
                    if worth[team, point] == unsettled and (
                        escapes or _is_cornered(moves, counts, replied, team, point)
                    ):
                        worth[team, point] = found
                        after[team, point >> 3] ^= 1 << (point & 7)


@hot_helper
def _is_cornered(moves: Array, counts: Array, replied: Array, team: int, point: int) -> bool:
    for action in range(counts[point]):
        target = moves[point, action]
        if not replied[team, target >> 3] >> (target & 7) & 1:
            return False
    return True
