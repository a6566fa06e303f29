"""What a guard keeps from step to step, and the reasons that it gives."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.flatland.planner.plan import RUN, VISIT, is_sound
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.routes import NO_ACTION

GUARDS = ("reserved", "timed", "timeless", "booked")
RESERVED, TIMED, TIMELESS, BOOKED = range(4)

REASONS = ("", "cap", "conflict", "deadlock", "rerouted", "no_route", "queue", "stalled", "stop")
ALLOWED, CAPPED, CONFLICT, DEADLOCK, REROUTED, NO_ROUTE, QUEUE, STALLED, TIMETABLE = range(9)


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


# An undeparted train wants a booking, has let its own pass, or could not be given one.
WANTED, DECLINED, UNSERVED = range(3)


class Booked(NamedTuple):
    """The plans of the `booked` guard, with room for L visits a train."""

    begun: Array  # (W,): whether the rest is of this episode
    requests: Array  # (W, A)
    runs: Array  # (W, A) of RUN
    visits: Array  # (W, A, L) of VISIT

    def fits(self, levels: Array) -> bool:
        """Whether kernels can follow these plans on a State's `levels`."""
        rows = np.flatnonzero(self.begun)
        return all(is_sound(levels[row], self.runs[row], self.visits[row]) for row in rows)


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
    booked: Any = ()  # a Booked, under that guard

    def overrides(self) -> Array:
        """(W, A): the five-way action of each train that was overridden, or else NO_ACTION."""
        return np.where(self.reasons, self.taken, np.int8(NO_ACTION))


def allocate(worlds: int, trains: int, room: int = 0) -> GuardState:
    """With `room`, for that many visits a train."""
    shape = worlds, trains
    plans = np.zeros(shape, RUN), np.zeros((*shape, room), VISIT)
    return GuardState(
        priorities=np.zeros((worlds, trains)),
        origins=np.zeros((worlds, trains), np.int32),
        turns=np.zeros((worlds, trains, MAX_TURNS), np.int8),
        reasons=np.zeros((worlds, trains), np.int8),
        taken=np.zeros((worlds, trains), np.int8),
        tally=np.zeros((worlds, 2), np.int64),
        nearest=np.full((worlds, trains), UNREACHABLE, np.int32),
        added=np.zeros((worlds, trains), np.int32),
        booked=Booked(np.zeros(worlds, np.bool_), np.zeros(shape, np.int8), *plans) if room else (),
    )
