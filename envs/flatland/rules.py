"""One step of one world, as flatland-rl 4.3.0 takes it."""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import FORWARD, LEFT, NOWHERE, RIGHT, STOP
from covey.envs.flatland.rewards import final_reward, note_visits
from covey.envs.flatland.state import (
    DONE,
    MALFUNCTION,
    MALFUNCTION_OFF_MAP,
    MOVING,
    NOBODY,
    READY_TO_DEPART,
    STOPPED,
    WAITING,
    on_map,
)

#: What a train would do in this step, were it alone.
INTENT = np.dtype(
    [
        ("speed", "i8"),
        ("place", "i4"),  # that it would enter, or NOWHERE if it stays
        ("possible", "i2"),  # whether the track allows its action
        ("granted", "i2"),  # whether it may enter `place`
    ]
)


@helper
def start(level: Tables, trains: Array, visits: Array) -> None:
    for number in range(len(trains)):
        train = trains[number]
        train.state = WAITING
        train.place = train.broken = train.malfunctions = train.speed = train.progress = 0
        train.score = 0.0
        if number < len(level.services):
            train.place, train.speed = level.services[number].start, level.services[number].speed
    for row in range(len(visits)):
        visits[row].stopped = visits[row].since = 0
        visits[row].best = -np.inf


@subroutine
def advance(
    level: Tables, trains: Array, visits: Array, time: int, actions: Array, rewards: Array
) -> bool:
    """Take step number `time`, counted from 1, and say whether it ends the episode.

    `actions` (A,) are five-way. `rewards` (A,) is overwritten for the level's trains.
    """
    places, moves, services, terms = level.places, level.moves, level.services, level.terms
    count, running = len(services), False
    break_down(level.breakdowns, trains, time)
    intents = np.empty(count, INTENT)
    for number in range(count):
        train, action = trains[number], actions[number]
        beyond = moves[train.place, action]
        straight = beyond != NOWHERE and is_straight(places[train.place], places[beyond])
        intend(terms, services[number], train, time, action, beyond, straight, intents[number])
    check_motion(places, terms.cells, trains, intents)
    for number in range(count):
        train, service, reward = trains[number], services[number], 0.0
        if train.state != DONE:
            reward = move(terms, service, train, time, actions[number], intents[number])
            if train.state == MOVING and level.distances[service.goal, train.place] == 0:
                train.state = DONE
            if service.end_stop > service.first_stop:
                note_visits(level, service, train, visits, time)
            if train.state == DONE or time >= terms.horizon:
                reward += final_reward(level, service, train, visits, time)
            running |= train.state != DONE
        train.broken = max(train.broken - 1, 0)
        train.score += reward
        rewards[number] = reward
    return time >= terms.horizon or not running


@helper
def break_down(breakdowns: Array, trains: Array, time: int) -> None:
    """A malfunction strikes a train in any state, unless it is broken already."""
    first, end = 0, len(breakdowns)
    while first < end:
        middle = (first + end) // 2
        first, end = (middle + 1, end) if breakdowns[middle].time < time else (first, middle)
    while first < len(breakdowns) and breakdowns[first].time == time:
        train = trains[breakdowns[first].train]
        if train.broken == 0:
            train.broken = breakdowns[first].steps
            train.malfunctions += train.state != DONE
        first += 1


@helper
def is_move(action: int) -> bool:
    return LEFT <= action <= RIGHT


@helper
def is_straight(place: Any, beyond: Any) -> bool:
    """Turning round at a dead end counts as straight."""
    return (place.heading + beyond.heading) % 2 == 0


@helper
def new_speed(terms: Any, service: Any, state: int, speed: int, action: int, straight: bool) -> int:
    """Any move starts a standing train, but a running one gains speed only straight ahead."""
    standing = state in (STOPPED, MALFUNCTION)
    if (standing and is_move(action)) or (action == FORWARD and straight):
        return min(speed + terms.acceleration, service.max_speed)
    return max(speed + terms.braking, 0) if action == STOP else speed


