"""A train's time-distance diagram, in the form that `diagram.js` draws."""

from typing import Any

import numpy as np

from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.routes import next_place
from covey.envs.flatland.timetable import NEVER
from covey.evaluation.flatland.causes import CAUSES, NO_LOSS, steps_for
from covey.evaluation.flatland.delays import Delays

_COLOURS = ("#a06cd5", "#e69f00", "#8c6d31", "#ee0000", "#009e73", "#cc79a7", "#56c7d6", "#2f7fd0")
#: What each stretch of a run can be.
PHASES = [
    {"name": name, "colour": colour}
    for name, colour in zip((*CAUSES, "running"), _COLOURS, strict=True)
]


def journey(delays: Delays, number: int) -> dict[str, Any]:
    level, own = delays.level, delays.journeys[number]
    last = int(own["arrived"]) or delays.place.shape[1] - 1
    places = delays.place[number, : last + 1]
    entering = np.r_[True, places[1:] != places[:-1]]
    route = _with_the_rest(delays, number, places[entering].tolist())
    cells = np.cumsum(entering) - 1 + delays.progress[number, : last + 1] / level.timetable.unit
    cells = np.minimum(cells, len(route) - 1).round(2)
    first, phases = min(int(own["ready"]), last), delays.causes[number, : last + 1].copy()
    if 0 < own["departed"] > first:  # it is held until it is on the map
        phases[own["departed"]] = phases[own["departed"] - 1]
    turns = first + 1 + np.flatnonzero(phases[first + 1 : -1] != phases[first + 2 :])
    steps = np.unique(np.r_[first, turns, last])
    phases[first] = NO_LOSS
    rows, columns = (level.rail.places[name][route] for name in ("row", "column"))
    return {
        "cells": (rows * level.rail.grid.shape[1] + columns).tolist(),
        "run": [*zip(steps.tolist(), cells[steps].tolist(), phases[steps].tolist(), strict=True)],
        "awaited": list(delays.waits[number]),
        **_plan(delays, number, route),
    }


def _with_the_rest(delays: Delays, number: int, route: list[int]) -> list[int]:
    """`route` so far, and the shortest from its end."""
    timetable = delays.level.timetable
    goal, distances = timetable.services["goal"][number], timetable.distances
    while 0 < distances[goal, route[-1]] < UNREACHABLE:
        route.append(int(next_place(timetable.rail.moves, distances, goal, route[-1])))
    return route


def _plan(delays: Delays, number: int, route: list[int]) -> dict[str, Any]:
    """The timetable along `route`, with nothing in the way, and the times that are due on it."""
    timetable = delays.level.timetable
    service, terms = timetable.services[number], timetable.terms[0]
    stops = timetable.stops[service["first_stop"] : service["end_stop"]].tolist()
    served = {timetable.stops["stop"][row]: row for _, row in delays.calls[number]}
    calls: dict[int, tuple[int, int, int]] = {}
    for row, (place, stop, leaves, latest) in enumerate(stops, service["first_stop"]):
        if place in route and served.get(stop, row) == row:
            calls[stop] = route.index(place), leaves, latest
    plan, due = [(int(delays.journeys["ready"][number]), 0)], []
    for cell, leaves, latest in sorted(calls.values()):
        comes = plan[-1][0] + int(steps_for(terms, service, cell - plan[-1][1], 0))
        starts = max(comes + 1, leaves - int(steps_for(terms, service, 1, 0)))
        plan += [(comes, cell), (starts, cell)]
        due.append((latest, cell))
    end = len(route) - 1
    plan.append((plan[-1][0] + int(steps_for(terms, service, end - plan[-1][1], 0)), end))
    due.append((int(service["latest_arrival"]), end))
    return {"plan": plan, "due": [own for own in due if own[0] < NEVER]}
