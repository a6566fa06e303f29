"""What a guard keeps from step to step, and the reasons that it gives."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array

GUARDS = ("reserved", "timed", "timeless")
RESERVED, TIMED, TIMELESS = range(3)

REASONS = ("", "cap", "conflict", "deadlock", "rerouted", "no_route", "queue")
ALLOWED, CAPPED, CONFLICT, DEADLOCK, REROUTED, NO_ROUTE, QUEUE = range(7)

MAX_TURNS = 64  # switches up to the last one at which a held route leaves the shortest


class GuardState(NamedTuple):
    """W worlds of A trains.

    A held route is the action to take at each coming switch. From the first DO_NOTHING on it is
    the shortest route, so a route of any length fits, and all zeros is the shortest.
    """

    priorities: Array  # (W, A): the highest goes first
    origins: Array  # (W, A): the place from which `turns` count
    turns: Array  # (W, A, MAX_TURNS)
    reasons: Array  # (W, A): why the last action was overridden
    taken: Array  # (W, A): the five-way action that was last let through
    tally: Array  # (W, 2): the episode's attempts to enter a cell, and how many were overridden


def allocate(worlds: int, trains: int) -> GuardState:
    return GuardState(
        priorities=np.zeros((worlds, trains)),
        origins=np.zeros((worlds, trains), np.int32),
        turns=np.zeros((worlds, trains, MAX_TURNS), np.int8),
        reasons=np.zeros((worlds, trains), np.int8),
        taken=np.zeros((worlds, trains), np.int8),
        tally=np.zeros((worlds, 2), np.int64),
    )
