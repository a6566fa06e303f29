"""The library: what each action needs, and what it must bring about.

The programs are those of AlphaNPI (Pierrot et al., 2019). A tape is the two pointers and then the
list. Nothing here says how a learned program reaches its goal.
"""

import numpy as np

from covey.core.jit import Array, kernel

NAMES = (
    *("stop", "first_left", "second_left", "first_right", "second_right", "swap"),
    *("left_shift", "right_shift", "compare_swap", "reset", "bubble_step", "bubble", "bubble_sort"),
)
STOP, FIRST_LEFT, SECOND_LEFT, FIRST_RIGHT, SECOND_RIGHT, SWAP = range(6)
LEFT_SHIFT, RIGHT_SHIFT, COMPARE_SWAP, RESET, BUBBLE_STEP, BUBBLE, BUBBLE_SORT = range(6, 13)
ACTIONS = len(NAMES)
#: A program may call those of lower levels. Level 0 is built in.
LEVELS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4])
TOP_LEVEL = 4
FIRST, SECOND, LIST = 0, 1, 2  # places on a tape


@kernel
def may_start(action: int, tape: Array) -> bool:
    """The precondition."""
    first, second, last = tape[FIRST], tape[SECOND], len(tape) - LIST - 1
    if action in (FIRST_LEFT, SECOND_LEFT):
        return tape[action - FIRST_LEFT] > 0
    if action in (FIRST_RIGHT, SECOND_RIGHT):
        return tape[action - FIRST_RIGHT] < last
    if action == SWAP:
        return first != second
    if action in (LEFT_SHIFT, RESET):
        return max(first, second) > 0
    if action == RIGHT_SHIFT:
        return min(first, second) < last
    if action in (COMPARE_SWAP, BUBBLE_STEP):
        return first < last and 0 <= second - first <= 1
    if action in (BUBBLE, BUBBLE_SORT):
        return first == 0 and second == 0
    return True


@kernel
def _shift(tape: Array, by: int) -> None:
    for pointer in (FIRST, SECOND):
        tape[pointer] = min(max(tape[pointer] + by, 0), len(tape) - LIST - 1)


@kernel
def _order(tape: Array, at: int) -> None:
    left, right = tape[LIST + at], tape[LIST + at + 1]
    tape[LIST + at], tape[LIST + at + 1] = min(left, right), max(left, right)


@kernel
def bring_about(action: int, tape: Array) -> None:
    """Change `tape` to the action's goal."""
    first, second, last = tape[FIRST], tape[SECOND], len(tape) - LIST - 1
    if action in (FIRST_LEFT, SECOND_LEFT):
        tape[action - FIRST_LEFT] -= 1
    elif action in (FIRST_RIGHT, SECOND_RIGHT):
        tape[action - FIRST_RIGHT] += 1
    elif action == SWAP:
        tape[LIST + first], tape[LIST + second] = tape[LIST + second], tape[LIST + first]
    elif action in (LEFT_SHIFT, RIGHT_SHIFT):
        _shift(tape, 1 if action == RIGHT_SHIFT else -1)
    elif action in (COMPARE_SWAP, BUBBLE_STEP):
        _order(tape, first)
        tape[SECOND] = first + 1
        _shift(tape, 1 if action == BUBBLE_STEP else 0)
    elif action == RESET:
        tape[FIRST] = tape[SECOND] = 0
    elif action in (BUBBLE, BUBBLE_SORT):
        for _ in range(1 if action == BUBBLE else last):
            for at in range(last):
                _order(tape, at)
        tape[FIRST] = tape[SECOND] = last


@kernel
def has_reached(program: int, tape: Array, goal: Array) -> bool:
    """A sort may leave the pointers anywhere."""
    for place in range(LIST if program == BUBBLE_SORT else 0, len(tape)):
        if tape[place] != goal[place]:
            return False
    return True


@kernel
def most_actions(program: int, length: int) -> int:
    return 2 * length + 4 if program in (RESET, BUBBLE, BUBBLE_SORT) else 6
