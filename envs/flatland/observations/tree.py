"""The tree observation, laid out as flatland-rl's `FlattenedTreeObsForRailEnv` lays it out.

Nodes are in depth-first order, with children to the left, ahead, to the right and behind. The
vector holds six distances for each node, then each node's distance to the target, and then five
figures on other trains for each node. A missing node is all -inf.
"""

import numpy as np

from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.flatland.forecast import Forecast, in_conflict, predict
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.rail import DIAMOND_CROSSING, NOWHERE, UNREACHABLE, only_exit
from covey.envs.flatland.state import NOBODY, off_map, on_map

# A node's features. The first six are distances from the train.
OWN_TARGET, OTHER_TARGET, OTHER_TRAIN, CONFLICT, UNUSABLE_SWITCH, BRANCH_END = range(6)
TO_TARGET = 6
SAME_WAY, OTHER_WAY, MALFUNCTION, SLOWEST, WAITING_TO_DEPART = range(7, 12)
FEATURES = 12
_FAR = 1000  # normalising ignores distances to the target from here up

_BRANCH = np.dtype([("node", "i8"), ("place", "i8"), ("distance", "i8"), ("depth", "i8")])


@helper
def count_nodes(depth: int) -> int:
    return ((4 << 2 * depth) - 1) // 3


@kernel
def observe_trees(
    levels: Array,
    trains: Array,
    worlds: Array,
    agents: Array,
    depth: int,
    predicted: int,
    radius: int,
    out: Array,
) -> None:
    """`predicted` is the steps in the forecast, 0 for none. A negative `radius` leaves it raw."""
    nodes = np.empty((count_nodes(depth), FEATURES))
    pending = np.empty(4 * depth + 1, _BRANCH)
    first = 0
    while first < len(worlds):
        world = worlds[first]
        level, own = open_level(levels[world]), trains[world]
        present, waiting = _survey(level, own)
        forecast = predict(level, own, predicted, False)
        while first < len(worlds) and worlds[first] == world:
            nodes[:] = -np.inf
            if agents[first] < len(level.services):
                _grow(level, own, agents[first], present, waiting, forecast, depth, pending, nodes)
            _flatten(nodes, radius, out[first])
            first += 1


@subroutine
def _survey(level: Tables, trains: Array) -> tuple[Array, Array]:
    """For each cell, the last train in it and how many have yet to depart from it."""
    present = np.full(level.terms.cells, NOBODY, np.int16)
    waiting = np.zeros(level.terms.cells, np.int16)
    for number in range(len(level.services)):
        cell = level.places[trains[number].place].cell
        if on_map(trains[number].state):
            present[cell] = number
        waiting[cell] += off_map(trains[number].state)
    return present, waiting


@helper
def _as_float(distance: int) -> float:
    return np.inf if distance == UNREACHABLE else float(distance)


@helper
def _grow(
    level: Tables,
    trains: Array,
    number: int,
    present: Array,
    waiting: Array,
    forecast: Forecast,
    depth: int,
    pending: Array,
    nodes: Array,
) -> None:
    train, goal = trains[number], level.services[number].goal
    nodes[0, :] = 0
    nodes[0, TO_TARGET] = _as_float(level.distances[goal, train.place])
    nodes[0, MALFUNCTION], nodes[0, SLOWEST] = train.broken, train.speed / level.terms.unit
    node, end, distance, reached, count = 0, int(train.place), 0, 0, 0
    while True:
        if end != NOWHERE and reached < depth:
            place = level.places[end]
            ahead = only_exit(place.track, place.heading) if place.exits == 1 else place.heading
            for child in range(4):
                beyond = level.neighbours[end, (ahead + child - 1) % 4]
                if beyond != NOWHERE:
                    branch, count = pending[count], count + 1
                    branch.node = node + 1 + child * count_nodes(depth - reached - 1)
                    branch.place, branch.distance, branch.depth = beyond, distance + 1, reached + 1
        if count == 0:
            return
        count -= 1
        branch = pending[count]
        node, reached = branch.node, branch.depth
        end, distance = _walk(
            level, trains, number, present, waiting, forecast, branch.place, branch.distance,
            nodes[node],
        )  # fmt: skip


