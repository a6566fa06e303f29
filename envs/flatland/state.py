"""What changes in an episode."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper

# A train's state, numbered as in flatland-rl.
WAITING, READY_TO_DEPART, MALFUNCTION_OFF_MAP, MOVING, STOPPED, MALFUNCTION, DONE = range(7)
STATE_NAMES = (
    "WAITING",
    "READY_TO_DEPART",
    "MALFUNCTION_OFF_MAP",
    "MOVING",
    "STOPPED",
    "MALFUNCTION",
    "DONE",
)
NOBODY = -1

TRAIN = np.dtype(
    [
        ("state", "i4"),
        ("place", "i4"),  # its start until it departs, and where it arrived once it is done
        ("broken", "i4"),  # steps of malfunction left
        ("malfunctions", "i4"),  # how many it has had before arriving
        ("speed", "i8"),  # in 1/unit of a cell a step
        ("progress", "i8"),  # through its cell, in 1/unit
        ("score", "f8"),  # flatland-rl's rewards so far
    ]
)
#: A train's history at one row of the level's stops table.
VISIT = np.dtype(
    [
        ("stopped", "i4"),  # whether it has ever stood still there
        ("since", "i4"),  # when it came, while it is there; otherwise 0
        ("best", "f8"),  # the reward for its most punctual visit that is over
    ]
)


class State(NamedTuple):
    """W worlds of at most A trains and S stop places."""

    time: Array  # (W,) steps taken
    levels: Array  # (W,) of Level
    trains: Array  # (W, A) of TRAIN
    visits: Array  # (W, S) of VISIT
    status: Array  # (W, A)
    log: Array  # (W, steps, A): the five-way actions taken, with no steps unless recording
    guard: Any = ()  # what a guard holds, so that players read guarded and plain States alike
    luck: Any = ()  # a Luck, if a level has effects; hidden from players


def find_state(state: Any) -> Any:
    """The State inside that of any wrappers, not copied. None if there is none."""
    if isinstance(state, State):
        return state
    parts = map(find_state, state) if isinstance(state, tuple) else ()
    return next((part for part in parts if part is not None), None)


def with_fields(state: Any, **fields: Any) -> Any:
    """`state`, sharing its arrays, with these `fields` in the State inside it."""
    if isinstance(state, State):
        return state._replace(**fields)
    if find_state(state) is None:
        return state
    parts = [with_fields(part, **fields) for part in state]
    return state._make(parts) if hasattr(state, "_make") else tuple(parts)


@helper
def on_map(state: int) -> bool:
    return MOVING <= state <= MALFUNCTION


@helper
def off_map(state: int) -> bool:
    """Yet to depart. A train that is done is neither on the map nor off it."""
    return state < MOVING
