"""The `booked` guard: each train on the map holds a booking, in time, of every cell to its target.

A booking is made around all others, and each cell sees its trains in the booked order. That order
has no cycle, so no delay causes a deadlock. A train gives up its booking only for one that
arrives sooner, or that leads where its policy wants to go, so none is sent round for ever.
"""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.flatland import batch, routes
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner import execute
from covey.envs.flatland.planner.bookings import Bookings, link_visits
from covey.envs.flatland.planner.costs import HASTE
from covey.envs.flatland.planner.plan import (
    NO_STOP,
    NOT_DEPARTED,
    Plan,
    first_runs,
    open_plan,
)
from covey.envs.flatland.planner.repair import repair
from covey.envs.flatland.planner.routing import best_route, plan_unrouted, replan, take_over
from covey.envs.flatland.planner.search import LIGHT_TOLL, TOLL, Scratch
from covey.envs.flatland.planner.workspace import open_workspace
from covey.envs.flatland.rail import NOWHERE, STOP
from covey.envs.flatland.robust.priorities import insert_by_priority, prioritize
from covey.envs.flatland.robust.state import (
    ALLOWED,
    CAPPED,
    CONFLICT,
    DECLINED,
    NO_ROUTE,
    QUEUE,
    REROUTED,
    STALLED,
    TIMETABLE,
    UNSERVED,
    WANTED,
)
from covey.envs.flatland.rules import is_move
from covey.envs.flatland.state import DONE, MOVING, off_map, on_map


@kernel
def book_worlds(
    levels: Array,
    itineraries: Array,
    mode: int,
    time: Array,
    trains: Array,
    status: Array,
    kept: tuple[Array, ...],
    work: tuple[Array, ...],
    settings: tuple[int, int],
    chosen: Array,
) -> Array:
    """Safe five-way actions (W, A, 1) for `chosen` (W, A, 1), which are in the form of `mode`.

    `kept` is a GuardState's priorities, reasons, taken and tally, and then its Booked.
    """
    priorizer, max_active = settings
    priorities, reasons, taken, tally, begun, requests, runs, visits = kept
    safe = np.zeros(chosen.shape, np.int64)
    for world in range(len(levels)):
        if not batch.running(status[world]):
            continue
        level, own, now = open_level(levels[world]), trains[world], time[world]
        plan, asks = open_plan(itineraries[world], own, runs[world], visits[world]), requests[world]
        actions, count = safe[world].reshape(-1), len(plan.runs)
        batch.five_way(level, mode, own, status[world], chosen[world, :, 0], actions)
        wanted = routes.wanted_places(level, own, now + 1, actions)
        standing = execute.ASTRAY
        if begun[world]:
            standing = execute.follow(levels[world], plan, own, now)
        else:  # an arrival is worth so much that no train which can arrive is cancelled
            begin(first_runs(itineraries[world]), 2.0 * level.terms.horizon, plan, asks)
        if standing == execute.ASTRAY:
            execute.forget(plan, own)
        room = max_active
        for number in range(count):
            room -= on_map(own[number].state)
        repairs = standing != execute.ON_PLAN
        changes, gaps = note_requests(level, plan, own, now, wanted, room > 0, repairs, asks)
        if repairs or changes or gaps:
            prioritize(level, own, now, priorizer, priorities[world])
            bookings, scratch = open_workspace(level.terms.cells, len(level.places), work)
            revised = repair(levels[world], plan, bookings, scratch, now)
            order = booking_order(plan, own, priorities[world])
            if standing == execute.ASTRAY:
                take_over(level, plan, bookings, scratch, order)
            for number in range(0 if repairs or gaps else count):
                revised[number] = False
            revise(level, plan, bookings, scratch, wanted, order, revised, asks)
            link_visits(plan.visits, bookings)
        begun[world] = True
        enforce(level, plan, own, now, wanted, room, actions, reasons[world])
        execute.clear(level, plan, own, now, actions)
        for number in range(count):
            held = wanted[number] != NOWHERE and not plan.runs[number].cleared
            if held and np.int64(reasons[world, number]) in (ALLOWED, REROUTED):
                reasons[world, number] = CONFLICT if on_map(own[number].state) else QUEUE
                actions[number] = routes.halt(own[number])
            taken[world, number] = actions[number]
            overridden = reasons[world, number] != ALLOWED
            tally[world, 0] += wanted[number] != NOWHERE or overridden
            tally[world, 1] += overridden
    return safe


@helper
def begin(runs: Array, bonus: float, plan: Plan, requests: Array) -> None:
    for number in range(len(runs)):
        plan.runs[number], requests[number] = runs[number], WANTED
        plan.runs[number].bonus = bonus


