"""Prioritised planning, and large neighbourhood search with annealing on top of it.

An iteration takes a few trains that are in one another's way out of the plan, and plans them again
one by one. These kernels need every train on the map to be on its first visit.
"""

import math
from typing import Any

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import below, uniform
from covey.envs.flatland.level import open_level
from covey.envs.flatland.planner.bookings import Bookings, book, first_after, unbook
from covey.envs.flatland.planner.plan import (
    NOT_DEPARTED,
    Plan,
    arrival_cost,
    latest_arrival,
    run_cost,
)
from covey.envs.flatland.planner.search import NO_NODE, Scratch, adopt_route, search
from covey.envs.flatland.rail import LEFT, NOWHERE, RIGHT, UNREACHABLE

MOST_REPLANNED = 8
NEGLIGIBLE = 1e-6
LEAST_CHANCE = 1e-3


@helper
def deadline_for(terms: Any, plan: Plan, number: int, allowance: float) -> int:
    """The last arrival that costs a train no more than `allowance`."""
    run = plan.runs[number]
    due, first, end = plan.legs[run.last_leg].latest_arrival, 0, latest_arrival(terms.horizon, run)
    while first < end:
        middle = (first + end + 1) >> 1
        if arrival_cost(terms.horizon, due, middle) <= allowance:
            first = middle
        else:
            end = middle - 1
    return first


@helper
def withdraw(places: Array, plan: Plan, bookings: Bookings, number: int) -> None:
    """Drop a train's route. On the map it keeps its cell until it could leave."""
    run, runs, visits = plan.runs[number], plan.runs, plan.visits
    if run.arrives:
        unbook(places, runs, visits, bookings, number)
        run.length, run.arrives = run.cursor + 1, False
        book(places, runs, visits, bookings, number)
        if run.length:
            bookings.slots[places[visits[number, 0].place].resource, 0].leaves = run.ready


@helper
def plan_train(
    places: Array,
    moves: Array,
    terms: Any,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    allowance: float,
) -> bool:
    """Give a withdrawn train its soonest route, with its stops if it can, or else leave it be.

    False means that the plan is unusable until the train's old route is put back.
    """
    run, runs, visits = plan.runs[number], plan.runs, plan.visits
    here = places[visits[number, 0].place].resource
    may_stay = run.length == 0 or bookings.slots[here, 0].leaves > run.ready
    unbook(places, runs, visits, bookings, number)
    deadline = deadline_for(terms, plan, number, allowance)
    last = search(places, moves, plan, bookings, scratch, number, run.leg, deadline)
    if last == NO_NODE and run.leg < run.last_leg:
        last = search(places, moves, plan, bookings, scratch, number, run.last_leg, deadline)
    routed = last != NO_NODE and adopt_route(places, plan, bookings, scratch.nodes, number, last)
    run.cost = run_cost(terms, plan, number)
    return (routed or may_stay) and book(places, runs, visits, bookings, number)


@kernel
def plan_in_order(
    address: int, plan: Plan, bookings: Bookings, scratch: Scratch, order: Array
) -> None:
    """Plan the trains of `order` that have no route, around those that have."""
    level, runs = open_level(address), plan.runs
    places, moves, terms = level.places, level.moves, level.terms
    for number in order:
        run = runs[number]
        if not run.arrives and not plan_train(
            places, moves, terms, plan, bookings, scratch, number, np.inf
        ):
            unbook(places, runs, plan.visits, bookings, number)
            run.length, run.arrives = run.cursor + 1, False
            book(places, runs, plan.visits, bookings, number)
            run.cost = run_cost(terms, plan, number)


@helper
def pick_delayed(runs: Array, live: Array, rng: Array) -> int:
    """A train, the likelier the more the others cost it."""
    total = 0.0
    for number in live:
        total += math.sqrt(max(runs[number].cost - runs[number].least_cost, 0)) + LEAST_CHANCE
    left = uniform(rng, 0) * total
    for number in live:
        left -= math.sqrt(max(runs[number].cost - runs[number].least_cost, 0)) + LEAST_CHANCE
        if left <= 0:
            return number
    return live[-1]


