"""What the `traffic` observation adds to `path`: who else needs the track that a choice is about.

Two branches soon meet again, so each is described only as far as that. With one branch, its whole
route is. Other trains are expected on their shortest routes.
"""

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.observations.paths import PATH_FEATURES
from covey.envs.flatland.rail import NOWHERE, UNREACHABLE
from covey.envs.flatland.routes import (
    NO_ACTION,
    NO_ARRIVAL,
    next_place,
    occupants,
    predicted_arrival,
    ranked_moves,
)
from covey.envs.flatland.state import NOBODY, on_map

MARGIN, DETOUR, FIRST_STRETCH = range(PATH_FEATURES, PATH_FEATURES + 3)
OPPOSING, OPPOSING_LATER, FOLLOWING, FOLLOWING_LATER, CELLS, SLOWER = range(6)
STRETCH_FEATURES = 6
SECOND_STRETCH = FIRST_STRETCH + STRETCH_FEATURES
TRAFFIC_FEATURES = SECOND_STRETCH + STRETCH_FEATURES
# The values that are squashed to 0.5.
_HALFWAY_TRAINS, _HALFWAY_DETOUR, _HALFWAY_CELLS, _HALFWAY_STEPS = 3, 5, 10, 50


@kernel
def observe_traffic(
    levels: Array, time: Array, trains: Array, worlds: Array, agents: Array, out: Array
) -> None:
    """Fill in the columns of `out` that follow the path's, which arrive as zeros."""
    row = 0
    while row < len(worlds):
        world = worlds[row]
        level, own = open_level(levels[world]), trains[world]
        holder, demand = occupants(level, own), np.zeros((2 * level.terms.cells, 4, 4), np.int16)
        count_demand(level, own, demand)
        while row < len(worlds) and worlds[row] == world:
            number, view, row = agents[row], out[row], row + 1
            if number >= len(level.services):
                continue
            arrival = predicted_arrival(level, level.services[number], own[number], time[world])
            if arrival != NO_ARRIVAL:
                margin = level.terms.horizon - arrival
                view[MARGIN] = margin / (abs(margin) + _HALFWAY_STEPS)
                describe_choice(level, own, holder, demand, number, view)


@helper
def count_demand(level: Tables, trains: Array, demand: Array) -> None:
    """By resource and heading, the routes that run against it and with it, now and LATER."""
    places, moves, distances = level.places, level.moves, level.distances
    for number in range(len(level.services)):
        goal, place = level.services[number].goal, trains[number].place
        later = not on_map(trains[number].state)
        while 0 < distances[goal, place] < UNREACHABLE:
            here, place = places[place], next_place(moves, distances, goal, place)
            demand[here.resource, (places[place].heading + 2) % 4, OPPOSING + later] += 1
            demand[places[place].resource, places[place].heading, FOLLOWING + later] += 1


@helper
def describe_choice(
    level: Tables, trains: Array, holder: Array, demand: Array, number: int, view: Array
) -> None:
    moves, distances, train = level.moves, level.distances, trains[number]
    goal = level.services[number].goal
    if distances[goal, train.place] == 0:
        return
    best, second = ranked_moves(moves, distances, goal, train.place)
    one, other = moves[train.place, best], NOWHERE
    if second != NO_ACTION:
        other = moves[train.place, second]
        extra = distances[goal, other] - distances[goal, one]
        view[DETOUR] = extra / (extra + _HALFWAY_DETOUR)
    # Stepping along the branch with further to go finds the place at which the two meet.
    while one != other:
        if other == NOWHERE or (one != NOWHERE and distances[goal, one] >= distances[goal, other]):
            one = add_place(level, trains, holder, demand, number, one, view, FIRST_STRETCH)
        else:
            other = add_place(level, trains, holder, demand, number, other, view, SECOND_STRETCH)
    for cells in (FIRST_STRETCH + CELLS, SECOND_STRETCH + CELLS):
        view[cells] /= view[cells] + _HALFWAY_CELLS


@helper
def add_place(
    level: Tables,
    trains: Array,
    holder: Array,
    demand: Array,
    number: int,
    here: int,
    view: Array,
    stretch: int,
) -> int:
    """Count a place into a stretch's columns. Return the next, or NOWHERE after the target."""
    place, service = level.places[here], level.services[number]
    own_kind = FOLLOWING if on_map(trains[number].state) else FOLLOWING_LATER
    for kind in range(CELLS):
        itself = stretch == FIRST_STRETCH and kind == own_kind
        count = demand[place.resource, place.heading, kind] - itself
        view[stretch + kind] = max(view[stretch + kind], count / (count + _HALFWAY_TRAINS))
    view[stretch + CELLS] += 1
    ahead = holder[place.resource]
    if ahead != NOBODY and ahead != number:
        slower = 1 - trains[ahead].speed / service.max_speed
        view[stretch + SLOWER] = max(view[stretch + SLOWER], slower)
    if level.distances[service.goal, here] == 0:
        return NOWHERE
    return next_place(level.moves, level.distances, service.goal, here)
