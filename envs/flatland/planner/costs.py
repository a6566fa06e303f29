"""What a plan costs: the level's penalties, and a little for running risks."""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, hot_helper
from covey.envs.flatland.level import Tables
from covey.envs.flatland.planner.bookings import Bookings, first_after
from covey.envs.flatland.planner.motion import gains_speed, halting_cost, least_steps, leave
from covey.envs.flatland.planner.plan import NO_STOP, NOT_DEPARTED, Plan, leaves, present_motion
from covey.envs.flatland.rail import UNREACHABLE

# A plan pays a little for each step to an arrival, since haste leaves room for delays, and more
# for each of the episode's last steps, where a delay would lose the arrival.
HASTE, LAST_STEPS, MOST_FOR_A_LAST_STEP = 0.02, 30, 0.5
_RISK_A_STEP = 0.005  # of what is lost by not arriving
_STOP_BONUS, _MOST_FOR_A_STOP = 0.1, 2.0  # of an arrival's, and in steps of lateness
#: Malfunctions last some 20 to 50 steps, so a train that is further behind is not held up by one.
REACH = 55
_OPPOSING = 3  # a train that comes the other way has to wait for the whole stretch to clear


@hot_helper
def arrival_cost(terms: Any, run: Any, due: int, arrival: int) -> float:
    """It rises with `arrival`."""
    late, least = max(arrival - due, 0), terms.target_not_reached_minimum_penalty
    risk = min(_RISK_A_STEP * (run.bonus + min(least, terms.horizon)), MOST_FOR_A_LAST_STEP)
    cost = HASTE * arrival + risk * max(arrival - (terms.horizon - LAST_STEPS), 0)
    return cost + (late if arrival <= terms.horizon else max(late, least) + run.bonus)


@helper
def cancellation_cost(terms: Any, run: Any) -> float:
    unserved = run.last_leg - run.leg
    cost = min(run.cancellation, terms.horizon) + run.bonus + HASTE * terms.horizon
    return cost + unserved * skipping_cost(terms, run)


@hot_helper
def skipping_cost(terms: Any, run: Any) -> float:
    """Of passing by one stop."""
    return terms.intermediate_not_served_penalty + min(_STOP_BONUS * run.bonus, _MOST_FOR_A_STOP)


@hot_helper
def calling_cost(terms: Any, leg: Any, enters: int) -> float:
    """Of serving the stop at the end of `leg`, apart from the halt."""
    return terms.intermediate_late_arrival_penalty_factor * max(enters - leg.latest_arrival, 0)


@hot_helper
def next_leg(
    terms: Any,
    legs: Array,
    distances: Array,
    run: Any,
    motion: Any,
    leg: int,
    place: int,
    enters: int,
    progress: int,
) -> int:
    """From `leg` on, the first whose stop a train that `enters` `place` is not too late for."""
    while leg < run.last_leg:
        cells = distances[legs[leg].goal, place]
        cost = calling_cost(terms, legs[leg], enters + least_steps(motion, cells, progress))
        if cells == UNREACHABLE or cost <= skipping_cost(terms, run):
            break
        leg += 1
    return leg


@hot_helper
def outlook(
    terms: Any, legs: Array, run: Any, motion: Any, leg: int, cells: int, enters: int, progress: int
) -> tuple[int, float]:
    """The arrival, and the cost of the stops, of a lone train `cells` short of the end of `leg`."""
    cost, total = 0.0, cells + legs[leg].onward
    for later in range(leg, run.last_leg):
        stop, cells = legs[later], total - legs[later].onward
        calling = calling_cost(terms, stop, enters + least_steps(motion, cells, progress))
        if calling <= skipping_cost(terms, run):
            beyond = least_steps(motion, cells + 1, progress)
            enters = max(enters + 1, stop.earliest_departure - beyond)
        cost += min(calling, skipping_cost(terms, run))
    return enters + least_steps(motion, total, progress), cost


