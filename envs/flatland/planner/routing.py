"""Giving one train at a time a route around the others' bookings.

These need every train on the map to be on its first visit.
"""

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner.bookings import Bookings, book, unbook
from covey.envs.flatland.planner.costs import (
    cancellation_cost,
    deadline_for,
    run_cost,
    skipping_cost,
)
from covey.envs.flatland.planner.plan import NOT_DEPARTED, Plan
from covey.envs.flatland.planner.search import (
    ANYWHERE,
    HERE,
    NO_NODE,
    NONSTOP,
    TOLL,
    Scratch,
    Wish,
    adopt_route,
    search,
)
from covey.envs.flatland.rail import NOWHERE

#: Where a route waits, its margin, and the halts to expect. Malfunctions last some 20 to 50 steps.
_TRIES = (
    *((NONSTOP, 45, 0.0), (NONSTOP, 25, 0.03), (NONSTOP, 10, 0.07), (NONSTOP, 0, 0.1)),
    *((HERE, 0, 1.0), (ANYWHERE, 0, 1.0)),
)


@helper
def strand(places: Array, plan: Plan, bookings: Bookings, number: int) -> None:
    """Drop a train's route. On the map it then holds its cell for ever."""
    run, runs, visits = plan.runs[number], plan.runs, plan.visits
    unbook(places, runs, visits, bookings, number)
    run.length, run.arrives = run.cursor + 1, False
    book(places, runs, visits, bookings, number)


@helper
def withdraw(places: Array, plan: Plan, bookings: Bookings, number: int) -> None:
    """Drop a train's route. On the map it keeps its cell until it could leave."""
    run, visits = plan.runs[number], plan.visits
    if run.arrives:
        strand(places, plan, bookings, number)
        if run.length:
            here = places[visits[number, 0].place].resource
            bookings.slots[here, 0].leaves = run.ready + run.headway


@helper
def find_route(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    allowance: float,
    toll: int,
    via: int,
) -> None:
    """Give a train that has no route and no bookings the cheapest that is within `allowance`.

    It tries with its stops and without, and where halts cost it tries each of `_TRIES`.
    """
    run, terms = plan.runs[number], level.terms
    halt, skip = run.collision * terms.stops_collide, run.last_leg - run.leg
    run.cost = run_cost(level, plan, number)
    if run.cursor == NOT_DEPARTED:
        allowance = min(allowance, cancellation_cost(terms, run) + skip * skipping_cost(terms, run))
    for waits, margin, halts in _TRIES:
        if waits == ANYWHERE and run.arrives:
            break
        if waits != ANYWHERE and (not halt or (waits == HERE and not run.rolling)):
            continue
        if margin and run.cursor != NOT_DEPARTED:
            continue
        for skips in range(1 + (skip > 0)):
            extra = halt * halts + skips * skip * skipping_cost(terms, run)
            limit = min(allowance, run.cost) if run.arrives else allowance
            deadline = deadline_for(terms, plan, number, limit - extra)
            if deadline < run.soonest <= terms.horizon:
                continue
            leg, wish = run.leg + skips * skip, Wish(waits, toll, via, margin)
            given = level.places, level.moves, plan, bookings, scratch, number
            last = search(*given, leg, deadline, wish)
            if last != NO_NODE:
                adopt_route(level.places, plan, bookings, scratch.nodes, number, last)
                run.exposure = halts * (waits == NONSTOP)
                run.cost = run_cost(level, plan, number)


@helper
def plan_train(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    allowance: float,
    toll: int,
    via: int,
) -> bool:
    """Book a withdrawn train, or else leave it be.

    False means that the plan is unusable until the train's old route is put back.
    """
    run, runs, visits, places = plan.runs[number], plan.runs, plan.visits, level.places
    here = places[visits[number, 0].place].resource
    may_stay = run.length == 0 or bookings.slots[here, 0].leaves > run.ready + run.headway
    unbook(places, runs, visits, bookings, number)
    find_route(level, plan, bookings, scratch, number, allowance, toll, via)
    return (run.arrives != 0 or may_stay) and book(places, runs, visits, bookings, number)


@helper
def plan_unrouted(
    level: Tables, plan: Plan, bookings: Bookings, scratch: Scratch, number: int, toll: int
) -> None:
    """For a train that has no route."""
    if not plan_train(level, plan, bookings, scratch, number, np.inf, toll, NOWHERE):
        strand(level.places, plan, bookings, number)
        plan.runs[number].cost = run_cost(level, plan, number)


@helper
def take_over(
    level: Tables, plan: Plan, bookings: Bookings, scratch: Scratch, order: Array
) -> None:
    """Route all trains on the map, none of which has a route, or else leave all as they are.

    Each is planned as if the others will make way. One by one, two that face each other could not.
    """
    runs, visits, places, routed = plan.runs, plan.visits, level.places, True
    for number in order:
        if runs[number].length:
            here = places[visits[number, 0].place].resource
            bookings.slots[here, 0].leaves = runs[number].ready + runs[number].headway
    for number in order:
        if routed and runs[number].length:
            routed = plan_train(level, plan, bookings, scratch, number, np.inf, TOLL, NOWHERE)
    for number in order[: 0 if routed else len(order)]:
        strand(places, plan, bookings, number)


@kernel
def plan_in_order(
    address: int, plan: Plan, bookings: Bookings, scratch: Scratch, order: Array, toll: int
) -> None:
    """Plan the trains of `order` that have no route, around those that have."""
    level = open_level(address)
    for number in order:
        if not plan.runs[number].arrives:
            plan_unrouted(level, plan, bookings, scratch, number, toll)
