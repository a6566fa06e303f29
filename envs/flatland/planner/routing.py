"""Giving one train at a time a route around the others' bookings.

These need every train on the map to be on its first visit.
"""

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import below
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner.bookings import Bookings, book, unbook
from covey.envs.flatland.planner.costs import (
    REACH,
    best_first_leg,
    cancellation_cost,
    cost_alone,
    exposure,
    run_cost,
)
from covey.envs.flatland.planner.plan import NOT_DEPARTED, Plan, copy_run
from covey.envs.flatland.planner.search import (
    GAVE_UP,
    MAX_NODES,
    MOST_REPLANNED,
    TOLL,
    Scratch,
    Wish,
    adopt_route,
    search,
)
from covey.envs.flatland.rail import NOWHERE

#: The steps that a route may keep from other trains, which might break down. One wish is for any.
MARGINS, ANY_MARGIN = (0, 10, 25, REACH), -1
#: The nodes of a search that has a second chance, and of one that nothing depends on.
MANY_NODES, FEW_NODES = 1 << 16, 1 << 14
_SLIGHT_EXPOSURE = 2.0
REPLANNED = -1


@helper
def best_route(toll: int, via: int) -> Wish:
    return Wish(toll, via, ANY_MARGIN, MANY_NODES)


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
def try_route(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    first_leg: int,
    allowance: float,
    wish: Wish,
) -> int:
    """Search once, and take the route if it is the best so far. Return the search's result."""
    run, runs, visits = plan.runs[number], plan.runs, plan.visits
    limit = min(allowance, run.cost) if run.arrives else allowance
    last = search(level, plan, bookings, scratch, number, first_leg, limit, wish)
    if last < 0:
        return last
    copy_run(runs, visits, number, scratch.runs, scratch.visits, MOST_REPLANNED)
    if not adopt_route(plan, scratch.nodes, number, last):
        return GAVE_UP
    run.exposure = exposure(level.places, plan, bookings, number)
    run.cost = run_cost(level, plan, number)
    if run.cost > limit:
        copy_run(scratch.runs, scratch.visits, MOST_REPLANNED, runs, visits, number)
    return last


@helper
def find_route(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    allowance: float,
    wish: Wish,
) -> None:
    """Give a train that has no route and no bookings the cheapest that is within `allowance`.

    It tries with its stops and without.
    """
    run, terms = plan.runs[number], level.terms
    run.cost, needed = run_cost(level, plan, number), allowance == np.inf
    if run.cursor == NOT_DEPARTED:
        allowance = min(allowance, cancellation_cost(terms, run))
    best = best_first_leg(terms, plan, number)
    for passes in range(1 + (best < run.last_leg)):
        leg = run.last_leg if passes else best
        if cost_alone(terms, plan, number, leg) > (run.cost if run.arrives else allowance):
            continue
        given, last = (level, plan, bookings, scratch, number, leg, allowance), 0
        for margin in MARGINS:
            margin = margin if wish.margin == ANY_MARGIN else wish.margin
            last = try_route(*given, Wish(wish.toll, wish.via, margin, wish.most))
            slight = run.arrives and run.exposure < _SLIGHT_EXPOSURE
            if last < 0 or wish.margin != ANY_MARGIN or slight:
                break
        if needed and last == GAVE_UP and not run.arrives:
            try_route(*given, Wish(wish.toll, wish.via, 0, MAX_NODES))


@helper
def plan_train(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    allowance: float,
    wish: Wish,
) -> bool:
    """Book a withdrawn train, or else leave it be.

    False means that the plan is unusable until the train's old route is put back.
    """
    run, runs, visits, places = plan.runs[number], plan.runs, plan.visits, level.places
    here = places[visits[number, 0].place].resource
    may_stay = run.length == 0 or bookings.slots[here, 0].leaves > run.ready + run.headway
    unbook(places, runs, visits, bookings, number)
    find_route(level, plan, bookings, scratch, number, allowance, wish)
    return (run.arrives != 0 or may_stay) and book(places, runs, visits, bookings, number)


@helper
def plan_unrouted(
    level: Tables, plan: Plan, bookings: Bookings, scratch: Scratch, number: int, toll: int
) -> None:
    """For a train that has no route."""
    if not plan_train(level, plan, bookings, scratch, number, np.inf, best_route(toll, NOWHERE)):
        strand(level.places, plan, bookings, number)
        plan.runs[number].cost = run_cost(level, plan, number)


@helper
def replan(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    group: Array,
    spare: float,
    wish: Wish,
    rng: Array,
) -> tuple[int, float]:
    """Plan a `group` again, in its order, unless that adds more than `spare` to its cost.

    With a generator in `rng`, each train's wish is varied. Return REPLANNED and what is saved, or
    else the place in `group` of the train for which no good route was left.
    """
    runs, visits, places, saved = plan.runs, plan.visits, level.places, 0.0
    for index, number in enumerate(group):
        run, exposed = runs[number], exposure(places, plan, bookings, number)
        run.cost += (exposed - run.exposure) * run.arrives
        run.exposure, saved = exposed, saved + run.cost - run.least_cost
        copy_run(runs, visits, number, scratch.runs, scratch.visits, index)
        withdraw(places, plan, bookings, number)
        scratch.work[0] += scratch.runs[index].length
    failed = REPLANNED
    for index, number in enumerate(group):
        run, own = runs[number], wish
        if len(rng):
            wary = (
                scratch.runs[index].exposure > _SLIGHT_EXPOSURE or not scratch.runs[index].arrives
            )
            margin = MARGINS[below(rng, 0, len(MARGINS))] if wary and wish.margin else 0
            if run.cursor != NOT_DEPARTED and (run.rolling or below(rng, 0, 2)):
                margin = 0
            own = Wish(wish.toll * below(rng, 0, 4) // 2, wish.via, margin, wish.most)
        allowance = run.least_cost + saved + spare
        booked = plan_train(level, plan, bookings, scratch, number, allowance, own)
        saved -= run.cost - run.least_cost
        stranded = run.cursor != NOT_DEPARTED and scratch.runs[index].arrives > run.arrives
        if not booked or stranded or saved + spare < 0:
            failed = index
            break
    if failed == REPLANNED:
        return failed, saved
    for number in group:
        unbook(places, runs, visits, bookings, number)
    for index, number in enumerate(group):
        copy_run(scratch.runs, scratch.visits, index, runs, visits, number)
        book(places, runs, visits, bookings, number)
    return failed, 0.0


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
            routed = plan_train(
                level, plan, bookings, scratch, number, np.inf, best_route(TOLL, NOWHERE)
            )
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
