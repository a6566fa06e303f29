"""Booking the train that was chosen, and making the next offers."""

import numpy as np

from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.flatland.dispatch.observations import describe, mark
from covey.envs.flatland.dispatch.state import IN_LANE, KINDS, PUT_OFF, ROUTES, SLOTS, DispatchState
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner import execute
from covey.envs.flatland.planner.bookings import Bookings, link_visits
from covey.envs.flatland.planner.costs import HASTE, run_cost
from covey.envs.flatland.planner.plan import FOREVER, Plan, first_runs, open_plan
from covey.envs.flatland.planner.repair import note_hazard, rebook, take_stock
from covey.envs.flatland.planner.routing import best_route, find_route, plan_unrouted, take_over
from covey.envs.flatland.planner.search import TOLL, Scratch
from covey.envs.flatland.planner.workspace import open_workspace
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.robust.booked import begin, booking_order
from covey.envs.flatland.robust.priorities import MIDPOINT, prioritize
from covey.envs.flatland.robust.state import DECLINED, WANTED
from covey.envs.flatland.state import NOBODY, on_map

#: In `chosen`: start the world's episode, or leave it alone.
START, PASS = -1, -2
_LANE_TOLL = 5 * TOLL


@kernel
def decide(
    levels: Array,
    itineraries: Array,
    time: Array,
    trains: Array,
    guard: tuple[Array, ...],
    kept: tuple[Array, ...],
    work: tuple[Array, ...],
    bonus: float,
    chosen: Array,
) -> None:
    """Carry out `chosen` (W,). `guard` is the priorities and a Booked; `kept` a DispatchState."""
    priorities, begun, requests, runs, visits = guard
    dispatch = DispatchState(*kept)
    for world in range(len(levels)):
        if chosen[world] == PASS:
            continue
        address, own, asks = levels[world], trains[world], requests[world]
        level = open_level(address)
        plan = open_plan(itineraries[world], own, runs[world], visits[world])
        bookings, scratch = open_workspace(level.terms.cells, len(level.places), work)
        slots, queue, booked = dispatch.slots[world], dispatch.queue[world], NOBODY
        if chosen[world] == START:
            begin(first_runs(itineraries[world]), bonus, plan, asks)
            execute.forget(plan, own)
            take_stock(address, plan, time[world])
            prioritize(level, own, time[world], MIDPOINT, priorities[world])
            begun[world], dispatch.turn[world] = True, 0
        else:
            booked = _take(plan, dispatch, world, chosen[world], asks, priorities[world])
        note_hazard(own[: len(plan.runs)], time[world], bookings)
        rebook(level, plan, bookings, True)
        rebook(level, plan, bookings, False)
        if chosen[world] == START:
            _line_up(level, plan, bookings, scratch, own, priorities[world], slots, queue)
        _make_offers(level, plan, bookings, scratch, dispatch, world, booked)
        dispatch.status[world, 0] = TERMINATED
        for number in slots:
            dispatch.status[world, 0] = dispatch.status[world, 0] if number == NOBODY else ACTING
        if dispatch.status[world, 0] == TERMINATED:
            _fit_in(level, plan, bookings, scratch, queue, asks)
        link_visits(plan.visits, bookings)
        dispatch.charged[world] = _cost_so_far(level, plan, dispatch, world, asks)
        describe(level, plan, bookings, dispatch, world)


@subroutine
def _line_up(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    trains: Array,
    priorities: Array,
    slots: Array,
    queue: Array,
) -> None:
    """Trains that are on the map already are booked at once, or left to the guard."""
    queue.fill(NOBODY)
    slots.fill(NOBODY)
    count, order = 0, booking_order(plan, trains, priorities)
    take_over(level, plan, bookings, scratch, order)
    for number in order:
        if not on_map(trains[number].state):
            queue[count], count = number, count + 1


