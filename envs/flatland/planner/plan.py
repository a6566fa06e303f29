"""A plan for one world.

Times are step numbers. A train holds a cell from the step in which it enters until the step in
which it enters the next, when another may follow it in. It holds its target for one step.
"""

import weakref
from itertools import groupby
from typing import NamedTuple

import numpy as np

from covey.core.checks import within
from covey.core.jit import Array, helper, hot_helper, inline
from covey.core.shared_levels import SharedArrays, matrix, table
from covey.envs.flatland.level import Level
from covey.envs.flatland.planner.motion import MOTION, motions_of
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.timetable import Timetable

FOREVER = 2**30
NO_STOP = NOT_DEPARTED = -1

#: A train's way to one of its stops or, last, to its target.
LEG = np.dtype(
    [
        ("goal", "i4"),  # a row of the plan's distances
        ("earliest_departure", "i4"),
        ("latest_arrival", "i4"),
        ("onward", "i4"),  # the fewest cells from its end to the target
    ]
)
#: A train in one cell.
VISIT = np.dtype(
    [
        ("place", "i4"),
        ("enters", "i4"),
        ("stop", "i4"),  # the leg that ends with a stop here, or NO_STOP
        ("ahead", "i4"),  # the train that has the cell before it, or NOBODY
        ("ahead_visit", "i4"),
    ]
)
#: A train's part of the plan, and how far it has got.
RUN = np.dtype(
    [
        ("length", "i8"),  # its visits; none if it stays off the map or has arrived
        ("arrives", "i8"),  # if not, its one visit is to stand where it is
        ("cursor", "i8"),  # the visit that it is on, or NOT_DEPARTED
        ("leg", "i8"),  # the first whose end it has not reached
        ("last_leg", "i8"),
        ("pace", "i8"),  # steps a cell, rounded up
        ("headway", "i8"),  # steps for which a cell stays empty behind it
        ("halted", "i8"),  # whether it has stood still in this cell
        ("rolling", "i8"),  # whether it would have to halt in order to wait
        ("cleared", "i8"),  # whether it was let into its next cell in the last step
        ("malfunctions", "i8"),  # that the plan knows of
        ("ready", "i8"),  # the first step in which it can enter its next cell
        ("soonest", "i8"),  # its arrival if it were alone, and passed its stops
        ("cost", "f8"),
        ("least_cost", "f8"),  # if it were alone, or of staying off the map
        ("cancellation", "f8"),  # the penalty for never departing, stops apart
        ("collision", "f8"),  # and that for a halt which the rules count as one
        ("exposure", "f8"),  # the part of its cost that is for keeping close to other trains
        ("bonus", "f8"),  # what its arrival is worth beyond the reward
    ]
)


class Plan(NamedTuple):
    """N trains with room for L visits each."""

    legs: Array  # of LEG; a train's are adjacent
    distances: Array  # (goals, P): the level's, and then those to stops
    motions: Array  # (N,) of MOTION
    trains: Array  # the State's, as they are now
    runs: Array  # (N,) of RUN
    visits: Array  # (N, L) of VISIT


