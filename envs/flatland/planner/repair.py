"""Making a plan true again after a delay, first of all by keeping the order in each cell.

Where every halt costs, one delay would then make many trains stop and go. So the trains on the map
are planned again, and the others stay off it unless their bookings still fit.
"""

import numpy as np

from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.flatland import routes
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner.bookings import Bookings, book, is_free
from covey.envs.flatland.planner.costs import (
    HASTE,
    best_first_leg,
    cancellation_cost,
    cost_alone,
    run_cost,
)
from covey.envs.flatland.planner.execute import has_passed
from covey.envs.flatland.planner.motion import gains_speed, least_steps, leave
from covey.envs.flatland.planner.plan import (
    FOREVER,
    NO_STOP,
    NOT_DEPARTED,
    Plan,
    leaves,
    not_before,
    present_motion,
)
from covey.envs.flatland.planner.routing import FEW_NODES, REPLANNED, replan
from covey.envs.flatland.planner.search import MOST_REPLANNED, TOLL, Scratch, Wish
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.state import DONE, MOVING, NOBODY, off_map

#: How far `retime` has got with a train.
_HEAD = np.dtype([("visit", "i8"), ("speed", "i8"), ("progress", "i8")])
# Before any are seen, malfunctions count as if there had been so many in so many steps of a train.
_PRIOR_MALFUNCTIONS, _PRIOR_STEPS = 0.01, 500
_MOST_IN_TURN = 80  # trains that one repair plans again although it has not delayed them
_ATTEMPTS = 4  # at planning the trains that a delay has caught up with


@kernel
def take_stock(address: int, plan: Plan, time: int) -> None:
    """Work out how soon each train could move on, and arrive."""
    level = open_level(address)
    for number in range(len(plan.runs)):
        run, train, motion = plan.runs[number], plan.trains[number], plan.motions[number]
        if train.state == DONE:
            run.cost = run.least_cost = 0.0
            continue
        service, progress = level.services[number], 0
        cells, run.rolling = level.distances[service.goal, train.place], train.state == MOVING
        if off_map(train.state):
            run.ready = routes.first_departure(service, train, time)
        else:
            visit = plan.visits[number, run.cursor]
            visit.enters, cells = time, cells - 1
            enters, speed, progress, stands, calls = present_motion(plan, number)
            run.ready, _, progress, _ = leave(
                motion, enters, speed, progress, stands, calls, True, 0
            )
            run.ready = max(run.ready, not_before(plan.legs, visit.stop))
        run.soonest = min(run.ready + least_steps(motion, cells, progress), motion.longest)
        first_leg = best_first_leg(level.terms, plan, number)
        run.least_cost = cost_alone(level.terms, plan, number, first_leg)
        if off_map(train.state):
            run.least_cost = min(run.least_cost, cancellation_cost(level.terms, run))


@subroutine
def retime(level: Tables, plan: Plan, time: int, on_map_only: bool, delayed: Array) -> None:
    """Give every visit to come the earliest time that keeps the order, and the departure time.

    No punctual train is brought forward. `delayed` (N,) gets the first of a train's old times that
    no longer holds.
    """
    runs, visits, passes = plan.runs, plan.visits, 2
    heads = np.empty(len(runs), _HEAD)
    for number in range(len(runs)):
        run, passes = runs[number], passes + runs[number].length
        for index in range(
            max(run.cursor + 1, 1), 0 if plan.motions[number].punctual else run.length
        ):
            visits[number, index].enters = time
    again = True
    while again and passes:  # only a damaged State could use them up
        for number in range(len(runs)):
            run, head = runs[number], heads[number]
            head.visit = (
                run.length if on_map_only and run.cursor == NOT_DEPARTED else run.cursor + 1
            )
            head.speed, head.progress = plan.trains[number].speed, plan.trains[number].progress
        changed = guessed = stuck = False
        left = True
        while left:
            # Trains that go round a ring as one all wait on one another, so a time must be guessed.
            guesses, stuck, left = stuck, True, False
            for number in range(len(runs)):
                before = heads[number].visit
                if before < runs[number].length:
                    changed |= _advance(level, plan, heads, number, on_map_only, guesses, delayed)
                    stuck &= heads[number].visit == before
                    left |= heads[number].visit < runs[number].length
            guessed |= guesses
        again, passes = changed and guessed, passes - 1


