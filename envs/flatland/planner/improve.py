"""Large neighbourhood search, with annealing.

An iteration takes a few trains that are in one another's way out of the plan, and plans them again
one by one. These kernels need every train on the map to be on its first visit.
"""

import math

import numpy as np

from covey.core.jit import Array, helper, kernel, unlocked_kernel
from covey.core.rng import below, uniform
from covey.envs.flatland.level import open_level
from covey.envs.flatland.planner.bookings import Bookings, first_after
from covey.envs.flatland.planner.costs import HASTE
from covey.envs.flatland.planner.motion import least_steps
from covey.envs.flatland.planner.plan import NOT_DEPARTED, Plan, same_route
from covey.envs.flatland.planner.routing import ANY_MARGIN, FEW_NODES, REPLANNED, best_route, replan
from covey.envs.flatland.planner.search import Scratch, Wish
from covey.envs.flatland.rail import LEFT, NOWHERE, RIGHT, UNREACHABLE

LARGEST_GROUP = 8
NEGLIGIBLE = 1e-6
LEAST_CHANCE = 1e-3
_WORK_TO_PICK = 100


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
    slots, counts = bookings.slots, bookings.counts
    place, leg, time, count = plan.visits[number, 0].place, run.leg, run.ready, 0
    arrival = plan.visits[number, run.length - 1].enters if run.arrives else horizon
    if below(rng, 0, 2):
        time += below(rng, 0, max(arrival - run.soonest, 0) + 1)
    if run.cursor != NOT_DEPARTED:
        time -= run.pace
    spare, began, cells = 2 * below(rng, 0, 3), time, 0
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
        place, cells = chosen, cells + 1
        time = began + least_steps(plan.motions[number], cells, 0)
        if leg < run.last_leg and distances[goal, place] == 0:
            leg, began = leg + 1, began + max(legs[leg].earliest_departure - time - run.pace, 1)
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


@unlocked_kernel
def improve(
    address: int,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    rng: Array,
    batches: Array,
    live: Array,
    limits: tuple[int, int],
    temperature: float,
    toll: int,
) -> tuple[int, float]:
    """Anneal over the `live` trains, up to `limits` of iterations and of work.

    Return the iterations and what they saved. In `batches` (N,), trains that changed together get
    one number above 0.
    """
    level, runs, saved = open_level(address), plan.runs, 0.0
    places, moves, terms = level.places, level.moves, level.terms
    members, met = np.empty(LARGEST_GROUP, np.int64), np.empty(len(runs) + 1, np.int64)
    wish = Wish(toll, NOWHERE, ANY_MARGIN * plan.motions[0].halts_collide, FEW_NODES)
    batches.fill(0)
    done, most_work = 0, scratch.work[0] + limits[1]
    while done < limits[0] and scratch.work[0] < most_work:
        done, scratch.work[0] = done + 1, scratch.work[0] + _WORK_TO_PICK
        group, size = members[: 1 + below(rng, 0, LARGEST_GROUP)], 1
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
        failed, gain = replan(level, plan, bookings, scratch, group, spare, wish, rng)
        saved += gain
        for index in range(size if failed == REPLANNED else 0):
            if not same_route(scratch.runs, scratch.visits, index, runs, plan.visits, group[index]):
                former, batches[group[index]] = batches[group[index]], done
                for other in range(len(runs) if former else 0):
                    batches[other] = done if batches[other] == former else batches[other]
    return done, saved


@kernel
def improve_singly(
    address: int, plan: Plan, bookings: Bookings, scratch: Scratch, order: Array, toll: int
) -> None:
    """Give each train of `order` a better route, if there is one among the others as they are."""
    level, no_rng = open_level(address), np.empty(0, np.uint64)
    for rank in range(len(order)):
        group = order[rank : rank + 1]
        replan(level, plan, bookings, scratch, group, -HASTE / 2, best_route(toll, NOWHERE), no_rng)
