"""covey's own level format: plain data, which every other source is turned into and checked as."""

import itertools
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import Field

from covey.core.options import Options, short_repr
from covey.envs.flatland.malfunctions import Malfunctions
from covey.envs.flatland.rail import MAX_SIDE, NOWHERE, Rail, faces_across
from covey.envs.flatland.timetable import (
    MAX_STEPS,
    MAX_STOPS,
    MAX_TRAINS,
    NEVER,
    SERVICE,
    STOP_PLACE,
    MaxSpeed,
    Rules,
    Speed,
    Timetable,
)

#: Version 2 adds effects and `stops_collide`, and 3 `faces_across`.
#: A level is written in the lowest that holds it.
FORMAT, VERSION = "covey-flatland-level", 3
MAX_TARGETS = 64

_Coordinate = Annotated[int, Field(ge=0, lt=MAX_SIDE)]
_Place = tuple[_Coordinate, _Coordinate, Annotated[int, Field(ge=0, le=3)]]
_Time = Annotated[int, Field(ge=-NEVER, le=NEVER)]
_Row = Annotated[list[Annotated[int, Field(ge=0, lt=2**16)]], Field(max_length=MAX_SIDE)]


class _Stop(Options):
    places: list[_Place] = Field(max_length=MAX_STOPS)
    earliest_departure: _Time = 0
    latest_arrival: _Time = NEVER


class _Train(Options):
    start: _Place
    targets: list[_Place] = Field(max_length=MAX_TARGETS)
    max_speed: MaxSpeed = Fraction(1)
    speed: Speed | None = None
    earliest_departure: _Time = 0
    latest_arrival: _Time = NEVER
    stops: list[_Stop] = Field([], max_length=MAX_STOPS)
    #: No track leads on from its start, so it can never depart. Unsaid, that is a mistake.
    faces_across: bool = False


class _Level(Options):
    format: str
    version: int
    grid: list[_Row] = Field(min_length=1, max_length=MAX_SIDE)
    level_free: list[tuple[_Coordinate, _Coordinate]] = Field([], max_length=MAX_SIDE**2)
    trains: list[_Train] = Field(min_length=1, max_length=MAX_TRAINS)
    max_episode_steps: int = Field(ge=1, le=MAX_STEPS)
    malfunctions: Malfunctions = Malfunctions()
    rules: Rules = Rules()


def from_data(data: Any) -> tuple[Timetable, Malfunctions]:
    if not isinstance(data, Mapping) or data.get("format") != FORMAT:
        raise ValueError(f'not a level: it lacks "format": "{FORMAT}"')
    if data.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"level version {short_repr(data.get('version'))} is unknown; upgrade covey"
        )
    try:
        level = _Level.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(str(part)[:40] for part in first["loc"])
        cause = first["msg"].removeprefix("Value error, ")
        raise ValueError(f"{where}: {cause[0].lower()}{cause[1:]}; correct the level") from None
    return _timetable(level, _rail(level)), level.malfunctions


def _rail(level: _Level) -> Rail:
    if len({len(row) for row in level.grid}) != 1 or not level.grid[0]:
        raise ValueError("the grid's rows are empty or differ in length; correct the level")
    grid = np.array(level.grid)
    for row, column in level.level_free:
        if row >= grid.shape[0] or column >= grid.shape[1]:
            raise ValueError(f"level-free crossing {[row, column]} is off the map; remove it")
    for heading in range(4):
        exits, back = (grid >> (12 - 4 * heading)) & 15, 8 >> ((heading + 2) % 4)
        for cell in np.argwhere((exits & back != 0) & (exits != back)).tolist():
            raise ValueError(
                f"cell {cell} lets a train turn round at a switch, which no action can choose; "
                "correct the track"
            )
    across = [train.start for train in level.trains if train.faces_across]
    for start in across:
        if not faces_across(grid, *start):
            raise ValueError(f"{list(start)} does not face across track; leave out faces_across")
    return Rail(grid, np.array(sorted(set(level.level_free))), across)


def _timetable(level: _Level, rail: Rail) -> Timetable:
    speeds = [(t.max_speed if t.speed is None else t.speed, t.max_speed) for t in level.trains]
    unit = level.rules.unit([speed for pair in speeds for speed in pair])
    goals: dict[tuple[int, ...], int] = {}
    services: list[tuple[int, ...]] = []
    stops: list[tuple[int, ...]] = []
    for number, (train, (speed, max_speed)) in enumerate(zip(level.trains, speeds, strict=True)):
        start, targets = rail.place(*train.start), _on_track(rail, train.targets)
        if train.faces_across:
            start = int(rail.index[train.start])
        elif start == NOWHERE:
            raise ValueError(
                f"train {number} starts off the rails at {list(train.start)} (row, column, "
                "heading); put it on track that runs that way"
            )
        if not targets:
            raise ValueError(f"train {number} has its target off the rails; put it on track")
        if speed > max_speed:
            raise ValueError(f"train {number} is faster than its max_speed; correct the level")
        first = len(stops)
        for order, stop in enumerate(train.stops):
            # As in flatland-rl, a stop that is off the track is simply never served.
            for place in _on_track(rail, stop.places) or [NOWHERE]:
                stops.append((place, order, stop.earliest_departure, stop.latest_arrival))
        if len(stops) - first > MAX_STOPS:
            raise ValueError(f"train {number} has more than {MAX_STOPS} places to stop; use fewer")
        goal = goals.setdefault(targets, len(goals))
        times = train.earliest_departure, train.latest_arrival
        whole = int(speed * unit), int(max_speed * unit)
        services.append((start, goal, *times, first, len(stops), *whole))
    tables = np.array(services, SERVICE), np.array(stops, STOP_PLACE)
    return Timetable(rail, *tables, list(goals), level.max_episode_steps, unit, level.rules)


def _on_track(rail: Rail, places: list[tuple[int, int, int]]) -> tuple[int, ...]:
    return tuple(sorted({rail.place(*place) for place in places} - {NOWHERE}))


def to_data(timetable: Timetable, malfunctions: Malfunctions) -> dict[str, Any]:
    rail, trains = timetable.rail, []
    for start, goal, departure, arrival, first, end, speed, top in timetable.services.tolist():
        stops = itertools.groupby(timetable.stops[first:end].tolist(), lambda row: row[1:])
        trains.append(
            {
                "start": rail.coordinates(start),
                "targets": [rail.coordinates(place) for place in timetable.goals[goal]],
                "max_speed": str(Fraction(top, timetable.unit)),
                "speed": str(Fraction(speed, timetable.unit)),
                "earliest_departure": departure,
                "latest_arrival": arrival,
                "stops": [
                    {
                        "places": [rail.coordinates(row[0]) for row in rows if row[0] != NOWHERE],
                        "earliest_departure": earliest,
                        "latest_arrival": latest,
                    }
                    for (_, earliest, latest), rows in stops
                ],
            }
        )
        if not rail.places["exits"][start]:
            trains[-1]["faces_across"] = True
    version = 2 if malfunctions.effects or timetable.rules.stops_collide else 1
    return {
        "format": FORMAT,
        "version": 3 if rail.across else version,
        "grid": rail.grid.tolist(),
        "level_free": rail.level_free.tolist(),
        "trains": trains,
        "max_episode_steps": timetable.horizon,
        "malfunctions": malfunctions.model_dump(mode="json"),
        "rules": timetable.rules.model_dump(mode="json"),
    }
