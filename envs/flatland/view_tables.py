"""The part of a RailView that is fixed in an episode: each world's level, padded to one size."""

import itertools
import weakref

import numpy as np

from covey.core.jit import Array
from covey.envs.flatland.rail import NOWHERE, UNREACHABLE
from covey.envs.flatland.state import State
from covey.envs.flatland.timetable import Timetable

#: What stands beyond a level's own rows. In any other table it is -1.
_PADDING = {"grid": 0, "distance": np.inf, "max_speed": 1}


class _Batch:
    """The tables of one State. Only rows that have another timetable are written again."""

    def __init__(self, worlds: int) -> None:
        self.tables: dict[str, Array] = {}
        self._shown: list[Timetable | None] = [None] * worlds

    def show(self, timetables: list[Timetable], trains: int) -> None:
        if timetables == self._shown:
            return
        for row, timetable in enumerate(timetables):
            if timetable is not self._shown[row]:
                if timetable not in _by_timetable:
                    _by_timetable[timetable] = _tables(timetable)
                for name, table in _by_timetable[timetable].items():
                    self._write(name, row, table, trains if name in _BY_TRAIN else 0)
                self._shown[row] = timetable

    def _write(self, name: str, row: int, table: Array, least_rows: int) -> None:
        padding, old = _PADDING.get(name, NOWHERE), self.tables.get(name)
        shape = (max(len(table), least_rows), *table.shape[1:]) if table.ndim else ()
        if old is None or any(map(int.__gt__, shape, old.shape[1:])):
            shape = shape if old is None else tuple(map(max, shape, old.shape[1:]))
            self.tables[name] = np.full((len(self._shown), *shape), padding, table.dtype)
            if old is not None:
                self.tables[name][*map(slice, old.shape)] = old
        self.tables[name][row] = padding
        self.tables[name][row, ...][tuple(map(slice, table.shape))] = table


_WINDOW = ("earliest_departure", "latest_arrival")
_OF_STOPS = tuple(f"stop_{name}" for name in ("target", *_WINDOW))
_BY_TRAIN = {"start", "target", "max_speed", *_WINDOW, *_OF_STOPS}
_by_timetable = weakref.WeakKeyDictionary[Timetable, dict[str, Array]]()
_by_state: dict[int, _Batch] = {}


def tables_of(state: State) -> dict[str, Array]:
    """By name, each with the world as its first axis. They live as long as `state`."""
    if (key := id(state.levels)) not in _by_state:
        _by_state[key] = _Batch(len(state.levels))
        weakref.finalize(state.levels, _by_state.pop, key)
    timetables = [level.timetable for level in state.levels.tolist()]
    _by_state[key].show(timetables, state.trains.shape[1])
    return _by_state[key].tables


def _tables(timetable: Timetable) -> dict[str, Array]:
    rail, services, places = timetable.rail, timetable.services, timetable.rail.places
    goals, stops = _stops(timetable)
    moves = np.concatenate([timetable.distances, rail.distances(goals)])
    distance = np.full(np.add(moves.shape, 1), np.inf, np.float32)
    np.copyto(distance[:-1, :-1], moves, where=moves < UNREACHABLE)
    # Left, ahead, right and back. No train can turn back at a switch, so that counts as ahead.
    ways = (places["heading"][:, None] + np.arange(-1, 3)) % 4
    beyond = np.full((len(places) + 1, 4), NOWHERE, np.int32)
    beyond[:-1] = np.take_along_axis(rail.neighbours, ways, axis=1)
    beyond[np.append(places["exits"], 0)[beyond] == 0] = NOWHERE  # where track breaks off
    beyond[:, 1] = np.maximum(beyond[:, 1], beyond[:, 3])
    columns = ("row", "column", "heading", "resource")
    return {
        "grid": rail.grid,
        "place": rail.index,
        **{name: np.append(places[name], np.int32(NOWHERE)) for name in columns},
        "next": beyond[:, :3],
        "distance": distance,
        "resources": np.array(2 * rail.cells),
        "start": services["start"],
        "target": services["goal"],
        **{name: services[name] for name in _WINDOW},
        "max_speed": services["max_speed"] / timetable.unit,
        "max_episode_steps": np.array(timetable.horizon),
        "unit": np.array(timetable.unit),
        **stops,
    }


def _stops(timetable: Timetable) -> tuple[list[tuple[int, ...]], dict[str, Array]]:
    """The places of each different stop, whose distances follow the targets', and the tables."""
    services, rows = timetable.services, timetable.stops
    trains = np.repeat(np.arange(len(services)), services["end_stop"] - services["first_stop"])
    of_visit = np.column_stack([trains, rows["stop"]])
    tables = np.full((3, len(services), rows["stop"].max(initial=0) + 1), NOWHERE, np.int32)
    goals: dict[tuple[int, ...], int] = {}
    for stop, own in itertools.groupby(range(len(rows)), of_visit.tolist().__getitem__):
        at = rows[list(own)]
        places = tuple(at["place"][at["place"] != NOWHERE].tolist())
        target = len(timetable.distances) + goals.setdefault(places, len(goals))
        tables[:, *stop] = target, *(at[name][0] for name in _WINDOW)
    return list(goals), {"stop_of_visit": of_visit, **dict(zip(_OF_STOPS, tables, strict=True))}