@helper
def _walk(
    level: Tables,
    trains: Array,
    number: int,
    present: Array,
    waiting: Array,
    forecast: Forecast,
    here: int,
    distance: int,
    node: Array,
) -> tuple[int, int]:
    """Describe the track from `here` to the next switch, dead end or own target.

    Return the place from which it branches on, or NOWHERE, and that place's distance.
    """
    places, service, unit = level.places, level.services[number], level.terms.unit
    target, pace = level.goal_cells[service.goal], 1.0 / (service.max_speed / unit)
    first, first_distance, last_distance = here, distance, UNREACHABLE
    while True:
        if distance == first_distance:
            node[:TO_TARGET], node[TO_TARGET:], node[SLOWEST] = np.inf, 0.0, 1.0
        place = places[here]
        if present[place.cell] != NOBODY:
            other = trains[present[place.cell]]
            node[OTHER_TRAIN] = min(node[OTHER_TRAIN], distance)
            node[MALFUNCTION] = max(node[MALFUNCTION], other.broken)
            node[WAITING_TO_DEPART] += waiting[place.cell]
            if places[other.place].heading == place.heading:
                node[SAME_WAY] += 1
                node[SLOWEST] = min(node[SLOWEST], other.speed / unit)
            else:
                node[OTHER_WAY] += 1
        if distance < node[CONFLICT] and in_conflict(forecast, number, place, distance, pace):
            node[CONFLICT] = distance
        if place.cell == target:
            node[OWN_TARGET] = node[BRANCH_END] = distance
            return NOWHERE, distance
        if level.is_target[place.cell]:
            node[OTHER_TARGET] = min(node[OTHER_TARGET], distance)
        if place.exits < 2 and place.ways > 2 and place.track != DIAMOND_CROSSING:
            node[UNUSABLE_SWITCH] = min(node[UNUSABLE_SWITCH], distance)
        branches = place.exits > 1 or (place.exits == 1 and place.ways == 1)
        beyond = level.neighbours[here, only_exit(place.track, place.heading)]
        if branches or beyond == NOWHERE or distance == last_distance:
            node[TO_TARGET] = _as_float(level.distances[service.goal, here])
            node[BRANCH_END] = distance if branches else np.inf
            return here if branches else NOWHERE, distance
        here, distance = beyond, distance + 1
        if distance - first_distance > len(places):  # a loop: walk it again, but once round only
            here, distance = first, first_distance
            last_distance = distance + _steps_to_repeat(level, first)


@subroutine
def _steps_to_repeat(level: Tables, here: int) -> int:
    seen, steps = np.zeros(len(level.places), np.bool_), 0
    while not seen[here]:
        seen[here], place = True, level.places[here]
        here, steps = level.neighbours[here, only_exit(place.track, place.heading)], steps + 1
    return steps


@helper
def _largest_near(nodes: Array, first: int, end: int) -> float:
    largest = 1.0
    for node in range(len(nodes)):
        for feature in range(first, end):
            if largest < nodes[node, feature] < _FAR:
                largest = nodes[node, feature]
    return largest + 1


@helper
def _flatten(nodes: Array, radius: int, out: Array) -> None:
    """Normalised, it is `FlattenedNormalizedTreeObsForRailEnv`'s vector."""
    count, scale, nearest, span, bound = len(nodes), 1.0, 0.0, 1.0, np.inf
    if radius >= 0:
        scale, bound = radius or _largest_near(nodes, 0, TO_TARGET), 1.0
        farthest = nearest = _largest_near(nodes, TO_TARGET, TO_TARGET + 1)
        for node in range(count):
            if 0 <= nodes[node, TO_TARGET] < nearest:
                nearest = nodes[node, TO_TARGET]
        nearest, span = (0.0, farthest) if nearest == farthest else (nearest, farthest - nearest)
    out[:] = -bound
    for node in range(count):
        if nodes[node, TO_TARGET] == -np.inf:
            continue
        for feature in range(TO_TARGET):
            out[TO_TARGET * node + feature] = min(nodes[node, feature] / scale, bound)
        out[TO_TARGET * count + node] = min((nodes[node, TO_TARGET] - nearest) / span, bound)
        start = SAME_WAY * count + (FEATURES - SAME_WAY) * node
        for feature in range(SAME_WAY, FEATURES):
            out[start + feature - SAME_WAY] = min(nodes[node, feature], bound)
