"""flatland-rl's shortest-path predictor, and the conflicts that follow from it."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import UNREACHABLE, leads
from covey.envs.flatland.routes import next_place
from covey.envs.flatland.state import DONE, on_map

_ARRIVED = 1 << 4  # beside the four bits for headings


class Forecast(NamedTuple):
    """For now and the next D steps. With no rows, it foresees no conflict."""

    cells: Array  # (D + 1, N): where each train is expected, or -1
    crowd: Array  # (D + 1, cells): how many are expected, up to 2
    headings: Array  # (D + 1, cells): a bit for each of their headings


@subroutine
def predict(level: Tables, trains: Array, steps: int, only_on_map: bool) -> Forecast:
    """`steps` is D + 1. Like the original, it ignores malfunctions and departure times, and
    rounds the steps that a train spends in a cell down."""
    count, moves, distances = len(level.services), level.moves, level.distances
    cells = np.full((steps, count), -1, np.int32)
    crowd = np.zeros((steps, level.terms.cells), np.uint8)
    headings = np.zeros((steps, level.terms.cells), np.uint8)
    for number in range(count):
        train, service = trains[number], level.services[number]
        if only_on_map and not on_map(train.state):
            continue
        place, goal, pace = train.place, service.goal, level.terms.unit // service.max_speed
        left = (
            0 if distances[goal, place] == UNREACHABLE else min(distances[goal, place], steps - 2)
        )
        for step in range(steps):
            at_target = level.places[place].cell == level.goal_cells[goal]
            if step > 0 and step % pace == 0 and left > 0 and not at_target:
                place, left = next_place(moves, distances, goal, place), left - 1
            elif only_on_map and distances[goal, place] == 0:
                break
            cell = cells[step, number] = level.places[place].cell
            crowd[step, cell] = min(crowd[step, cell] + 1, 2)
            headings[step, cell] |= 1 << level.places[place].heading
            headings[step, cell] |= _ARRIVED if train.state == DONE else 0
    return Forecast(cells, crowd, headings)


@helper
def in_conflict(forecast: Forecast, number: int, place: Any, distance: int, pace: float) -> bool:
    """Whether train `number`, `distance` cells short of `place`, will meet one head on there.

    It looks at its own time of passing, or else a step before, or else a step after.
    """
    steps, passing = len(forecast.cells), int(distance * pace)
    if passing >= steps:
        return False
    for step in (passing, max(passing - 1, 0), min(passing + 1, steps - 1)):
        if forecast.crowd[step, place.cell] > (forecast.cells[step, number] == place.cell):
            expected = forecast.headings[step, place.cell]
            for heading in range(4):
                other_way = expected >> heading & 1 and heading != place.heading
                if other_way and leads(place.track, place.heading, (heading + 2) % 4):
                    return True
            return expected & _ARRIVED != 0
    return False
