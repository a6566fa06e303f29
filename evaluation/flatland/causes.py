"""What each step of a train's journey was spent on, read from where the trains were.

A train is some steps from its target, by the shortest route at its top speed. A step that does not
lower that number by one is lost, and has one cause. So the lost steps add up to the delay.

`state`, `place` and `progress` are (N, steps + 1), from the start. `address` is the level's.
"""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.state import (
    DONE,
    MALFUNCTION,
    MALFUNCTION_OFF_MAP,
    NOBODY,
    STOPPED,
    off_map,
    on_map,
)

CAUSES = ("held", "waiting", "standing", "broken", "stops", "detour", "slow")
HELD, WAITING, STANDING, BROKEN, STOPS, DETOUR, SLOW, NO_LOSS = range(8)

#: One train in one episode. A step is 0 if it never came.
JOURNEY = np.dtype(
    [
        ("ready", "i8"),  # the first step in which it could depart
        ("soonest", "i8"),  # and arrive
        ("departed", "i8"),
        ("arrived", "i8"),
        ("entered", "i8"),  # its last cell
        ("stood", "i8"),  # the steps since it last moved in which it was free to go
        ("extra", "i8"),  # cells beyond those of the shortest route
    ]
)
#: A train in a cell, between the passes of the trains before and after it there.
_PASS = np.dtype([("train", "i4"), ("left", "i4"), ("earlier", "i4"), ("later", "i4")])
#: Trains for which collisions cost keep this many steps apart.
_HEADWAY = 1


@helper
def steps_for(terms: Any, service: Any, cells: int, progress: int) -> int:
    """At the train's top speed."""
    return -(-max(cells * terms["unit"] - progress, 0) // service["max_speed"])


@kernel
def find_causes(
    address: int, state: Array, place: Array, progress: Array
) -> tuple[Array, Array, Array, Array]:
    """The JOURNEYs (N,), the steps lost (N, causes), each step's cause (N, steps + 1), and the step
    in which each row of the stops table was served. No step is WAITING yet."""
    level = open_level(address)
    terms, (count, steps) = level.terms, state.shape
    journeys, lost = np.zeros(count, JOURNEY), np.zeros((count, NO_LOSS), np.int64)
    causes, served = np.full(state.shape, NO_LOSS, np.int8), np.zeros(len(level.stops), np.int64)
    for number in range(count):
        service, journey = level.services[number], journeys[number]
        distances = level.distances[service.goal]
        journey.ready = max(service.earliest_departure, 1) + 1
        for time in range(1, steps):
            was, now, cause = state[number, time - 1], state[number, time], NO_LOSS
            before, here = place[number, time - 1], place[number, time]
            old, new = progress[number, time - 1], progress[number, time]
            if was == DONE:
                break
            if off_map(now):
                if time >= journey.ready:
                    cause = BROKEN if now == MALFUNCTION_OFF_MAP else HELD
            elif off_map(was):
                # Out of a malfunction a train can depart a step sooner than it otherwise could.
                journey.ready = min(journey.ready, time)
                journey.departed = journey.entered = time
            elif now == MALFUNCTION:
                cause = BROKEN
            elif now != DONE and (here, new) == (before, old):
                cause = STOPS if _calls(level, service, here, now, new, time, served) else STANDING
            elif distances[here] == UNREACHABLE or distances[before] == UNREACHABLE:
                cause = DETOUR
            else:
                direct = distances[before] - (here != before)
                left = steps_for(terms, service, direct, new)
                if left >= steps_for(terms, service, distances[before], old):
                    cause = SLOW
                lost[number, DETOUR] += steps_for(terms, service, distances[here], new) - left
                journey.extra += distances[here] - direct
            if here != before:
                journey.entered = time
            if (here, new) != (before, old):
                journey.stood = 0
            if now == DONE:
                journey.arrived = time
            if cause != NO_LOSS:
                causes[number, time] = cause
                lost[number, cause] += 1
                journey.stood += cause == STANDING
        if distances[service.start] != UNREACHABLE:
            journey.soonest = journey.ready + steps_for(terms, service, distances[service.start], 0)
    return journeys, lost, causes, served


@helper
def _calls(
    level: Tables, service: Any, place: int, state: int, progress: int, time: int, served: Array
) -> bool:
    """Whether a standing train serves a stop in this step, or would otherwise leave it early."""
    for row in range(service.first_stop, service.end_stop):
        stop = level.stops[row]
        if stop.place == place:
            if state == STOPPED and not served[row]:
                served[row] = time
                return True
            if time + steps_for(level.terms, service, 1, progress) <= stop.earliest_departure:
                return True
    return False


@helper
def _is_still(cause: int) -> bool:
    return WAITING <= cause <= STOPS


@kernel
def find_waits(address: int, state: Array, place: Array, causes: Array) -> Array:
    """The train (N, steps + 1) for which each STANDING step waited, or NOBODY.

    That is the first which went ahead through a cell on its way, and had not cleared it by the time
    at which the train would have come, had it stood no more from that step on.
    """
    level, (count, steps) = open_level(address), state.shape
    awaited, room = np.full(state.shape, NOBODY, np.int16), count
    for number in range(count):
        for time in range(1, steps):
            room += place[number, time] != place[number, time - 1]
    passes, size = np.empty(room, _PASS), 0
    latest, own = np.full(2 * level.terms.cells, NOBODY), np.full(count, NOBODY)
    # For each train: its first step that may yet be explained, and how many it stood from then on.
    oldest, still = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for time in range(1, steps):
        for number in range(count):
            still[number] += _is_still(causes[number, time])
            if own[number] != NOBODY and place[number, time] != place[number, time - 1]:
                passes[own[number]].left = time
        for number in range(count):
            was, here = state[number, time - 1], place[number, time]
            departs = own[number] == NOBODY and not off_map(state[number, time])
            if not (departs or (on_map(was) and here != place[number, time - 1])):
                continue
            resource = level.places[here].resource
            last = latest[resource]
            oldest[number], still[number] = _charge(
                passes, last, number, time, oldest[number], still[number], causes, awaited
            )
            new = passes[size]
            new.train, new.left, new.earlier, new.later = number, time + 1, last, NOBODY
            if last != NOBODY:
                passes[last].later = size
            latest[resource], own[number], size = size, size, size + 1
    return awaited


@helper
def _charge(
    passes: Array,
    ahead: int,
    number: int,
    time: int,
    oldest: int,
    still: int,
    causes: Array,
    awaited: Array,
) -> tuple[int, int]:
    """A train enters a cell behind the pass `ahead`. Returns its new `oldest` and `still`."""
    while oldest < time:
        if causes[number, oldest] == STANDING:
            if ahead == NOBODY:
                break
            comes = time - still
            while passes[ahead].earlier != NOBODY and passes[passes[ahead].earlier].left > comes:
                ahead = passes[ahead].earlier
            while passes[ahead].later != NOBODY and passes[ahead].left <= comes:
                ahead = passes[ahead].later
            if passes[ahead].left + _HEADWAY <= comes:
                break
            if passes[ahead].train != number:
                awaited[number, oldest] = passes[ahead].train
        still -= _is_still(causes[number, oldest])
        oldest += 1
    return oldest, still
