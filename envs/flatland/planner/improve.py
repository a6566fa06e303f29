"""Large neighbourhood search, with annealing.

An iteration takes a few trains that are in one another's way out of the plan, and plans them again
one by one. These kernels need every train on the map to be on its first visit.
"""

import math

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import below, uniform
from covey.envs.flatland.level import open_level
from covey.envs.flatland.planner.bookings import Bookings, book, first_after, unbook
from covey.envs.flatland.planner.plan import NOT_DEPARTED, Plan, copy_run
from covey.envs.flatland.planner.routing import plan_train, withdraw
from covey.envs.flatland.planner.search import Scratch
from covey.envs.flatland.rail import LEFT, NOWHERE, RIGHT, UNREACHABLE

MOST_REPLANNED = 8
NEGLIGIBLE = 1e-6
LEAST_CHANCE = 1e-3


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
    slots, counts, _ = bookings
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
    toll: int,
) -> None:
    """Take `iterations` steps of annealing over the `live` trains."""
    level, runs, visits = open_level(address), plan.runs, plan.visits
    places, moves, terms = level.places, level.moves, level.terms
    old_runs = np.empty(MOST_REPLANNED, runs.dtype)
    old_visits = np.empty((MOST_REPLANNED, visits.shape[1]), visits.dtype)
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
            copy_run(runs, visits, number, old_runs, old_visits, index)
            spare += runs[number].cost - runs[number].least_cost
            withdraw(places, plan, bookings, number)
        accepted = True
        for number in group:
            allowance = runs[number].least_cost + spare
            own = toll * below(rng, 0, 4) // 2
            accepted = plan_train(level, plan, bookings, scratch, number, allowance, own, NOWHERE)
            spare = allowance - runs[number].cost
            if not (accepted := accepted and spare >= 0):
                break
        if not accepted:
            for number in group:
                unbook(places, runs, visits, bookings, number)
            for index in range(size):
                copy_run(old_runs, old_visits, index, runs, visits, group[index])
                book(places, runs, visits, bookings, group[index])
