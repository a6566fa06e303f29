"""flatland-rl's default rewards, and the parts of those for training."""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import NOWHERE, UNREACHABLE
from covey.envs.flatland.state import DONE, STOPPED, off_map, on_map

ARRIVAL_BONUS = 1.0


@helper
def _punctuality(terms: Any, stop: Any, arrival: int, departure: int) -> float:
    late = min(stop.latest_arrival - arrival, 0)
    early = min(departure - stop.earliest_departure, 0)
    return (
        terms.intermediate_late_arrival_penalty_factor * late
        + terms.intermediate_early_departure_penalty_factor * early
    )


@helper
def note_visits(level: Tables, service: Any, train: Any, visits: Array, time: int) -> None:
    """Follow a train into and out of its intermediate stops."""
    here = train.place if on_map(train.state) else NOWHERE
    for row in range(service.first_stop, service.end_stop):
        stop, visit = level.stops[row], visits[row]
        if here != NOWHERE and stop.place == here:
            visit.since = visit.since or time
            visit.stopped |= train.state == STOPPED
        elif visit.since:
            visit.best = max(visit.best, _punctuality(level.terms, stop, visit.since, time))
            visit.since = 0


@helper
def _stops_reward(level: Tables, service: Any, visits: Array) -> float:
    """Each stop counts its best visit, among the places at which the train ever stood still.

    In flatland-rl 4.2.6 the places that it ran through count too, if it stood at any.
    """
    total, best, served = 0.0, -np.inf, False
    for row in range(service.first_stop, service.end_stop):
        stop, visit = level.stops[row], visits[row]
        served |= visit.stopped != 0
        if visit.stopped or level.terms.stops_collide:
            best = max(best, visit.best)
            if visit.since:
                still_there = _punctuality(level.terms, stop, visit.since, stop.earliest_departure)
                best = max(best, still_there)
        if row + 1 == service.end_stop or level.stops[row + 1].stop != stop.stop:
            total += best if served else -level.terms.intermediate_not_served_penalty
            best, served = -np.inf, False
    return total


@helper
def final_reward(level: Tables, service: Any, train: Any, visits: Array, time: int) -> float:
    """What a train is paid when it arrives, or when time is up before it has."""
    terms, spare = level.terms, service.latest_arrival - time
    distance = level.distances[service.goal, train.place]
    # flatland-rl counts both ends of the route, and no time at all where there is no route.
    cells = 0 if distance == UNREACHABLE else distance + 1
    travel = -(-cells * terms.unit // service.max_speed)
    if train.state == DONE:
        reward = float(min(spare, 0))
    elif off_map(train.state):
        reward = -terms.cancellation_factor * (travel + terms.cancellation_time_buffer)
    else:
        reward = min(-terms.target_not_reached_minimum_penalty, spare - travel)
    return reward + _stops_reward(level, service, visits)


@helper
def arrival_reward(terms: Any, train: Any, reward: float) -> float:
    """A bonus on arrival, and the official `reward` scaled down."""
    return (ARRIVAL_BONUS if train.state == DONE else 0.0) + reward / terms.horizon


@helper
def route_gained(level: Tables, service: Any, train: Any, came_from: int) -> float:
    """The share of its route that a train gained in a step."""
    distances = level.distances[service.goal]
    route = max(distances[service.start], 1)
    # A train that has lost its way counts as being back at its start.
    before = route if distances[came_from] == UNREACHABLE else distances[came_from]
    after = route if distances[train.place] == UNREACHABLE else distances[train.place]
    return (before - after) / route
