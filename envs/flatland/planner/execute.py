"""Following a plan. Each cell sees its trains in the planned order, however late they are.

The planned times satisfy that order, so it has no cycle in which trains wait on one another, other
than a ring that moves as one. No delay can therefore cause a deadlock.
"""

from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.flatland import routes
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.planner.motion import cross, gains_speed
from covey.envs.flatland.planner.plan import FOREVER, NO_STOP, NOT_DEPARTED, Plan, not_before
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.state import DONE, MOVING, NOBODY, STOPPED, off_map, on_map

ON_PLAN, DELAYED, ASTRAY = range(3)


@kernel
def follow(address: int, plan: Plan, trains: Array, time: int) -> int:
    """Move the cursors to where the trains are, and say how the plan stands."""
    level, visits, standing = open_level(address), plan.visits, ON_PLAN
    for number in range(len(plan.runs)):
        run, train = plan.runs[number], trains[number]
        departed = not off_map(train.state)
        if run.cleared and departed and train.place == visits[number, run.cursor + 1].place:
            run.cursor, run.halted = run.cursor + 1, False
            if visits[number, run.cursor].stop != NO_STOP:
                run.leg = visits[number, run.cursor].stop + 1
        run.cleared = False
        run.halted |= train.state == STOPPED
        if train.state == DONE:
            if run.cursor + 1 < run.length:
                standing = ASTRAY
            run.cursor = run.length
        elif departed != (run.cursor != NOT_DEPARTED) or (
            departed
            and (run.cursor >= run.length or train.place != visits[number, run.cursor].place)
        ):
            standing = ASTRAY
        elif train.malfunctions != run.malfunctions and run.arrives:
            ready = routes.first_departure(level.services[number], train, time)
            if departed:  # one that had to wait in any case may still leave in time
                ready = time + train.broken + run.pace + 1 + FOREVER * plan.motions[number].gradual
            if ready > visits[number, min(run.cursor + 1, run.length - 1)].enters:
                standing = max(standing, DELAYED)
        run.malfunctions = train.malfunctions
    return standing


@kernel
def forget(plan: Plan, trains: Array) -> None:
    """Drop every route. Each train on the map then holds its cell until it is given a new one."""
    for number in range(len(plan.runs)):
        run, visit = plan.runs[number], plan.visits[number, 0]
        run.length = on_map(trains[number].state)
        run.cursor, run.arrives, run.cleared = run.length - 1, False, False
        run.malfunctions = trains[number].malfunctions
        visit.place, visit.stop, visit.ahead = trains[number].place, NO_STOP, NOBODY


@helper
def drop(plan: Plan, number: int) -> None:
    """Take an undeparted train out of each cell's order."""
    runs, visits = plan.runs, plan.visits
    for other in range(len(runs)):
        for index in range(runs[other].cursor + 1, 0 if other == number else runs[other].length):
            visit = visits[other, index]
            for _ in range(runs[number].length):  # it may pass a cell several times
                if visit.ahead != number:
                    break
                dropped = visits[number, visit.ahead_visit]
                visit.ahead, visit.ahead_visit = dropped.ahead, dropped.ahead_visit
    runs[number].length, runs[number].arrives = 0, False


@helper
def has_passed(runs: Array, number: int, index: int) -> bool:
    return number == NOBODY or runs[number].cursor > index


@kernel
def dispatch(address: int, plan: Plan, trains: Array, time: int, actions: Array) -> None:
    """Write the five-way `actions` (N,) of the step after `time`."""
    level = open_level(address)
    drive(level, plan, trains, time, actions)
    clear(level, plan, trains, time, actions)


@helper
def drive(level: Tables, plan: Plan, trains: Array, time: int, actions: Array) -> None:
    """The `actions` that take each train along its route, heedless of the others."""
    runs, visits = plan.runs, plan.visits
    for number in range(len(runs)):
        run, train = runs[number], trains[number]
        actions[number] = routes.halt(train)
        if run.cursor + 1 >= run.length:
            continue
        if run.cursor != NOT_DEPARTED:
            if visits[number, run.cursor].stop != NO_STOP and not run.halted:
                continue
            beyond = visits[number, run.cursor + 1].place
            motion, stands = plan.motions[number], train.state != MOVING
            gains = gains_speed(level.places, level.moves, motion, train.place, beyond)
            # A train that has departed at speed 0 can pull away round a curve only from a halt.
            waits = not (stands or train.speed or gains)
            # With nothing to lose by it, a train that is to wait puts off its halt.
            if motion.punctual and (stands or motion.gradual):
                steps = cross(motion, train.speed, train.progress, stands, gains)[0]
                waits |= time + steps < visits[number, run.cursor + 1].enters
            if not waits:
                actions[number] = routes.action_into(level.moves, train.place, beyond)
        elif time + 1 >= visits[number, 0].enters:
            goal, start = level.services[number].goal, train.place
            actions[number] = routes.ranked_moves(level.moves, level.distances, goal, start)[0]


@subroutine
def clear(level: Tables, plan: Plan, trains: Array, time: int, actions: Array) -> None:
    """Halt each train that would enter its next cell out of turn, or too early."""
    runs, visits = plan.runs, plan.visits
    wanted = routes.wanted_places(level, trains, time + 1, actions)
    for number in range(len(runs)):
        run = runs[number]
        run.cleared = wanted[number] != NOWHERE and run.cursor + 1 < run.length
        if run.cleared and run.cursor != NOT_DEPARTED:
            stop, due = visits[number, run.cursor].stop, visits[number, run.cursor + 1].enters
            due *= plan.motions[number].punctual
            run.cleared = time + 1 >= max(due, not_before(plan.legs, stop))
    keep_order(runs, visits)
    for number in range(len(runs)):
        if wanted[number] != NOWHERE and not runs[number].cleared:
            actions[number] = routes.halt(trains[number])


@helper
def keep_order(runs: Array, visits: Array) -> None:
    """Leave a train cleared only if the one ahead of it has left the cell, or is leaving it."""
    changed = True
    while changed:
        changed = False
        for number in range(len(runs)):
            if not runs[number].cleared:
                continue
            visit = visits[number, runs[number].cursor + 1]
            if not has_passed(runs, visit.ahead, visit.ahead_visit):
                ahead = runs[visit.ahead]
                if ahead.cursor < visit.ahead_visit or not ahead.cleared or ahead.headway:
                    runs[number].cleared, changed = False, True
