"""Reading the distance tables: best moves, choices, arrival times and deadlocks."""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, LEFT, NOWHERE, RIGHT, STOP, UNREACHABLE
from covey.envs.flatland.rules import INTENT, intend, is_straight, new_speed
from covey.envs.flatland.state import (
    MALFUNCTION_OFF_MAP,
    MOVING,
    NOBODY,
    READY_TO_DEPART,
    WAITING,
    off_map,
    on_map,
)

# The choices under `actions="routes"`.
BEST_ROUTE, SECOND_ROUTE, HALT = range(3)
ROUTE_CHOICES = 3
NO_ACTION = -1
NO_ARRIVAL = -1


@helper
def ranked_moves(moves: Array, distances: Array, goal: int, place: int) -> tuple[int, int]:
    """The action for the shortest route, and the one for the next shortest or NO_ACTION.

    Ties go to the left, as in flatland-rl. FORWARD stands for any action that leads the same way.
    """
    best, second, least, next_least = FORWARD, NO_ACTION, UNREACHABLE + 1, UNREACHABLE
    for action in range(LEFT, RIGHT + 1):
        beyond = moves[place, action]
        if beyond == NOWHERE or (action != FORWARD and beyond == moves[place, FORWARD]):
            continue
        distance = distances[goal, beyond]
        if distance < least:
            if least < UNREACHABLE:
                second, next_least = best, least
            best, least = action, distance
        elif distance < next_least:
            second, next_least = action, distance
    return best, second


@helper
def next_place(moves: Array, distances: Array, goal: int, place: int) -> int:
    """One move along the shortest route. There must be one, and `place` not its end."""
    nearer = distances[goal, place] - 1
    for action in range(LEFT, RIGHT):
        beyond = moves[place, action]
        if beyond != NOWHERE and distances[goal, beyond] == nearer:
            return beyond
    return moves[place, RIGHT]


@helper
def action_into(moves: Array, place: int, beyond: int) -> int:
    """The move from `place` to its neighbour `beyond`: FORWARD if it will do, as it gains speed."""
    if moves[place, FORWARD] == beyond:
        return FORWARD
    return LEFT if moves[place, LEFT] == beyond else RIGHT


@helper
def halt(train: Any) -> int:
    return DO_NOTHING if off_map(train.state) else STOP  # STOP can put a train on the map


@helper
def route_action(moves: Array, distances: Array, goal: int, train: Any, choice: int) -> int:
    """The five-way action for a route choice. Without a second route, that choice is the best."""
    if choice == HALT:
        return halt(train)
    best, second = ranked_moves(moves, distances, goal, train.place)
    return second if choice == SECOND_ROUTE and second != NO_ACTION else best


@subroutine
def wanted_places(level: Tables, trains: Array, time: int, actions: Array) -> Array:
    """The place (N,) that each train would enter in step `time`, or NOWHERE."""
    places, services = level.places, level.services
    wanted, intent = np.empty(len(services), np.int32), np.empty(1, INTENT)
    for number in range(len(services)):
        train, action = trains[number], actions[number]
        beyond = level.moves[train.place, action]
        straight = beyond != NOWHERE and is_straight(places[train.place], places[beyond])
        intend(level.terms, services[number], train, time, action, beyond, straight, intent[0])
        wanted[number] = intent[0].place
    return wanted


@helper
def may_leave_cell(terms: Any, service: Any, train: Any) -> bool:
    return on_map(train.state) and train.progress + service.max_speed >= terms.unit


@helper
def faces_junction(level: Tables, place: int) -> bool:
    """Whether other track joins or crosses in the cell straight ahead."""
    beyond = level.moves[place, FORWARD]
    return beyond != NOWHERE and level.places[beyond].ways > 2


@helper
def has_choice(level: Tables, service: Any, train: Any, time: int) -> bool:
    """Whether it may depart, or leave a switch, the cell before a junction, or one of its stops."""
    if train.broken:
        return False
    if train.state == MALFUNCTION_OFF_MAP:
        return time + 1 >= service.earliest_departure
    if not may_leave_cell(level.terms, service, train):
        return train.state == READY_TO_DEPART
    for row in range(service.first_stop, service.end_stop):
        if level.stops[row].place == train.place:
            return True
    return level.places[train.place].exits > 1 or faces_junction(level, train.place)


@helper
def first_departure(service: Any, train: Any, time: int) -> int:
    """The first step in which a train that is off the map can enter it."""
    step = time + train.broken + 1
    if train.state == WAITING or step < service.earliest_departure:
        return max(step, service.earliest_departure) + 1
    return step


@helper
def predicted_arrival(level: Tables, service: Any, train: Any, time: int) -> int:
    """The step in which an undisturbed train on its shortest route arrives, or NO_ARRIVAL."""
    terms, goal = level.terms, service.goal
    state, place, speed, progress = train.state, train.place, train.speed, train.progress
    if level.distances[goal, place] == UNREACHABLE or not (off_map(state) or on_map(state)):
        return NO_ARRIVAL
    if off_map(state):
        state, time = MOVING, first_departure(service, train, time)
    else:
        time += train.broken
    while speed < service.max_speed and level.distances[goal, place] > 0 and time < terms.horizon:
        action = ranked_moves(level.moves, level.distances, goal, place)[0]
        beyond = level.moves[place, action]
        straight = is_straight(level.places[place], level.places[beyond])
        speed = new_speed(terms, service, state, speed, action, straight)
        state, time, progress = MOVING, time + 1, progress + speed
        if progress >= terms.unit:
            place, progress = beyond, progress - terms.unit
    left = max(level.distances[goal, place] * terms.unit - progress, 0)
    return time - (-left // service.max_speed)


@subroutine
def occupants(level: Tables, trains: Array) -> Array:
    """The train in each resource, or NOBODY."""
    holder = np.full(2 * level.terms.cells, NOBODY, np.int16)
    for number in range(len(level.services)):
        if on_map(trains[number].state):
            holder[level.places[trains[number].place].resource] = number
    return holder


@subroutine
def deadlocked(level: Tables, trains: Array) -> Array:
    """Which trains (N,) can never leave their cell: each way on is held by another such train."""
    count, holder = len(level.services), occupants(level, trains)
    blockers, stuck = np.full((count, 3), NOBODY, np.int64), np.zeros(count, np.bool_)
    for number in range(count):
        stuck[number] = on_map(trains[number].state)
        for way in range(3):
            beyond = level.moves[trains[number].place, LEFT + way]
            if beyond != NOWHERE:
                blockers[number, way] = holder[level.places[beyond].resource]
                stuck[number] &= blockers[number, way] != NOBODY
    _release_followers(blockers, stuck)
    ring = _behind_a_ring(blockers, stuck)
    for number in range(count):
        stuck[number] &= not ring[number]
    _release_followers(blockers, stuck)
    return stuck


@helper
def _release_followers(blockers: Array, stuck: Array) -> None:
    changed = True
    while changed:
        changed = False
        for number in range(len(stuck)):
            for blocker in blockers[number]:
                if stuck[number] and blocker != NOBODY and not stuck[blocker]:
                    stuck[number], changed = False, True


@subroutine
def _behind_a_ring(blockers: Array, stuck: Array) -> Array:
    """Trains that follow one another round a full ring can all move at once."""
    following, changed = stuck.copy(), True
    while changed:
        changed = False
        for number in range(len(stuck)):
            follows = False
            for other in blockers[number]:
                if other != NOBODY and following[other]:
                    ways = blockers[other]
                    follows |= ways[0] != number and ways[1] != number and ways[2] != number
            if following[number] and not follows:
                following[number], changed = False, True
    return following