class Itinerary(SharedArrays):
    """All of a plan that follows from the timetable: its legs, and the runs before any route."""

    def __init__(self, timetable: Timetable) -> None:
        services, terms = timetable.services, timetable.terms[0]
        runs = np.zeros(len(services), RUN)
        runs["cursor"] = NOT_DEPARTED
        runs["pace"] = np.minimum(-(-timetable.unit // services["max_speed"]), terms["horizon"] + 1)
        cells = timetable.distances[services["goal"], services["start"]].astype(np.int64) + 1
        cells[cells > UNREACHABLE] = 0
        travel = -(-cells * timetable.unit // services["max_speed"])
        buffered = travel + terms["cancellation_time_buffer"]
        runs["cancellation"] = terms["cancellation_factor"] * buffered
        runs["collision"] = terms["collision_factor"] * services["max_speed"] / timetable.unit
        # A train that follows closely would run into one that breaks down.
        runs["headway"] = terms["collision_factor"] > 0
        halt = runs["collision"] * terms["stops_collide"]
        legs, distances = _legs(timetable, runs, halt <= terms["intermediate_not_served_penalty"])
        longest = legs["onward"].max(initial=0)
        longest += distances.max(initial=0, where=distances < UNREACHABLE)
        #: Visits that are enough for a train's route with its detours.
        self.room = 2 * int(longest) + 16
        self.legs, self.distances, self.runs = legs, distances, runs
        self.motions = motions_of(timetable)
        super().__init__([legs, distances, runs, self.motions])

    def empty_plan(self, trains: Array, bonus: float) -> Plan:
        runs, visits = self.runs.copy(), np.zeros((len(self.runs), self.room), VISIT)
        runs["bonus"] = bonus
        return Plan(
            self.legs.copy(), self.distances.copy(), self.motions.copy(), trains, runs, visits
        )


_itineraries = weakref.WeakKeyDictionary[Timetable, Itinerary]()


def itinerary_of(timetable: Timetable) -> Itinerary:
    """It lives as long as `timetable`."""
    if (found := _itineraries.get(timetable)) is None:
        found = _itineraries[timetable] = Itinerary(timetable)
    return found


def itineraries(levels: Array) -> Array:
    """The addresses (W,) of those of a State's `levels`."""
    return np.array([itinerary_of(level.timetable).address for level in levels.tolist()], np.int64)


@inline
def open_plan(itinerary: int, trains: Array, runs: Array, visits: Array) -> Plan:
    """From one world's `runs` and `visits`, which may have rows to spare."""
    count = len(table(itinerary, 2, RUN))
    legs, distances = table(itinerary, 0, LEG), matrix(itinerary, 1, np.int32)
    return Plan(legs, distances, table(itinerary, 3, MOTION), trains, runs[:count], visits[:count])


@inline
def first_runs(itinerary: int) -> Array:
    return table(itinerary, 2, RUN)


def is_sound(level: Level, runs: Array, visits: Array) -> bool:
    """Whether every index in a restored plan is in range, and every time is possible."""
    first = itinerary_of(level.timetable).runs
    runs, visits, fixed = runs[: len(first)], visits[: len(first)], ("last_leg", "pace", "headway")
    legs, lengths, cursors = runs["leg"], runs["length"], runs["cursor"]
    return (
        all(np.array_equal(runs[name], first[name]) for name in fixed)
        and bool(((first["leg"] <= legs) & (legs <= first["last_leg"])).all())
        and bool(((cursors >= NOT_DEPARTED) & (cursors <= lengths)).all())
        and not (runs["arrives"] * (lengths == 0) * (cursors == NOT_DEPARTED)).any()
        and not (runs["cleared"] * (cursors + 1 >= lengths)).any()
        and are_routes(level, np.arange(len(first)), lengths, visits)
    )


def are_routes(level: Level, trains: Array, lengths: Array, visits: Array) -> bool:
    """The same for `visits` (n, L) of these `trains`, of which the first `lengths` count."""
    first, room = itinerary_of(level.timetable).runs[trains, None], visits.shape[1]
    stops = visits["stop"]
    own_stops = (stops == NO_STOP) | ((stops >= first["leg"]) & (stops < first["last_leg"]))
    used = np.arange(room) < lengths[:, None]
    return (
        within(lengths, 0, room + 1)
        and bool(own_stops[used].all())
        and within(visits["place"][used | (np.arange(room) == 0)], 0, len(level.rail.places))
        and within(visits["enters"], 0, FOREVER // 2)
        and within(visits["ahead"][used], -1, level.trains)
        and within(visits["ahead_visit"], 0, room)
    )


def _legs(timetable: Timetable, runs: Array, calling: Array) -> tuple[Array, Array]:
    """The legs, which `runs` then name, and their distances. Only `calling` trains have stops."""
    spans = timetable.services[["first_stop", "end_stop"]].tolist()
    calls = [
        _calls(timetable.stops[first:end]) if end > first and wanted else []
        for (first, end), wanted in zip(spans, calling, strict=True)
    ]
    goals = list(dict.fromkeys(places for own in calls for places, *_ in own))
    distances = np.concatenate([timetable.distances, timetable.rail.distances(goals)])
    row_of = {places: len(timetable.distances) + row for row, places in enumerate(goals)}
    legs: list[tuple[int, ...]] = []
    firsts = []
    ends = timetable.services[["start", "goal", "latest_arrival"]].tolist()
    for (start, row, due), own in zip(ends, calls, strict=True):
        onward = 0
        chain: list[tuple[int, ...]] = [(row, 0, due, onward)]
        for places, *times in reversed(own):
            further = int(distances[row, list(places)].min())
            # A stop that is cut off from the start or from the rest of the line cannot be served.
            if max(further, distances[row_of[places], start]) < UNREACHABLE:
                row, onward = row_of[places], onward + further
                chain.insert(0, (row, *times, onward))
        firsts.append(len(legs))
        legs += chain
    runs["leg"], runs["last_leg"] = firsts, np.array([*firsts, len(legs)][1:]) - 1
    return np.array(legs, LEG), distances


def _calls(rows: Array) -> list[tuple[tuple[int, ...], int, int]]:
    """Each of a train's stops: its places, earliest departure and latest arrival."""
    stops = [list(group) for _, group in groupby(rows.tolist(), key=lambda row: row[1])]
    stops = [[row for row in stop if row[0] >= 0] for stop in stops]
    return [(tuple(row[0] for row in stop), stop[0][2], stop[0][3]) for stop in stops if stop]


@hot_helper
def not_before(legs: Array, stop: int) -> int:
    """The first step in which the timetable lets a train leave a cell."""
    return 0 if stop == NO_STOP else legs[stop].earliest_departure


@hot_helper
def present_motion(plan: Plan, number: int) -> tuple[int, int, int, bool, bool]:
    """What `leave` must know of a train in its present cell, or in its first if it is off the map.

    That is when it can next move, its speed, its progress, whether it stands, and whether it calls.
    """
    run, train = plan.runs[number], plan.trains[number]
    if run.cursor == NOT_DEPARTED:
        return run.ready, train.speed, 0, False, False
    visit = plan.visits[number, run.cursor]
    calls = visit.stop != NO_STOP and not run.halted
    return visit.enters + train.broken, train.speed, train.progress, not run.rolling, calls


@hot_helper
def leaves(runs: Array, visits: Array, number: int, index: int) -> int:
    """The first step in which another train may enter the cell of this visit."""
    if index + 1 < runs[number].length:
        return visits[number, index + 1].enters + runs[number].headway
    return visits[number, index].enters + 1 if runs[number].arrives else FOREVER


@helper
def arrival(plan: Plan, number: int) -> int:
    run = plan.runs[number]
    return plan.visits[number, run.length - 1].enters if run.arrives else FOREVER


@helper
def copy_run(
    runs: Array, visits: Array, row: int, to_runs: Array, to_visits: Array, to: int
) -> None:
    to_runs[to] = runs[row]
    for index in range(max(runs[row].length, 1)):
        to_visits[to, index] = visits[row, index]


@helper
def same_route(runs: Array, visits: Array, row: int, others: Array, theirs: Array, to: int) -> bool:
    if runs[row].length != others[to].length:
        return False
    for index in range(runs[row].length):
        one, other = visits[row, index], theirs[to, index]
        if one.place != other.place or one.enters != other.enters or one.stop != other.stop:
            return False
    return True
