"""Which train goes first."""

from typing import Any

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.core.options import short_repr
from covey.envs.flatland.level import Tables
from covey.envs.flatland.routes import first_departure, predicted_arrival
from covey.envs.flatland.state import off_map

PRIORIZERS = ("distance", "same_start", "same_start_heading", "slack", "midpoint")
DISTANCE, SAME_START, SAME_START_HEADING, SLACK, MIDPOINT, GIVEN = range(6)


def checked_scores(scores: Any, shape: tuple[int, ...] | None = None) -> Array:
    """A user's priorities as floats of `shape` (W, A). One row serves every world."""
    try:
        values = np.array(scores, np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"priorities {short_repr(scores)} are not numbers; give one a train"
        ) from None
    if np.isnan(values).any():
        raise ValueError("priorities hold NaN; give every train a number")
    if shape is None:
        return values
    if values.shape not in (shape, shape[1:]):
        raise ValueError(f"priorities have shape {values.shape}; give {shape[1:]}, one a train")
    return np.broadcast_to(values, shape)


@subroutine
def prioritize(level: Tables, trains: Array, time: int, priorizer: int, priorities: Array) -> None:
    """Write one world's `priorities` (A,), unless they are GIVEN."""
    services, places = level.services, level.places
    if priorizer == DISTANCE:
        for number in range(len(services)):
            priorities[number] = -level.distances[services[number].goal, trains[number].place]
    elif priorizer == SLACK:
        for number in range(len(services)):
            arrival = predicted_arrival(level, services[number], trains[number], time)
            priorities[number] = arrival - services[number].latest_arrival
    elif priorizer == MIDPOINT:
        for number in range(len(services)):
            service, train = services[number], trains[number]
            leaves = first_departure(service, train, time) if off_map(train.state) else time
            steps = (
                level.distances[service.goal, train.place] * level.terms.unit / service.max_speed
            )
            priorities[number] = -leaves - steps / 2
    elif priorizer != GIVEN:
        sharing, starts = np.zeros(len(places), np.int32), np.empty(len(services), np.int32)
        for number in range(len(services)):
            start = services[number].start
            starts[number] = places[start].cell if priorizer == SAME_START else start
            sharing[starts[number]] += 1
        for number in range(len(services)):
            priorities[number] = sharing[starts[number]]


@helper
def insert_by_priority(order: Array, first: int, end: int, number: int, priorities: Array) -> None:
    """Add a train to `order[first:end]`, behind its equals, so that ties break by number."""
    while end > first and priorities[order[end - 1]] < priorities[number]:
        order[end] = order[end - 1]
        end -= 1
    order[end] = number
