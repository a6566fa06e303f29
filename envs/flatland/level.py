"""All that is fixed in an episode, as Python holds it and as kernels see it."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, inline, kernel
from covey.core.shared_levels import SharedLevel, matrix, table
from covey.envs.flatland.malfunctions import BREAKDOWN, Malfunctions
from covey.envs.flatland.rail import PLACE, Rail
from covey.envs.flatland.schema import from_data, to_data
from covey.envs.flatland.timetable import SERVICE, STOP_PLACE, TERMS, Rules, Timetable


class Tables(NamedTuple):
    """A level inside a kernel, for P places, N trains and G goals."""

    places: Array  # (P,) of PLACE
    neighbours: Array  # (P, 4) by direction
    moves: Array  # (P, 5) by action
    services: Array  # (N,) of SERVICE
    stops: Array  # of STOP_PLACE
    distances: Array  # (G, P)
    goal_cells: Array  # (G,)
    is_target: Array  # (cells,)
    breakdowns: Array  # of BREAKDOWN; hidden from players
    terms: Any  # one TERMS


#: A level's arrays that only `effects` opens.
SOURCES_AT, CLAUSES_AT = len(Tables._fields), len(Tables._fields) + 1


class Level(SharedLevel):
    """A rail, its trains and their malfunctions. Immutable."""

    def __init__(self, timetable: Timetable, malfunctions: Malfunctions) -> None:
        self.rail = rail = timetable.rail
        self.timetable = timetable
        self.malfunctions = malfunctions
        self.trains = len(timetable.services)
        self.horizon = timetable.horizon
        tables = Tables(
            rail.places,
            rail.neighbours,
            rail.moves,
            timetable.services,
            timetable.stops,
            timetable.distances,
            timetable.goal_cells,
            timetable.is_target,
            malfunctions.schedule(self.trains, self.horizon),
            timetable.terms,
        )
        super().__init__([*tables, *malfunctions.tables()])

    @classmethod
    def from_data(cls, data: Any) -> "Level":
        """From covey's own format, checked."""
        return cls(*from_data(data))

    def to_data(self) -> dict[str, Any]:
        return to_data(self.timetable, self.malfunctions)

    def with_new_malfunctions(self, rng: np.random.Generator) -> "Level":
        return Level(self.timetable, self.malfunctions.drawn(rng, self.trains, self.horizon))

    def __reduce__(self) -> tuple[Any, ...]:
        return Level, (self.timetable, self.malfunctions)

    def __repr__(self) -> str:
        height, width = self.rail.grid.shape
        return f"<Level: {self.trains} trains on {width}x{height}, {self.horizon} steps>"


def empty_level() -> Level:
    """What a row holds until it is first reset."""
    rail = Rail(np.zeros((1, 1)), np.zeros((0, 2)))
    nobody = np.zeros(0, SERVICE), np.zeros(0, STOP_PLACE)
    return Level(Timetable(rail, *nobody, [], 1, 1, Rules()), Malfunctions())


@inline
def open_level(address: int) -> Tables:
    """The tables of the Level at one of `addresses(state.levels)`."""
    a = _arrays(address)  # a compiled function cannot return the record in `terms`
    return Tables(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9][0])


@kernel
def _arrays(address: int) -> tuple[Array, ...]:
    return (
        table(address, 0, PLACE),
        matrix(address, 1, np.int32),
        matrix(address, 2, np.int32),
        table(address, 3, SERVICE),
        table(address, 4, STOP_PLACE),
        matrix(address, 5, np.int32),
        table(address, 6, np.int32),
        table(address, 7, np.bool_),
        table(address, 8, BREAKDOWN),
        table(address, 9, TERMS),
    )
