"""The path and global observations, and the state for centralised critics."""

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.envs.flatland import routes
from covey.envs.flatland.forecast import Forecast, in_conflict, predict
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.rail import NOWHERE, UNREACHABLE
from covey.envs.flatland.state import (
    DONE,
    MOVING,
    NOBODY,
    READY_TO_DEPART,
    off_map,
    on_map,
)

# The path observation: the train's own features, then the best branch's, then the second best's.
ON_MAP, READY, RUNNING, OWN_MALFUNCTION, SPEED, MAX_SPEED = range(6)
LEAVING_CELL, FACES_JUNCTION, SLACK, TIME_LEFT = range(6, 10)
OWN_FEATURES = 10
EXISTS, DISTANCE, CONFLICT, BLOCKER, BLOCKER_ONCOMING, BLOCKER_MALFUNCTION = range(6)
BRANCH_FEATURES = 6
PATH_FEATURES = OWN_FEATURES + 2 * BRANCH_FEATURES
_HALFWAY_STEPS, _HALFWAY_CELLS = 50, 10  # the values that are squashed to 0.5

# The global observation's channels, after the 16 bits of track.
OWN_HEADING, OTHER_HEADING, MALFUNCTIONS, SPEEDS, UNDEPARTED, OWN_TARGET, TARGETS = range(16, 23)
CHANNELS = 23

CRITIC_FEATURES = 8


@helper
def _squash(value: float, halfway: int) -> float:
    """Into (-1, 1), by a scale that is the same on every level."""
    return value / (abs(value) + halfway)


@kernel
def observe_paths(
    levels: Array, time: Array, trains: Array, worlds: Array, agents: Array, depth: int, out: Array
) -> None:
    out[:] = 0
    first = 0
    while first < len(worlds):
        world = worlds[first]
        level, own = open_level(levels[world]), trains[world]
        holder, forecast = routes.occupants(level, own), predict(level, own, depth + 1, True)
        while first < len(worlds) and worlds[first] == world:
            number, view, first = agents[first], out[first], first + 1
            if number >= len(level.services) or own[number].state == DONE:
                continue
            _describe_train(level, own, number, time[world], view)
            goal, place = level.services[number].goal, own[number].place
            ranked = routes.ranked_moves(level.moves, level.distances, goal, place)
            for rank, action in enumerate(ranked):
                if action != routes.NO_ACTION and level.moves[place, action] != NOWHERE:
                    branch = view[OWN_FEATURES + rank * BRANCH_FEATURES :]
                    beyond = level.moves[place, action]
                    _describe_branch(level, own, number, beyond, holder, forecast, branch)


@helper
def _describe_train(level: Tables, trains: Array, number: int, time: int, view: Array) -> None:
    train, service, terms = trains[number], level.services[number], level.terms
    view[ON_MAP], view[READY] = on_map(train.state), train.state == READY_TO_DEPART
    view[RUNNING] = train.state == MOVING
    view[OWN_MALFUNCTION] = _squash(train.broken, _HALFWAY_STEPS)
    view[SPEED], view[MAX_SPEED] = train.speed / terms.unit, service.max_speed / terms.unit
    view[LEAVING_CELL] = routes.may_leave_cell(terms, service, train)
    view[FACES_JUNCTION] = routes.faces_junction(level, train.place)
    arrival = routes.predicted_arrival(level, service, train, time)
    slack = _squash(service.latest_arrival - arrival, _HALFWAY_STEPS)
    view[SLACK] = -1.0 if arrival == routes.NO_ARRIVAL else slack
    view[TIME_LEFT] = 1 - time / terms.horizon


@helper
def _describe_branch(
    level: Tables,
    trains: Array,
    number: int,
    here: int,
    holder: Array,
    forecast: Forecast,
    view: Array,
) -> None:
    """The shortest route on from `here`. Nearness is 1 for the next cell, and 0 for nothing."""
    moves, distances, service = level.moves, level.distances, level.services[number]
    length, pace = distances[service.goal, here] + 1, level.terms.unit / service.max_speed
    if length > UNREACHABLE:
        return
    view[EXISTS], view[DISTANCE] = 1, _squash(length, _HALFWAY_STEPS)
    for distance in range(1, length + 1):
        place, nearness = level.places[here], 1 - _squash(distance - 1, _HALFWAY_CELLS)
        if not view[CONFLICT] and in_conflict(forecast, number, place, distance, pace):
            view[CONFLICT] = nearness
        other = holder[place.resource]
        if not view[BLOCKER] and other != NOBODY and other != number:
            view[BLOCKER] = nearness
            view[BLOCKER_MALFUNCTION] = _squash(trains[other].broken, _HALFWAY_STEPS)
            # It is oncoming if its own shortest route leads to the cell that this one comes from.
            there, goal = trains[other].place, level.services[other].goal
            beyond = moves[there, routes.ranked_moves(moves, distances, goal, there)[0]]
            back = (place.heading + 2) % 4
            view[BLOCKER_ONCOMING] = beyond != NOWHERE and level.places[beyond].heading == back
        if distance == length or (view[BLOCKER] and distance * pace >= len(forecast.cells)):
            return
        here = routes.next_place(moves, distances, service.goal, here)


@kernel
def observe_grids(levels: Array, trains: Array, worlds: Array, agents: Array, out: Array) -> None:
    """`GlobalObsForRailEnv`'s three arrays, stacked along the channels of `out` (n, H, W, 23)."""
    out[:] = 0
    out[:, :, :, OWN_HEADING:UNDEPARTED] = -1
    for row in range(len(worlds)):
        level, grid = open_level(levels[worlds[row]]), out[row]
        for place in level.places:
            for bit in range(16):
                grid[place.row, place.column, bit] = (place.track >> (15 - bit)) & 1
        targets = np.zeros(level.terms.cells, np.bool_)
        own_target = -1
        for number in range(len(level.services)):
            train = trains[worlds[row], number]
            place, target = level.places[train.place], level.goal_cells[level.services[number].goal]
            cell = grid[place.row, place.column]
            targets[target] |= train.state != DONE
            cell[UNDEPARTED] += off_map(train.state)
            if on_map(train.state):
                cell[MALFUNCTIONS], cell[SPEEDS] = train.broken, train.speed / level.terms.unit
            if number == agents[row]:
                cell[OWN_HEADING], own_target = place.heading, target
            elif on_map(train.state):
                cell[OTHER_HEADING] = place.heading
        for place in level.places:
            grid[place.row, place.column, OWN_TARGET] = place.cell == own_target
            grid[place.row, place.column, TARGETS] = targets[place.cell]


@kernel
def critic_view(levels: Array, time: Array, trains: Array, height: int, width: int) -> Array:
    """(W, 8 A + 1): each train's state, row, column, heading, speed, malfunction, distance and
    time to its deadline, and then the share of the episode that has passed."""
    out = np.zeros((len(levels), CRITIC_FEATURES * trains.shape[1] + 1), np.float32)
    for world in range(len(levels)):
        level = open_level(levels[world])
        for number in range(len(level.services)):
            train, service = trains[world, number], level.services[number]
            place = level.places[train.place]
            features = (
                train.state / DONE,
                place.row / height,
                place.column / width,
                place.heading / 3,
                train.speed / level.terms.unit,
                _squash(train.broken, _HALFWAY_STEPS),
                _squash(level.distances[service.goal, train.place], _HALFWAY_STEPS),
                _squash(service.latest_arrival - time[world], _HALFWAY_STEPS),
            )
            for feature, value in enumerate(features):
                out[world, CRITIC_FEATURES * number + feature] = value
        out[world, -1] = time[world] / level.terms.horizon
    return out