@helper
def detour(level: Tables, plan: Plan, train: Any, number: int, wanted: int) -> int:
    """`wanted`, if it is neither the train's booked move nor its shortest. Otherwise NOWHERE."""
    run, goal = plan.runs[number], level.services[number].goal
    if wanted == NOWHERE or not on_map(train.state) or run.cursor + 1 >= run.length:
        return NOWHERE
    best = routes.ranked_moves(level.moves, level.distances, goal, train.place)[0]
    booked, shortest = plan.visits[number, run.cursor + 1].place, level.moves[train.place, best]
    return wanted if booked != wanted != shortest else NOWHERE


@helper
def note_requests(
    level: Tables,
    plan: Plan,
    trains: Array,
    time: int,
    wanted: Array,
    has_room: bool,
    repairs: bool,
    requests: Array,
) -> tuple[bool, bool]:
    """Drop unused bookings. Say whether a train needs one, and whether one let its own pass."""
    changes = gaps = False
    for number in range(len(plan.runs)):
        run, train, goes = plan.runs[number], trains[number], wanted[number] != NOWHERE
        if on_map(train.state):
            changes |= not run.arrives
            changes |= detour(level, plan, train, number, wanted[number]) != NOWHERE
        elif train.state != DONE and run.arrives:
            ready = routes.first_departure(level.services[number], train, time)
            slot = plan.visits[number, 0].enters
            if ready <= time + 1 >= slot and not (goes and has_room):
                execute.drop(plan, number)
                requests[number], gaps = DECLINED, True
            elif repairs and ready > max(slot, time + 1):
                execute.drop(plan, number)
        elif train.state != DONE:
            asks = goes and has_room and requests[number] == DECLINED
            if asks:
                requests[number], changes = WANTED, True
    return changes, gaps


@subroutine
def booking_order(plan: Plan, trains: Array, priorities: Array) -> Array:
    """The trains on the map and then the undeparted, each by priority."""
    order, size = np.empty(len(plan.runs), np.int64), 0
    for departed in (True, False):
        first = size
        for number in range(len(plan.runs)):
            state = trains[number].state
            if state != DONE and on_map(state) == departed:
                insert_by_priority(order, first, size, number, priorities)
                size += 1
    return order[:size]


@subroutine
def revise(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    wanted: Array,
    order: Array,
    chosen: Array,
    requests: Array,
) -> None:
    """Book those that lack a booking or want a detour, and those `chosen` (N,) that can gain."""
    no_rng = np.empty(0, np.uint64)
    freed = False  # a train that stood on the map with no route, and so held its cell for ever
    for rank, number in enumerate(order):
        run, via = (
            plan.runs[number],
            detour(level, plan, plan.trains[number], number, wanted[number]),
        )
        if not run.arrives:
            departed, request = run.cursor != NOT_DEPARTED, requests[number]
            if departed or request == WANTED or (request == UNSERVED and (freed or chosen[number])):
                plan_unrouted(level, plan, bookings, scratch, number, TOLL)
                freed |= departed and run.arrives != 0
                requests[number] = WANTED if run.arrives else UNSERVED
        elif via != NOWHERE or (chosen[number] and run.cost > run.least_cost + HASTE / 2):
            spare, group = np.inf if via != NOWHERE else -HASTE / 2, order[rank : rank + 1]
            wish = best_route(LIGHT_TOLL, via)
            replan(level, plan, bookings, scratch, group, spare, wish, no_rng)


@subroutine
def enforce(
    level: Tables,
    plan: Plan,
    trains: Array,
    time: int,
    wanted: Array,
    room: int,
    actions: Array,
    reasons: Array,
) -> None:
    """Replace the `actions` that would leave a booked route, or depart without a booking."""
    booked = np.empty(len(plan.runs), np.int64)
    execute.drive(level, plan, trains, time, booked)
    reasons.fill(ALLOWED)
    for number in range(len(plan.runs)):
        run, train, reason = plan.runs[number], trains[number], ALLOWED
        if off_map(train.state):
            if wanted[number] != NOWHERE:
                reason = CAPPED if room <= 0 else ALLOWED if is_move(booked[number]) else QUEUE
                room -= reason == ALLOWED
        elif train.state == DONE or actions[number] == STOP:
            continue
        elif not run.arrives:
            reason = NO_ROUTE
        elif booked[number] == STOP:
            reason = TIMETABLE if plan.visits[number, run.cursor].stop != NO_STOP else CONFLICT
            reason = STALLED if train.state == MOVING and not train.speed else reason
        elif wanted[number] != NOWHERE:
            keeps_to_it = wanted[number] == plan.visits[number, run.cursor + 1].place
            reason = ALLOWED if keeps_to_it else REROUTED
        elif plan.motions[number].gradual and actions[number] != booked[number]:
            # The exit that it makes for decides whether it gains speed on the way there.
            goal = level.services[number].goal
            best = routes.ranked_moves(level.moves, level.distances, goal, train.place)[0]
            reason = REROUTED if actions[number] == best else ALLOWED
        if reason != ALLOWED:
            reasons[number] = reason
            actions[number] = booked[number] if reason == REROUTED else routes.halt(train)
