"""A plan for one world, and what it costs.

Times are step numbers. A train holds a cell from the step in which it enters until the step in
which it enters the next, when another may follow it in. It holds its target for one step.
"""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper
from covey.envs.flatland.level import Level
from covey.envs.flatland.rail import UNREACHABLE

FOREVER = 2**30
NO_STOP = NOT_DEPARTED = -1

# Beside lateness, a plan pays a little for each step to an arrival, since haste leaves room for
# delays, and more for each of the episode's last steps, where a delay would lose the arrival.
HASTE, LAST_STEPS, LAST_STEP_COST = 0.02, 30, 0.5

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
        ("halted", "i8"),  # whether it has stood still in this cell
        ("cleared", "i8"),  # whether it was let into its next cell in the last step
        ("malfunctions", "i8"),  # that the plan knows of
        ("ready", "i8"),  # the first step in which it can enter its next cell
        ("soonest", "i8"),  # its arrival if it were alone
        ("cost", "f8"),
        ("least_cost", "f8"),  # of arriving `soonest`
    ]
)


class Plan(NamedTuple):
    """N trains with room for L visits each."""

    legs: Array  # of LEG; a train's are adjacent
    distances: Array  # (goals, P): the level's, and then those to stops
    runs: Array  # (N,) of RUN
    visits: Array  # (N, L) of VISIT


def empty_plan(level: Level) -> Plan:
    timetable, count = level.timetable, level.trains
    calls = [_calls(timetable.stops[s["first_stop"] : s["end_stop"]]) for s in timetable.services]
    goals = list(dict.fromkeys(places for own in calls for places, *_ in own))
    distances = np.concatenate([timetable.distances, level.rail.distances(goals)])
    row_of = {places: len(timetable.distances) + row for row, places in enumerate(goals)}
    legs: list[tuple[int, ...]] = []
    runs, longest = np.zeros(count, RUN), 0
    for run, service, own in zip(runs, timetable.services, calls, strict=True):
        row, onward = service["goal"], 0
        chain: list[tuple[int, ...]] = [(row, 0, service["latest_arrival"], onward)]
        for places, *times in reversed(own):
            further = int(distances[row, list(places)].min())
            # A stop that is cut off from the start or from the rest of the line cannot be served.
            if max(further, distances[row_of[places], service["start"]]) < UNREACHABLE:
                row, onward = row_of[places], onward + further
                chain.insert(0, (row, *times, onward))
        run["leg"], run["last_leg"] = len(legs), len(legs) + len(chain) - 1
        run["pace"] = min(-(-timetable.unit // service["max_speed"]), level.horizon + 1)
        legs += chain
        longest = max(longest, onward)
    runs["cursor"] = NOT_DEPARTED
    longest += int(distances.max(initial=0, where=distances < UNREACHABLE))
    visits = np.zeros((count, 2 * longest + 16), VISIT)
    return Plan(np.array(legs, LEG), distances, runs, visits)


def _calls(rows: Array) -> list[tuple[tuple[int, ...], int, int]]:
    """Each of a train's stops: its places, earliest departure and latest arrival."""
    stops = [list(group) for _, group in groupby(rows.tolist(), key=lambda row: row[1])]
    stops = [[row for row in stop if row[0] >= 0] for stop in stops]
    return [(tuple(row[0] for row in stop), stop[0][2], stop[0][3]) for stop in stops if stop]


@helper
def may_leave(legs: Array, stop: int, enters: int, pace: int) -> int:
    """The first step in which a train can leave a cell. Standing still at a stop takes one more."""
    if stop == NO_STOP:
        return enters + pace
    return max(enters + pace + 1, legs[stop].earliest_departure)


@helper
def leaves(runs: Array, visits: Array, number: int, index: int) -> int:
    if index + 1 < runs[number].length:
        return visits[number, index + 1].enters
    return visits[number, index].enters + 1 if runs[number].arrives else FOREVER


@helper
def arrival_cost(horizon: int, due: int, arrival: int) -> float:
    """It rises with `arrival`. Not arriving costs a whole episode, so arrivals come first."""
    cost = max(arrival - due, 0) + HASTE * arrival
    cost += LAST_STEP_COST * max(arrival - (horizon - LAST_STEPS), 0)
    return cost + horizon * (arrival > horizon)


@helper
def run_cost(terms: Any, plan: Plan, number: int) -> float:
    run, legs, visits = plan.runs[number], plan.legs, plan.visits
    due, unserved, cost = legs[run.last_leg].latest_arrival, run.last_leg - run.leg, 0.0
    if run.arrives:
        arrival = visits[number, run.length - 1].enters
        for index in range(run.cursor + 1, run.length if unserved else 0):
            visit = visits[number, index]
            if visit.stop != NO_STOP:
                late = max(visit.enters - legs[visit.stop].latest_arrival, 0)
                cost += terms.intermediate_late_arrival_penalty_factor * late
                unserved -= 1
    else:  # a train that is stranded on the map is in the way, too
        arrival = latest_arrival(terms.horizon, run) + 1
    cost += unserved * (terms.intermediate_not_served_penalty + terms.horizon / 10)
    return cost + arrival_cost(terms.horizon, due, arrival)


@helper
def latest_arrival(horizon: int, run: Any) -> int:
    """A train departs only to arrive in time. One on the map needs a way out in any case."""
    return horizon if run.cursor == NOT_DEPARTED else 4 * max(horizon, run.ready)