@helper
def add_blockers(
    places: Array,
    moves: Array,
    plan: Plan,
    bookings: Bookings,
    rng: Array,
    number: int,
    horizon: int,
    group: Array,
    size: int,
    met: Array,
) -> int:
    """Fill `group` from `size` on with trains that a better run of this train would meet.

    The run is a random one of the nearly shortest. Returns the group's new size.
    """
    run, legs, distances = plan.runs[number], plan.legs, plan.distances
    slots, counts = bookings
    place, leg, time, count = plan.visits[number, 0].place, run.leg, run.ready, 0
    arrival = plan.visits[number, run.length - 1].enters if run.arrives else horizon
    if below(rng, 0, 2):
        time += below(rng, 0, max(arrival - run.soonest, 0) + 1)
    if run.cursor != NOT_DEPARTED:
        time -= run.pace
    spare = 2 * below(rng, 0, 3)
    while 0 < distances[legs[leg].goal, place] < UNREACHABLE:
        resource, goal = places[place].resource, legs[leg].goal
        at = first_after(slots, counts, resource, time + run.pace) - 1
        while at >= 0 and slots[resource, at].leaves >= time:
            other, known = slots[resource, at].train, False
            for index in range(size):
                known |= group[index] == other
            for index in range(count):
                known |= met[index] == other
            met[count], count, at = other, count + (not known), at - 1
        chosen, ways = place, 0
        for action in range(LEFT, RIGHT + 1):
            beyond = moves[place, action]
            if beyond != NOWHERE and distances[goal, beyond] < distances[goal, place] + spare:
                ways += 1
                chosen = beyond if ways == 1 or below(rng, 0, ways) == 0 else chosen
        spare -= distances[goal, chosen] + 1 - distances[goal, place]
        place, time = chosen, time + run.pace
        leg += leg < run.last_leg and distances[goal, place] == 0
    while count and size < len(group):
        index = below(rng, 0, count)
        group[size], met[index] = met[index], met[count - 1]
        size, count = size + 1, count - 1
    return size


@helper
def shuffle(group: Array, first: int, rng: Array) -> None:
    for index in range(first, len(group)):
        other = index + below(rng, 0, len(group) - index)
        group[index], group[other] = group[other], group[index]


@helper
def copy_run(source: Any, row: int, target: Any, to: int) -> None:
    """Between two pairs of runs and visits."""
    target[0][to] = source[0][row]
    for index in range(max(source[0][row].length, 1)):
        target[1][to, index] = source[1][row, index]


@kernel
def improve(
    address: int,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    live: Array,
    rng: Array,
    iterations: int,
    temperature: float,
) -> None:
    """Take `iterations` steps of annealing over the `live` trains."""
    level, runs, visits = open_level(address), plan.runs, plan.visits
    places, moves, terms = level.places, level.moves, level.terms
    saved = (
        np.empty(MOST_REPLANNED, runs.dtype),
        np.empty((MOST_REPLANNED, visits.shape[1]), visits.dtype),
    )
    members, met = np.empty(MOST_REPLANNED, np.int64), np.empty(len(runs) + 1, np.int64)
    for _ in range(iterations):
        group, size = members[: 2 + below(rng, 0, MOST_REPLANNED - 1)], 1
        group[0] = pick_delayed(runs, live, rng)
        for _ in range(3):
            if size < len(group):
                number = group[below(rng, 0, size)]
                size = add_blockers(
                    places, moves, plan, bookings, rng, number, terms.horizon, group, size, met
                )
        group = group[:size]
        shuffle(group, below(rng, 0, 2), rng)  # half the time, the delayed train goes first
        # Drawing the threshold first lets each search give up as soon as it must be rejected.
        spare = NEGLIGIBLE - temperature * math.log(1 - uniform(rng, 0))
        for index in range(size):
            number = group[index]
            copy_run((runs, visits), number, saved, index)
            spare += runs[number].cost - runs[number].least_cost
            withdraw(places, plan, bookings, number)
        accepted = True
        for number in group:
            allowance = runs[number].least_cost + spare
            accepted = plan_train(places, moves, terms, plan, bookings, scratch, number, allowance)
            spare = allowance - runs[number].cost
            if not (accepted := accepted and spare >= 0):
                break
        if not accepted:
            for number in group:
                unbook(places, runs, visits, bookings, number)
            for index in range(size):
                copy_run(saved, index, (runs, visits), group[index])
                book(places, runs, visits, bookings, group[index])
