"""The plainest way to hold exits: a guard for each, who walks straight there."""

from covey.core.jit import Array, helper
from covey.envs.pursuit.rules.board import (
    Board,
    degree,
    guard_distance,
    moved,
    row_of,
    run_distance,
)

_NOBODY, _UNSEEN = -1, -2


@helper
def assign_guards(
    board: Board, runner: int, posts: Array, threats: Array, wanted: int, scratch: Array
) -> bool:
    """Whether each exit can have its own, by augmenting paths. `scratch` is (3, D), and its first
    row then has each defender's exit, or -1."""
    exit_of, relieves, queue = scratch[0], scratch[1], scratch[2]
    for defender in range(len(posts)):
        exit_of[defender] = _NOBODY
    for bit in range(len(threats)):
        if not wanted >> bit & 1:
            continue
        for defender in range(len(posts)):
            relieves[defender] = _UNSEEN
        head, tail, busy, free = 0, 0, _NOBODY, _NOBODY
        while free == _NOBODY:
            e = threats[bit] if busy == _NOBODY else exit_of[busy]
            for defender, post in enumerate(posts):
                in_time = guard_distance(board, post, e) <= run_distance(board, runner, e)
                if in_time and relieves[defender] == _UNSEEN:
                    relieves[defender], queue[tail], tail = busy, defender, tail + 1
                    free = defender if exit_of[defender] == _NOBODY else free
            if head == tail:
                return False
            busy, head = queue[head], head + 1
        while free != _NOBODY:
            busy = relieves[free]
            exit_of[free], free = threats[bit] if busy == _NOBODY else exit_of[busy], busy
    return True


@helper
def step_towards(board: Board, colour: Array, post: int, e: int) -> int:
    best = moved(board, post, 0)
    for action in range(1, degree(board, post)):
        node = moved(board, post, action)
        own, least = guard_distance(board, node, e), guard_distance(board, best, e)
        if (own, colour[row_of(board, node)]) < (least, colour[row_of(board, best)]):
            best = node
    return best
