"""The features of each choice. None depends on the size of the level, or on a direction."""

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.flatland.dispatch.state import (
    CONTEXT,
    FEATURES,
    IN_LANE,
    KINDS,
    PUT_OFF,
    ROUTES,
    SLOTS,
    SOONEST,
    DispatchState,
)
from covey.envs.flatland.level import Tables
from covey.envs.flatland.planner.bookings import Bookings, first_after
from covey.envs.flatland.planner.motion import least_steps
from covey.envs.flatland.planner.plan import FOREVER, Plan
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.routes import next_place
from covey.envs.flatland.state import NOBODY

# The context: how far the booking has come, and how hard pressed the trains on offer are.
DECIDED, TO_COME, CLOCK, TIME_LEFT, LOAD, CROWDING, MEAN_DELAY, MEAN_LATENESS, MEAN_SPEED = range(9)
# A choice: what it is, and its train. One that puts a train off has those of its soonest route.
KEEPS_LANE, PUTS_OFF, SPEED, RUNNING_TIME, CANCELLATION = range(5)
# Its times, by the timetable and beside the first of the other offers.
LATENESS, LOSS, DELAY, SLACK, MARGIN, LEAVES_LATER, ARRIVES_LATER, DUE_LATER = range(5, 13)
# Its route among the bookings,
DETOUR, WAITING, AGAINST, SNUG_BEHIND, SNUG_AHEAD = range(13, 18)
# among the other offers: what it would do to them, and they to it,
PUSHES, HARMS, PUSHED, HARMED, FOLLOWERS, OPPOSERS = range(18, 24)
# and among the shortest routes of the trains that come next.
DEMAND_WITH, DEMAND_AGAINST, DEMAND_MOST, OCCUPIES = range(24, 28)

_LOOK_AHEAD = 20  # trains, beyond those on offer


@helper
def _level(amount: float, middle: float) -> float:
    """Into (-2, 2), with `middle` at 1."""
    return 2 * amount / (abs(amount) + middle)


@helper
def mark(places: Array, route: Array, headway: int, held: Array) -> None:
    """Note in `held` (R, 2), which is FOREVER where empty, from when to when `route` has a cell."""
    for index in range(len(route)):
        span = held[places[route[index].place].resource]
        span[0] = min(span[0], route[index].enters)
        span[1] = route[index + 1].enters + headway if index + 1 < len(route) else span[0] + 1
        span[1] = max(span[1], route[index].enters + 1)


@subroutine
def describe(
    level: Tables, plan: Plan, bookings: Bookings, dispatch: DispatchState, world: int
) -> None:
    """Write the world's `seen` and `legal`."""
    seen, legal, slots = dispatch.seen[world], dispatch.legal[world], dispatch.slots[world]
    seen.fill(0)
    legal.fill(False)
    rows = seen[CONTEXT:].reshape(SLOTS, KINDS, FEATURES)
    by_place = np.zeros(len(level.places))
    by_resource, held = np.zeros(len(bookings.counts)), np.full((len(bookings.counts), 2), FOREVER)
    firsts, used = np.full(3, FOREVER), np.zeros(len(level.places), np.bool_)
    _describe_queue(level, plan, dispatch, world, by_place, by_resource, firsts)
    for slot in range(SLOTS):
        number, offers = slots[slot], dispatch.offers[world, slot]
        if number == NOBODY:
            continue
        if not offers[SOONEST].length:  # there is nothing to decide, so it is dealt with at once
            legal.fill(False)
            legal[slot * KINDS + PUT_OFF] = True
            return
        for kind in range(ROUTES):
            route, row = dispatch.routes[world, slot, kind, : offers[kind].length], rows[slot, kind]
            if kind == IN_LANE and _repeats(route, dispatch.routes[world, slot, SOONEST]):
                continue
            legal[slot * KINDS + kind], row[KEEPS_LANE] = True, kind
            _describe_times(level, plan, number, route, firsts, row)
            _describe_track(level, bookings, route, by_place, by_resource, row)
            _describe_rivals(level, plan, dispatch, world, slot, route, held, used, row)
        if rows[slot, SOONEST, LATENESS] > 0 or rows[slot, SOONEST, HARMS] > 0:
            legal[slot * KINDS + PUT_OFF] = True
            for feature in range(FEATURES):
                rows[slot, PUT_OFF, feature] = rows[slot, SOONEST, feature]
            rows[slot, PUT_OFF, PUTS_OFF] = 1
        seen[MEAN_DELAY] += rows[slot, SOONEST, DELAY] / SLOTS
        seen[MEAN_LATENESS] += rows[slot, SOONEST, LATENESS] / SLOTS
        seen[MEAN_SPEED] += rows[slot, SOONEST, SPEED] / SLOTS