@helper
def _take(
    plan: Plan, dispatch: DispatchState, world: int, choice: int, requests: Array, priorities: Array
) -> int:
    """The train that is booked by it, or NOBODY. A choice that is not on offer is the first one."""
    if not dispatch.legal[world, choice]:
        choice = 0
        while choice + 1 < dispatch.legal.shape[1] and not dispatch.legal[world, choice]:
            choice += 1
    slot, kind = divmod(choice, KINDS)
    number, dispatch.slots[world, slot] = dispatch.slots[world, slot], NOBODY
    dispatch.turn[world] += 1
    if number == NOBODY:
        return NOBODY
    priorities[number] = -dispatch.turn[world]
    if kind == PUT_OFF or not dispatch.offers[world, slot, kind].length:
        requests[number] = DECLINED
        return NOBODY
    run = plan.runs[number]
    run.length, run.arrives = dispatch.offers[world, slot, kind].length, True
    for index in range(run.length):
        plan.visits[number, index] = dispatch.routes[world, slot, kind, index]
    return number


@subroutine
def _make_offers(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    dispatch: DispatchState,
    world: int,
    booked: int,
) -> None:
    """Fill the empty slots, and replace the routes that the train just `booked` may have cut."""
    slots, queue, coming = dispatch.slots[world], dispatch.queue[world], dispatch.turn[world]
    held = np.full((len(bookings.counts), 2), FOREVER, np.int64)
    if booked != NOBODY:
        run = plan.runs[booked]
        mark(level.places, plan.visits[booked, : run.length], run.headway, held)
    for number in slots:
        coming += number != NOBODY
    for slot in range(SLOTS):
        fresh = slots[slot] == NOBODY and coming < len(queue)
        if fresh:
            slots[slot], coming = queue[coming], coming + 1
        for kind in range(0 if slots[slot] == NOBODY else ROUTES):
            number, offer = slots[slot], dispatch.offers[world, slot, kind]
            run, route = plan.runs[number], dispatch.routes[world, slot, kind]
            if not (fresh or _meets(level.places, route[: offer.length], run.headway, held)):
                continue
            # The second search would fail as the first did, and a failure takes longest.
            if kind != IN_LANE or dispatch.offers[world, slot, 0].length:
                toll = _LANE_TOLL if kind == IN_LANE else TOLL // 4
                find_route(
                    level, plan, bookings, scratch, number, np.inf, best_route(toll, NOWHERE)
                )
            offer.length, offer.cost = run.length, run.cost
            for index in range(run.length):
                route[index] = plan.visits[number, index]
            run.length, run.arrives = 0, False
            plan.visits[number, 0].place = level.services[number].start
            run.cost = run_cost(level, plan, number)


@helper
def _meets(places: Array, route: Array, headway: int, held: Array) -> bool:
    """To touch counts, since two trains that swap cells do no more."""
    for index in range(len(route)):
        first, end = held[places[route[index].place].resource]
        leaves = route[min(index + 1, len(route) - 1)].enters + headway + 1
        if first <= leaves and route[index].enters <= end:
            return True
    return False


@helper
def _fit_in(
    level: Tables, plan: Plan, bookings: Bookings, scratch: Scratch, queue: Array, requests: Array
) -> None:
    """A train that was put off still runs if that is worth it, now that it can delay nobody."""
    for number in queue:
        if number != NOBODY and not plan.runs[number].arrives:
            plan_unrouted(level, plan, bookings, scratch, number, TOLL)
            requests[number] = WANTED if plan.runs[number].arrives else DECLINED


@helper
def _cost_so_far(
    level: Tables, plan: Plan, dispatch: DispatchState, world: int, requests: Array
) -> float:
    """Of the trains that are decided, and the least that those on offer will now cost."""
    total = 0.0
    for number in range(len(plan.runs)):
        run = plan.runs[number]
        if run.arrives or requests[number] == DECLINED:
            total += run.cost - HASTE * run.soonest
    for slot in range(SLOTS):
        if dispatch.slots[world, slot] != NOBODY:
            offers, run = dispatch.offers[world, slot], plan.runs[dispatch.slots[world, slot]]
            total += min(offers[0].cost, offers[1].cost, run.cost) - HASTE * run.soonest
    return total