@helper
def cost_alone(terms: Any, plan: Plan, number: int, first_leg: int) -> float:
    """The least that a train can cost if it passes by its stops before `first_leg`."""
    run, legs, motion = plan.runs[number], plan.legs, plan.motions[number]
    place, enters, progress = plan.trains[number].place, run.ready, 0
    if run.cursor != NOT_DEPARTED:
        enters, _, progress, _, _ = present_motion(plan, number)
    leg = next_leg(terms, legs, plan.distances, run, motion, first_leg, place, enters, progress)
    cells = plan.distances[legs[leg].goal, place]
    arrival, cost = outlook(terms, legs, run, motion, leg, cells, enters, progress)
    cost += (leg - run.leg) * skipping_cost(terms, run)
    return cost + arrival_cost(terms, run, legs[run.last_leg].latest_arrival, arrival)


@helper
def best_first_leg(terms: Any, plan: Plan, number: int) -> int:
    """The first stop that a lone train would make for."""
    run = plan.runs[number]
    best, least = run.leg, np.inf
    for leg in range(run.leg, run.last_leg + 1):
        cost = cost_alone(terms, plan, number, leg)
        if cost < least:
            best, least = leg, cost
    return best


@helper
def run_cost(level: Tables, plan: Plan, number: int) -> float:
    run, terms, legs, visits = plan.runs[number], level.terms, plan.legs, plan.visits
    unserved, due = run.last_leg - run.leg, legs[run.last_leg].latest_arrival
    if not run.arrives and run.cursor == NOT_DEPARTED:
        return cancellation_cost(terms, run)
    if not run.arrives:  # a train that is stranded on the map is in the way, too
        cost = arrival_cost(terms, run, due, latest_arrival(terms.horizon, run) + 1)
    else:
        cost = arrival_cost(terms, run, due, visits[number, run.length - 1].enters) + run.exposure
    for index in range(run.cursor + 1, run.length if unserved else 0):
        visit = visits[number, index]
        if visit.stop != NO_STOP:
            cost, unserved = (
                cost + calling_cost(terms, legs[visit.stop], visit.enters),
                unserved - 1,
            )
    if run.collision and plan.motions[number].punctual:
        cost += cost_of_halts(level.places, level.moves, plan, number)
    return cost + unserved * skipping_cost(terms, run)


@helper
def cost_of_halts(places: Array, moves: Array, plan: Plan, number: int) -> float:
    run, visits, motion, cost = plan.runs[number], plan.visits, plan.motions[number], 0.0
    enters, speed, progress, stands, calls = present_motion(plan, number)
    for index in range(max(run.cursor, 0), run.length - 1):
        visit, onward, before = visits[number, index], visits[number, index + 1], speed
        if index != run.cursor:
            enters, stands, calls = visit.enters, False, visit.stop != NO_STOP
        gains = gains_speed(places, moves, motion, visit.place, onward.place)
        _, speed, progress, brakes = leave(
            motion, enters, speed, progress, stands, calls, gains, onward.enters
        )
        cost += halting_cost(moves, motion, visit.place, before) if brakes else 0.0
    return cost


@helper
def exposure(places: Array, plan: Plan, bookings: Bookings, number: int) -> float:
    """The cost of the halts to expect, where each costs, since a train keeps close to others.

    One that breaks down in a cell halts those that are to follow it there.
    """
    run, runs, visits, motion = plan.runs[number], plan.runs, plan.visits, plan.motions[number]
    slots, counts, total = bookings.slots, bookings.counts, 0.0
    for index in range(run.length if motion.halts_collide and run.arrives else 0):
        visit, gone = visits[number, index], leaves(runs, visits, number, index)
        resource = places[visit.place].resource
        for at in range(first_after(slots, counts, resource, gone + REACH) - 1, -1, -1):
            slot = slots[resource, at]
            if slot.leaves + REACH < visit.enters:
                break
            if slot.train != number:
                slack = max(visit.enters - slot.leaves, slot.enters - gone)
                total += (1 - slack / REACH) * (1 if slot.place == visit.place else _OPPOSING)
    return total * bookings.hazard[0] * run.collision * motion.unit * motion.per_part


@helper
def latest_arrival(horizon: int, run: Any) -> int:
    """A train departs only to arrive in time. One on the map needs a way out in any case."""
    return horizon if run.cursor == NOT_DEPARTED else 4 * max(horizon, run.ready)
