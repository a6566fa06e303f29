"""What a plan costs: the level's penalties, and a little for running risks."""

from typing import Any

from covey.core.jit import Array, helper
from covey.envs.flatland.level import Tables
from covey.envs.flatland.planner.plan import NO_STOP, NOT_DEPARTED, Plan
from covey.envs.flatland.rail import NOWHERE, STOP

# A plan pays a little for each step to an arrival, since haste leaves room for delays, and more
# for each of the episode's last steps, where a delay would lose the arrival.
HASTE, LAST_STEPS, MOST_FOR_A_LAST_STEP = 0.02, 30, 0.5
_RISK_A_STEP = 0.005  # of what is lost by not arriving
_STOP_BONUS = 0.1  # of an arrival's


@helper
def arrival_cost(terms: Any, plan: Plan, number: int, arrival: int) -> float:
    """It rises with `arrival`."""
    run, horizon = plan.runs[number], terms.horizon
    late = max(arrival - plan.legs[run.last_leg].latest_arrival, 0)
    least = terms.target_not_reached_minimum_penalty
    risk = min(_RISK_A_STEP * (run.bonus + least), MOST_FOR_A_LAST_STEP)
    cost = HASTE * arrival + risk * max(arrival - (horizon - LAST_STEPS), 0)
    return cost + (late if arrival <= horizon else max(late, least) + run.bonus)


@helper
def cancellation_cost(terms: Any, run: Any) -> float:
    return min(run.cancellation, terms.horizon) + run.bonus + HASTE * terms.horizon


@helper
def skipping_cost(terms: Any, run: Any) -> float:
    """Of passing by one stop."""
    return terms.intermediate_not_served_penalty + _STOP_BONUS * run.bonus


@helper
def halting_cost(terms: Any, moves: Array, run: Any, place: int) -> float:
    """Braking is an impossible action on a symmetric switch, and so counts as a collision."""
    return run.collision * (terms.stops_collide or moves[place, STOP] == NOWHERE)


@helper
def run_cost(level: Tables, plan: Plan, number: int) -> float:
    run, terms, legs, visits = plan.runs[number], level.terms, plan.legs, plan.visits
    unserved = run.last_leg - run.leg
    if not run.arrives and run.cursor == NOT_DEPARTED:
        cost = cancellation_cost(terms, run)
    elif not run.arrives:  # a train that is stranded on the map is in the way, too
        cost = arrival_cost(terms, plan, number, latest_arrival(terms.horizon, run) + 1)
    else:
        cost = arrival_cost(terms, plan, number, visits[number, run.length - 1].enters)
        cost += run.exposure * run.collision * (run.cursor == NOT_DEPARTED)
    for index in range(run.cursor + 1, run.length if unserved else 0):
        visit = visits[number, index]
        if visit.stop != NO_STOP:
            late = max(visit.enters - legs[visit.stop].latest_arrival, 0)
            cost += terms.intermediate_late_arrival_penalty_factor * late
            unserved -= 1
    for index in range(max(run.cursor, 0), run.length - 1 if run.collision else 0):
        visit, onward = visits[number, index], visits[number, index + 1].enters
        if index == run.cursor:
            halts = run.rolling != 0 and onward > run.ready
        else:
            halts = onward > visit.enters + run.pace
        cost += halts * halting_cost(terms, level.moves, run, visit.place)
    return cost + unserved * skipping_cost(terms, run)


@helper
def latest_arrival(horizon: int, run: Any) -> int:
    """A train departs only to arrive in time. One on the map needs a way out in any case."""
    return horizon if run.cursor == NOT_DEPARTED else 4 * max(horizon, run.ready)


@helper
def deadline_for(terms: Any, plan: Plan, number: int, allowance: float) -> int:
    """The last arrival that costs a train no more than `allowance`, or else 0."""
    first, end = 0, latest_arrival(terms.horizon, plan.runs[number])
    while first < end:
        middle = (first + end + 1) >> 1
        if arrival_cost(terms, plan, number, middle) <= allowance:
            first = middle
        else:
            end = middle - 1
    return first
