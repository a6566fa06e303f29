"""What a guard keeps from step to step, and the reasons that it gives."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.routes import NO_ACTION

GUARDS = ("reserved", "timed", "timeless")
RESERVED, TIMED, TIMELESS = range(3)

REASONS = ("", "cap", "conflict", "deadlock", "rerouted", "no_route", "queue", "stalled")
ALLOWED, CAPPED, CONFLICT, DEADLOCK, REROUTED, NO_ROUTE, QUEUE, STALLED = range(8)


class Reason(int):
    """In an info: one of REASONS, which it equals, hashes and prints as.

    It is a number underneath, since TorchRL and others make a tensor of every info.
    """

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        return REASONS[self]

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))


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
    nearest: Array  # (W, A): the least distance to its target at which a train has been
    added: Array  # (W, A): the cells that rerouting has added to its journey since then

    def overrides(self) -> Array:
        """(W, A): the five-way action of each train that was overridden, or else NO_ACTION."""
        return np.where(self.reasons, self.taken, np.int8(NO_ACTION))


def allocate(worlds: int, trains: int) -> GuardState:
    return GuardState(
        priorities=np.zeros((worlds, trains)),
        origins=np.zeros((worlds, trains), np.int32),
        turns=np.zeros((worlds, trains, MAX_TURNS), np.int8),
        reasons=np.zeros((worlds, trains), np.int8),
        taken=np.zeros((worlds, trains), np.int8),
        tally=np.zeros((worlds, 2), np.int64),
        nearest=np.full((worlds, trains), UNREACHABLE, np.int32),
        added=np.zeros((worlds, trains), np.int32),
    )