@helper
def intend(
    terms: Any,
    service: Any,
    train: Any,
    time: int,
    action: int,
    beyond: int,
    straight: bool,
    intent: Any,
) -> None:
    """`beyond` is where `action` leads. An impossible action stops the train dead."""
    intent.possible, intent.granted = beyond != NOWHERE, False
    intent.place, intent.speed = NOWHERE, 0
    if not intent.possible:
        return
    intent.speed = new_speed(terms, service, train.state, train.speed, action, straight)
    if train.state == READY_TO_DEPART:
        # It claims its start even in the step in which it breaks down, and keeps others out.
        if is_move(action):
            intent.place = train.place
    elif train.broken:
        return
    elif train.state == MALFUNCTION_OFF_MAP:
        if time >= service.earliest_departure and (is_move(action) or action == STOP):
            intent.place = train.place
    elif on_map(train.state) and train.progress + intent.speed >= terms.unit:
        intent.place = beyond


@subroutine
def check_motion(places: Array, cells: int, trains: Array, intents: Array) -> None:
    """Grant the moves after which no two trains share a resource.

    The lowest number wins a contested resource, two trains cannot swap, and a train may follow
    one that leaves, also round a ring.
    """
    claimant = np.full(2 * cells, NOBODY, np.int16)
    for number in range(len(intents)):
        intent = intents[number]
        if intent.place != NOWHERE and claimant[places[intent.place].resource] == NOBODY:
            claimant[places[intent.place].resource] = number
            intent.granted = True
    for number in range(len(intents)):
        if not on_map(trains[number].state):
            continue
        intent, follower = intents[number], claimant[places[trains[number].place].resource]
        if follower == NOBODY:
            continue
        if intent.granted and on_map(trains[follower].state):
            wanted = places[intent.place].resource
            intent.granted = wanted != places[trains[follower].place].resource
        if intent.granted:
            continue
        while follower != NOBODY and intents[follower].granted:
            intents[follower].granted = False
            if not on_map(trains[follower].state):
                break
            follower = claimant[places[trains[follower].place].resource]


@helper
def next_state(state: int, broken: bool, due: bool, action: int, free: bool, halts: bool) -> int:
    """`due`: its departure time has come. `free`: nothing hinders it. `halts`: it brakes to 0."""
    goes = is_move(action) and free
    if broken:
        return MALFUNCTION if on_map(state) else MALFUNCTION_OFF_MAP
    if state == MOVING:
        return STOPPED if halts or not free else MOVING
    if on_map(state):
        return MOVING if goes else STOPPED
    if state == READY_TO_DEPART:
        return MOVING if goes else READY_TO_DEPART
    if not due:
        return WAITING
    if state == MALFUNCTION_OFF_MAP and free:
        return MOVING if goes else STOPPED
    return READY_TO_DEPART


@helper
def move(terms: Any, service: Any, train: Any, time: int, action: int, intent: Any) -> float:
    """Change a train's state, place and speed. Return the penalty for a forced stop."""
    was, speed = train.state, train.speed
    within_cell = on_map(was) and intent.place == NOWHERE
    free = intent.possible != 0 and (within_cell or intent.granted != 0)
    halts = action == STOP and intent.speed == 0
    due = time >= service.earliest_departure
    train.state = next_state(was, train.broken > 0, due, action, free, halts)
    if train.state == MOVING:
        if on_map(was):  # departing takes the whole step
            train.speed = intent.speed
            train.progress += intent.speed
            if not within_cell:
                train.place = intent.place
                train.progress -= terms.unit
    elif on_map(train.state):
        train.speed = 0
    if was == MOVING and train.state == STOPPED and (not free or terms.stops_collide):
        return -terms.collision_factor * speed / terms.unit
    return 0.0
