"""A machine with a stack of calls. Each step is one action of the innermost program."""

from typing import NamedTuple

import numpy as np

from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array, kernel
from covey.core.rng import below, streams, uniform
from covey.experiments.sorting import programs
from covey.experiments.sorting.programs import ACTIONS, FIRST, LEVELS, LIST, SECOND, STOP

DIGITS = 10
FEATURES = 2 * DIGITS + 6 + 3 * ACTIONS

WORLD = np.dtype([("length", "i2"), ("depth", "i1"), ("imagined", "?"), ("done", "?")])
CALL = np.dtype([("program", "i1"), ("previous", "i1"), ("actions", "i2"), ("used", "i2")])


class State(NamedTuple):
    status: Array  # (W, 1)
    worlds: Array  # (W,) of WORLD
    calls: Array  # (W, TOP_LEVEL) of CALL, the outermost first
    tapes: (
        Array  # (W, TOP_LEVEL + 1, LIST + the longest list): the present one, then each call's goal
    )


@kernel
def _tape(state: State, row: int, number: int) -> Array:
    return state.tapes[row, number, : LIST + state.worlds[row].length]


@kernel
def _call(state: State, row: int, depth: int, program: int) -> None:
    state.worlds[row].depth, call = depth, state.calls[row, depth]
    call.program, call.previous, call.actions, call.used = program, STOP, 0, 0
    for place in range(state.tapes.shape[2]):
        state.tapes[row, depth + 1, place] = state.tapes[row, 0, place]
    programs.bring_about(program, _tape(state, row, depth + 1))


@kernel
def reset(
    state: State, rows: Array, seeds: Array, level: int, shortest: int, presorted: float
) -> None:
    """A random program of `level`, on a random tape that meets its precondition."""
    rng = streams(seeds, 0)
    for i, row in enumerate(rows):
        world, program = state.worlds[row], STOP
        world.length = shortest + below(rng, i, state.tapes.shape[2] - LIST - shortest + 1)
        world.imagined, world.done, state.status[row, 0] = False, False, ACTING
        while LEVELS[program] != level:
            program = below(rng, i, ACTIONS)
        tape = _tape(state, row, 0)
        for place in range(LIST, len(tape)):
            tape[place] = below(rng, i, DIGITS)
        if presorted and uniform(rng, i) < presorted:
            programs.bring_about(programs.BUBBLE_SORT, tape)
        while True:
            tape[FIRST], tape[SECOND] = below(rng, i, world.length), below(rng, i, world.length)
            if programs.may_start(program, tape):
                break
        _call(state, row, 0, program)


@kernel
def _is_legal(state: State, row: int, action: int) -> bool:
    program = state.calls[row, state.worlds[row].depth].program
    return LEVELS[action] < LEVELS[program] and programs.may_start(action, _tape(state, row, 0))


@kernel
def legal(state: State, out: Array) -> None:
    for row in range(len(out)):
        out[row, 0, 0, STOP] = True
        for action in range(ACTIONS if state.status[row, 0] == ACTING else 0):
            out[row, 0, 0, action] = _is_legal(state, row, action)


@kernel
def step(state: State, actions: Array, rewards: Array) -> None:
    """The episode fails as soon as any call does: by a wrong stop, or by too many actions.

    An illegal action is wasted. A search looks ahead within the innermost call alone, and takes
    each call from it to reach its goal.
    """
    for row in range(len(actions)):
        if state.status[row, 0] != ACTING:
            continue
        world, action = state.worlds[row], actions[row, 0, 0]
        call, tape = state.calls[row, world.depth], _tape(state, row, 0)
        call.previous, call.actions = action, call.actions + 1
        call.used |= 1 << action
        if action == STOP:
            reached = programs.has_reached(call.program, tape, _tape(state, row, world.depth + 1))
            if reached and world.depth and not world.imagined:
                world.depth -= 1
            else:
                world.done, rewards[row, 0], state.status[row, 0] = reached, reached, TERMINATED
        elif call.actions == programs.most_actions(call.program, world.length):
            state.status[row, 0] = TERMINATED
        elif _is_legal(state, row, action):
            if LEVELS[action] == 0 or world.imagined:
                programs.bring_about(action, tape)
            else:
                _call(state, row, world.depth + 1, action)


@kernel
def observe(state: State, rows: Array, out: Array) -> None:
    """Nothing tells the length, or a pointer's place, so one network serves every length.

    In place of a recurrent network's memory, a call sees its last action and which it has used.
    """
    out[:] = 0
    for i, row in enumerate(rows):
        tape, call = _tape(state, row, 0), state.calls[row, state.worlds[row].depth]
        in_order, last = True, len(tape) - LIST - 1
        for at in range(LIST, LIST + last):
            in_order &= tape[at] <= tape[at + 1]
        for pointer in (FIRST, SECOND):
            out[i, pointer * DIGITS + tape[LIST + tape[pointer]]] = 1
            out[i, 2 * DIGITS + 2 * pointer] = tape[pointer] == 0
            out[i, 2 * DIGITS + 2 * pointer + 1] = tape[pointer] == last
        out[i, 2 * DIGITS + 4], out[i, 2 * DIGITS + 5] = tape[FIRST] == tape[SECOND], in_order
        out[i, 2 * DIGITS + 6 + call.program] = 1
        out[i, 2 * DIGITS + 6 + ACTIONS + call.previous] = 1
        for action in range(ACTIONS):
            out[i, 2 * DIGITS + 6 + 2 * ACTIONS + action] = call.used >> action & 1
