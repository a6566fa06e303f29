"""The rules over W worlds: who is asked, what their choices mean, and what is reported.

`levels` (W,) is always `addresses(state.levels)`.
"""

import numpy as np

from covey.core import game
from covey.core.jit import Array, helper, kernel
from covey.envs.flatland import routes, rules
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.rail import DO_NOTHING
from covey.envs.flatland.rewards import arrival_reward, route_gained
from covey.envs.flatland.state import DONE, READY_TO_DEPART, on_map

ABSENT, ACTING, UNASKED, TERMINATED = game.ABSENT, game.ACTING, game.WAITING, game.TERMINATED

# Flags that say how a game is played.
BY_ROUTES, CHOICES_ONLY, ARRIVAL, DENSE = 1, 2, 4, 8


@kernel
def reset(levels: Array, rows: Array, trains: Array, visits: Array, status: Array) -> None:
    """`levels` has one entry for each of `rows`.

    Every train is asked in the first step, so that each has an action to credit its reward to.
    """
    for number, world in enumerate(rows):
        level = open_level(levels[number])
        rules.start(level, trains[world], visits[world])
        for train in range(status.shape[1]):
            status[world, train] = ACTING if train < len(level.services) else ABSENT


@helper
def five_way(
    level: Tables, mode: int, trains: Array, status: Array, chosen: Array, actions: Array
) -> None:
    """Turn one world's `chosen` (A,) into flatland-rl's `actions` (A,).

    A train that is not asked keeps going if it is on the map, and stays off it otherwise.
    """
    moves, distances = level.moves, level.distances
    for number in range(len(level.services)):
        train, goal = trains[number], level.services[number].goal
        if status[number] == ACTING and not mode & BY_ROUTES:
            actions[number] = chosen[number]
        elif status[number] == ACTING or on_map(train.state):
            choice = chosen[number] if status[number] == ACTING else routes.BEST_ROUTE
            actions[number] = routes.route_action(moves, distances, goal, train, choice)
        else:
            actions[number] = DO_NOTHING


@helper
def running(status: Array) -> bool:
    for number in range(len(status)):
        if status[number] == ACTING or status[number] == UNASKED:
            return True
    return False


@kernel
def step(
    levels: Array,
    mode: int,
    time: Array,
    trains: Array,
    visits: Array,
    status: Array,
    log: Array,
    chosen: Array,
    overrides: Array,
    rewards: Array,
) -> None:
    """`chosen` is (W, A, 1) and `rewards` (W, A).

    `overrides` (W, A), which may have no rows, are a guard's five-way actions, or NO_ACTION.
    """
    actions, came_from = np.empty(trains.shape[1], np.int64), np.empty(trains.shape[1], np.int64)
    for world in range(len(levels)):
        if not running(status[world]):
            continue
        level, own = open_level(levels[world]), trains[world]
        five_way(level, mode, own, status[world], chosen[world, :, 0], actions)
        for number in range(len(level.services)):
            came_from[number] = own[number].place
            if len(overrides) and overrides[world, number] != routes.NO_ACTION:
                actions[number] = overrides[world, number]
            if log.shape[1]:
                log[world, time[world], number] = actions[number]
        time[world] += 1
        over = rules.advance(level, own, visits[world], time[world], actions, rewards[world])
        for number in range(len(level.services)):
            train, service = own[number], level.services[number]
            if status[world, number] == TERMINATED:
                continue
            if mode & ARRIVAL:
                rewards[world, number] = arrival_reward(level.terms, train, rewards[world, number])
            if mode & DENSE:
                rewards[world, number] += route_gained(level, service, train, came_from[number])
            if over or train.state == DONE:
                status[world, number] = TERMINATED
            elif mode & CHOICES_ONLY and not routes.has_choice(level, service, train, time[world]):
                status[world, number] = UNASKED
            else:
                status[world, number] = ACTING


@kernel
def ask_again(levels: Array, mode: int, time: Array, trains: Array, status: Array) -> None:
    """Set the `status` of running trains as a game in this `mode` would have."""
    for world in range(len(levels)):
        level, everyone = open_level(levels[world]), time[world] == 0 or not mode & CHOICES_ONLY
        for number in range(len(level.services)):
            if status[world, number] != TERMINATED:
                train, service = trains[world, number], level.services[number]
                asked = everyone or routes.has_choice(level, service, train, time[world])
                status[world, number] = ACTING if asked else UNASKED


@kernel
def translate(levels: Array, mode: int, trains: Array, status: Array, chosen: Array) -> Array:
    """`five_way` for `chosen` (W, A)."""
    actions = np.zeros(trains.shape, np.int64)
    for world in range(len(levels)):
        level = open_level(levels[world])
        five_way(level, mode, trains[world], status[world], chosen[world], actions[world])
    return actions


@kernel
def describe(levels: Array, time: Array, trains: Array) -> tuple[Array, Array, Array]:
    """flatland-rl's `action_required`, the speed, and the predicted arrival: each (W, A)."""
    required, speed = np.zeros(trains.shape, np.bool_), np.zeros(trains.shape)
    arrival = np.full(trains.shape, routes.NO_ARRIVAL, np.int64)
    for world in range(len(levels)):
        level = open_level(levels[world])
        for number in range(len(level.services)):
            train, service = trains[world, number], level.services[number]
            leaving = routes.may_leave_cell(level.terms, service, train)
            required[world, number] = leaving or train.state == READY_TO_DEPART
            speed[world, number] = train.speed / level.terms.unit
            arrival[world, number] = routes.predicted_arrival(level, service, train, time[world])
    return required, speed, arrival


@kernel
def find_deadlocks(levels: Array, trains: Array) -> Array:
    """(W, A): whether each train is deadlocked."""
    stuck = np.zeros(trains.shape, np.bool_)
    for world in range(len(levels)):
        for number, flag in enumerate(routes.deadlocked(open_level(levels[world]), trains[world])):
            stuck[world, number] = flag
    return stuck
