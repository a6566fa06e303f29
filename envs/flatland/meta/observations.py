"""The `schedule` observation: a train's timetable, and how much it has to share."""

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.flatland.level import open_level
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.routes import next_place

DISTANCE, SPEED, RUNNING_TIME, DEPARTURE, DEADLINE, SLACK = range(6)
SAME_START, SAME_START_HEADING, OPPOSING, OPPOSING_IN_TIME, SAME_WAY, LOAD, TRAFFIC = range(6, 13)
FEATURES = 13
_HALFWAY_CELLS = 50


@kernel
def observe_schedules(levels: Array, worlds: Array, agents: Array, out: Array) -> None:
    """Times are shares of the episode, and counts are shares of the trains."""
    for row in range(len(worlds)):
        level, number, view = open_level(levels[worlds[row]]), agents[row], out[row]
        places, moves, distances = level.places, level.moves, level.distances
        services, horizon = level.services, level.terms.horizon
        for feature in range(FEATURES):
            view[feature] = 0
        if number >= len(services):
            continue
        own, share = services[number], 1 / len(services)
        # A bit for each heading by which this train enters a resource, and for each that meets it.
        along = np.zeros(2 * level.terms.cells, np.int64)
        against = np.zeros(2 * level.terms.cells, np.int64)
        place = own.start
        while 0 < distances[own.goal, place] < UNREACHABLE:
            beyond = next_place(moves, distances, own.goal, place)
            along[places[place].resource] |= 1 << places[place].heading
            against[places[place].resource] |= 1 << (places[beyond].heading + 2) % 4
            place = beyond
        cells = distances[own.goal, own.start]
        steps = cells * level.terms.unit / own.max_speed
        view[DISTANCE] = cells / (cells + _HALFWAY_CELLS)
        view[SPEED] = own.max_speed / level.terms.unit
        view[RUNNING_TIME], view[DEPARTURE] = steps / horizon, own.earliest_departure / horizon
        view[DEADLINE] = own.latest_arrival / horizon
        view[SLACK] = (own.latest_arrival - own.earliest_departure - steps) / horizon
        for index in range(len(services)):
            other, opposes, follows = services[index], 0, 0
            place = other.start
            if distances[other.goal, place] == UNREACHABLE:
                continue
            lasts = distances[other.goal, place] * level.terms.unit / other.max_speed
            view[LOAD] += share * lasts / horizon
            if index == number:
                continue
            view[SAME_START] += share * (places[place].cell == places[own.start].cell)
            view[SAME_START_HEADING] += share * (place == own.start)
            while distances[other.goal, place] > 0:
                opposes |= against[places[place].resource] >> places[place].heading & 1
                follows |= along[places[place].resource] >> places[place].heading & 1
                place = next_place(moves, distances, other.goal, place)
            overlaps = -lasts <= other.earliest_departure - own.earliest_departure <= steps
            view[OPPOSING] += share * opposes
            view[OPPOSING_IN_TIME] += share * opposes * overlaps
            view[SAME_WAY] += share * follows
            view[TRAFFIC] += share * overlaps
        for feature in range(FEATURES):
            view[feature] = max(min(view[feature], 1), -1)