@helper
def _repeats(route: Array, other: Array) -> bool:
    same = True
    for index in range(len(route)):
        same &= route[index].place == other[index].place
    return same


@helper
def _due(level: Tables, number: int) -> int:
    return min(level.services[number].latest_arrival, level.terms.horizon)


@helper
def _describe_queue(
    level: Tables,
    plan: Plan,
    dispatch: DispatchState,
    world: int,
    by_place: Array,
    by_resource: Array,
    firsts: Array,
) -> None:
    """The context, the demand of the trains to come, and the offers' first times."""
    seen, coming, horizon = dispatch.seen[world], dispatch.turn[world], level.terms.horizon
    for slot in range(SLOTS):
        number, length = dispatch.slots[world, slot], dispatch.offers[world, slot, SOONEST].length
        coming += number != NOBODY
        if number != NOBODY and length:
            route = dispatch.routes[world, slot, SOONEST]
            firsts[0] = min(firsts[0], route[0].enters)
            firsts[1] = min(firsts[1], route[length - 1].enters)
            firsts[2] = min(firsts[2], _due(level, number))
    count, running = 0, 0
    for number in dispatch.queue[world, coming:]:
        if number == NOBODY:
            break
        count, running = count + 1, running + plan.runs[number].soonest - plan.runs[number].ready
        goal, place = level.services[number].goal, level.services[number].start
        while count <= _LOOK_AHEAD and 0 < level.distances[goal, place] < UNREACHABLE:
            by_place[place] += 1 / _LOOK_AHEAD
            by_resource[level.places[place].resource] += 1 / _LOOK_AHEAD
            place = next_place(level.moves, level.distances, goal, place)
    left = max(horizon - firsts[0], 1)
    seen[DECIDED], seen[TO_COME] = dispatch.turn[world] / len(plan.runs), _level(count, 20)
    seen[CLOCK], seen[TIME_LEFT] = 1 - left / horizon, _level(left, 200)
    seen[LOAD] = _level(running / left, 10)
    seen[CROWDING] = _level(len(plan.runs) / level.terms.cells, 0.3)


@helper
def _describe_times(
    level: Tables, plan: Plan, number: int, route: Array, firsts: Array, row: Array
) -> None:
    run, departs, arrives = plan.runs[number], route[0].enters, route[-1].enters
    late, cancellation = max(arrives - _due(level, number), 0), run.cancellation + run.bonus + 1
    row[SPEED], row[RUNNING_TIME] = 2 / run.pace - 1, _level(run.soonest - run.ready, 80) - 1
    row[CANCELLATION], row[LOSS] = _level(cancellation, 100) - 1, 2 * min(late / cancellation, 1)
    row[LATENESS], row[DELAY] = _level(late, 20), _level(arrives - run.soonest, 25)
    row[SLACK] = _level(_due(level, number) - arrives, 30)
    row[MARGIN] = _level(level.terms.horizon - arrives, 60) - 1
    row[LEAVES_LATER] = _level(departs - firsts[0], 25)
    row[ARRIVES_LATER] = _level(arrives - firsts[1], 50)
    row[DUE_LATER] = _level(_due(level, number) - firsts[2], 60)
    cells = level.distances[level.services[number].goal, route[0].place] + 1
    row[DETOUR] = _level(len(route) - cells, 8)
    row[WAITING] = _level(
        arrives - departs - least_steps(plan.motions[number], len(route) - 1, 0), 10
    )