@helper
def _advance(
    level: Tables,
    plan: Plan,
    heads: Array,
    number: int,
    on_map_only: bool,
    guesses: bool,
    delayed: Array,
) -> bool:
    """Time a train's visits as far as those ahead of them are timed. Say whether any changed."""
    runs, visits, motion = plan.runs, plan.visits, plan.motions[number]
    run, head, changed = runs[number], heads[number], False
    while head.visit < run.length:
        visit = visits[number, head.visit]
        ahead, theirs, due = visit.ahead, visit.ahead_visit, visit.enters
        for _ in range(2 * len(runs) + 8 if on_map_only else 0):
            if ahead == NOBODY or runs[ahead].cursor != NOT_DEPARTED:
                break
            ahead, theirs = visits[ahead, theirs].ahead, visits[ahead, theirs].ahead_visit
        if not has_passed(runs, ahead, theirs) and ahead != number:
            if heads[ahead].visit <= min(theirs + 1, runs[ahead].length - 1) and not guesses:
                break
            due = max(due, leaves(runs, visits, ahead, theirs))
        if head.visit:
            before = visits[number, head.visit - 1]
            enters, stands, calls = before.enters, False, before.stop != NO_STOP
            if head.visit - 1 == run.cursor:
                enters, _, _, stands, calls = present_motion(plan, number)
            gains = gains_speed(level.places, level.moves, motion, before.place, visit.place)
            due = max(due, not_before(plan.legs, before.stop))
            due, head.speed, head.progress, _ = leave(
                motion, enters, head.speed, head.progress, stands, calls, gains, due
            )
        due = min(max(due, run.ready), FOREVER // 2 - 1)
        if due > visit.enters:
            delayed[number] = min(delayed[number], visit.enters)
            visit.enters, changed = due, True
        head.visit, guesses = head.visit + 1, False
    return changed


@helper
def note_hazard(trains: Array, time: int, bookings: Bookings) -> None:
    """From the malfunctions so far, which strike trains off the map too."""
    seen, steps = _PRIOR_MALFUNCTIONS, _PRIOR_STEPS
    for train in trains:
        if train.state != DONE:
            seen, steps = seen + train.malfunctions, steps + time
    bookings.hazard[0] = seen / steps


@helper
def rebook(level: Tables, plan: Plan, bookings: Bookings, departed: bool) -> None:
    """Book the trains that have `departed`, from their present visits on, or else the others.

    A departure is dropped if it cannot arrive or, where every halt costs, if it no longer fits.
    """
    runs, visits = plan.runs, plan.visits
    for number in range(len(runs)):
        run, past = runs[number], max(runs[number].cursor, 0)
        if (run.cursor != NOT_DEPARTED) != departed:
            continue
        run.length, run.cursor = run.length - past, run.cursor - past
        for index in range(run.length if past else 0):
            visits[number, index] = visits[number, index + past]
        if run.arrives and not departed:
            fits = visits[number, run.length - 1].enters <= level.terms.horizon
            if fits and plan.motions[number].halts_collide:
                fits = visits[number, 0].enters >= run.ready
                fits &= is_free(level.places, runs, visits, bookings, number)
            run.length, run.arrives = run.length * fits, fits
        if plan.trains[number].state != DONE:
            book(level.places, runs, visits, bookings, number)
            run.cost = run_cost(level, plan, number)


@subroutine
def _untangle(
    level: Tables, plan: Plan, bookings: Bookings, scratch: Scratch, delayed: Array
) -> None:
    """Plan the delayed trains again, each before those that it holds up, and then one by one."""
    order, count = np.empty(len(delayed), np.int64), 0
    for number in range(len(delayed)):
        if delayed[number] < FOREVER and plan.runs[number].arrives:
            at, count = count, count + 1
            while at and delayed[order[at - 1]] > delayed[number]:
                order[at], at = order[at - 1], at - 1
            order[at] = number
    wish, no_rng = Wish(TOLL, NOWHERE, 0, FEW_NODES), np.empty(0, np.uint64)
    for first in range(0, count - 1, MOST_REPLANNED):
        group = order[first : min(first + MOST_REPLANNED, count)]
        for _ in range(_ATTEMPTS):
            failed = replan(level, plan, bookings, scratch, group, -HASTE / 2, wish, no_rng)[0]
            if failed == REPLANNED or len(group) <= 2:
                break
            for index in range(failed, len(group) - 1):  # it keeps the route that it has
                group[index], group[index + 1] = group[index + 1], group[index]
            group = group[:-1]
    for at in range(count - 1, -1, -1):
        replan(level, plan, bookings, scratch, order[at : at + 1], -HASTE / 2, wish, no_rng)


@kernel
def repair(address: int, plan: Plan, bookings: Bookings, scratch: Scratch, time: int) -> Array:
    """Book all trains from where they are. Return (N,): whether each is to be planned again.

    Those are the trains that now cost more, and of the others as many as have their turn.
    """
    level, runs, sheds = open_level(address), plan.runs, plan.motions[0].halts_collide != 0
    delayed, before = np.full(len(runs), FOREVER, np.int64), np.empty(len(runs))
    for number in range(len(runs)):
        before[number] = runs[number].cost
        scratch.work[0] += runs[number].length
    note_hazard(plan.trains[: len(runs)], time, bookings)
    take_stock(address, plan, time)
    retime(level, plan, time, sheds, delayed)
    rebook(level, plan, bookings, True)
    if sheds:
        _untangle(level, plan, bookings, scratch, delayed)
    rebook(level, plan, bookings, False)
    chosen, live = np.empty(len(runs), np.bool_), 0
    for number in range(len(runs)):
        live += plan.trains[number].state != DONE
    turns = 1 + max(live - 1, 0) // _MOST_IN_TURN
    for number in range(len(runs)):
        dearer = runs[number].cost > before[number] + HASTE / 2
        chosen[number] = dearer or (number + time) % turns == 0
    return chosen