@helper
def _describe_track(
    level: Tables,
    bookings: Bookings,
    route: Array,
    by_place: Array,
    by_resource: Array,
    row: Array,
) -> None:
    (slots, counts, flows, _), share, occupied = bookings, 1 / len(route), 0.0
    for index in range(len(route)):
        place, enters = route[index].place, route[index].enters
        leaves = route[index + 1].enters if index + 1 < len(route) else enters + 1
        resource = level.places[place].resource
        at = first_after(slots, counts, resource, enters)
        before = enters - slots[resource, at - 1].leaves if at else FOREVER
        after = slots[resource, at].enters - leaves if at < counts[resource] else FOREVER
        row[SNUG_BEHIND] += share * 20 / (10 + max(before, 0))
        row[SNUG_AHEAD] += share * 20 / (10 + max(after, 0))
        row[AGAINST] += share * 3 * (counts[resource] - flows[place]) / (counts[resource] + 1)
        against = by_resource[resource] - by_place[place]
        row[DEMAND_WITH] += share * 4 * by_place[place]
        row[DEMAND_AGAINST] += share * 4 * against
        row[DEMAND_MOST] = max(row[DEMAND_MOST], 2 * by_resource[resource])
        occupied += (leaves - enters) * against
    row[OCCUPIES] = _level(occupied, 20)


@helper
def _describe_rivals(
    level: Tables,
    plan: Plan,
    dispatch: DispatchState,
    world: int,
    slot: int,
    route: Array,
    held: Array,
    used: Array,
    row: Array,
) -> None:
    """Of two routes that cross in time, the second must shift until it trails the first."""
    places, number = level.places, dispatch.slots[world, slot]
    mark(places, route, plan.runs[number].headway, held)
    for visit in route:
        used[visit.place] = True
    pushes = harms = pushed = harmed = 0.0
    for other in range(SLOTS):
        rival, length = dispatch.slots[world, other], dispatch.offers[world, other, SOONEST].length
        if other == slot or rival == NOBODY or not length:
            continue
        theirs = dispatch.routes[world, other, SOONEST, :length]
        their_shift = own_shift = along = across = 0
        for index in range(length):
            visit = theirs[index]
            first, end = held[places[visit.place].resource]
            if first != FOREVER:
                leaves = theirs[index + 1].enters if index + 1 < length else visit.enters + 1
                their_shift = max(their_shift, end - visit.enters)
                own_shift = max(own_shift, leaves - first)
                along, across = along + used[visit.place], across + (not used[visit.place])
        row[FOLLOWERS] += 4 * along / (length * SLOTS)
        row[OPPOSERS] += 4 * across / (length * SLOTS)
        if their_shift and own_shift:
            pushes, pushed = pushes + their_shift, pushed + own_shift
            harms += _added_lateness(level, plan, rival, theirs[-1].enters, their_shift)
            harmed += _added_lateness(level, plan, number, route[-1].enters, own_shift)
    row[PUSHES], row[PUSHED] = _level(pushes, 80), _level(pushed, 80)
    row[HARMS], row[HARMED] = _level(harms, 50), _level(harmed, 50)
    for visit in route:
        used[visit.place], held[places[visit.place].resource, 0] = False, FOREVER


@helper
def _added_lateness(level: Tables, plan: Plan, number: int, arrives: int, shift: int) -> float:
    """No train need lose more than by its cancellation."""
    run, due = plan.runs[number], _due(level, number)
    most, late = run.cancellation + run.bonus, max(arrives - due, 0)
    later = most if arrives + shift > level.terms.horizon else max(arrives + shift - due, 0)
    return max(min(later, most) - late, 0.0)
