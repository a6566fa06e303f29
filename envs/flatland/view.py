"""`RailView`: a State's trains, track, timetable and bookings, as read-only arrays.

Shapes use W for worlds, A for trains and P for places. A place is a cell with a heading. Every
table over places ends with one that is no place, so that -1 is always a safe index.
"""

from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.flatland.planner.plan import leaves
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.state import DONE, NOBODY, State, find_state, on_map
from covey.envs.flatland.view_tables import tables_of

T = TypeVar("T", bound=tuple[Array, ...])


class Trains(NamedTuple):
    """Each is (W, A). A train that a level lacks is done, at place -1."""

    state: Array  # 0 to 6, as flatland-rl's TrainState
    on_map: Array
    place: Array  # its start until it departs, and where it arrived once it is done
    speed: Array  # in cells a step
    progress: Array  # the share of its cell that it has crossed
    malfunction: Array  # steps left


class Track(NamedTuple):
    grid: Array  # (W, height, width): flatland-rl's 16 bits a cell
    place: Array  # (W, height, width, 4): by cell and heading, or -1
    row: Array  # (W, P)
    column: Array  # (W, P)
    heading: Array  # (W, P): 0 is north, 1 east
    next: Array  # (W, P, 3): the place to the left, ahead and to the right, or -1
    resource: Array  # (W, P): what holds one train: the cell, or a deck of a level-free crossing
    distance: Array  # (W, targets, P): the moves to a target, or infinity


class Timetable(NamedTuple):
    """Each is (W, A), but for the last."""

    start: Array  # a place
    target: Array  # a row of Track.distance
    earliest_departure: Array
    latest_arrival: Array
    max_speed: Array
    max_episode_steps: Array  # (W,)


class Stops(NamedTuple):
    """Each is (W, A, S): a train's intermediate stops in order."""

    target: Array  # a row of Track.distance, or -1 after its last stop
    earliest_departure: Array
    latest_arrival: Array
    served: Array  # whether it has stood still there


class Bookings(NamedTuple):
    """Each is (W, A, L): a train's booked places, from the one that it is in. Then all are -1."""

    place: Array
    enters: Array  # the step in which it is planned to enter
    leaves: Array  # and the first in which another train may


class RailView:
    """What is known of each world now, which is all but the malfunctions to come.

    Args:
        state: the State of any Flatland game, inside any wrappers. Make a new view after each step
            or reset, and keep no array of the old one.
    """

    _state: State
    _fixed: dict[str, Array]

    def __init__(self, state: Any) -> None:
        if (found := find_state(state)) is None:
            raise ValueError(
                f"RailView was given {type(state).__name__}; give the State of a Flatland game, "
                "such as env.game_state"
            )
        vars(self).update(_state=found, _fixed=tables_of(found))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a RailView is read-only; keep {name!r} in a variable of your own")

    @property
    def time(self) -> Array:
        """(W,): the steps taken."""
        return _read_only(self._state.time.copy())

    @cached_property
    def trains(self) -> Trains:
        own, unit = self._state.trains, self._fixed["unit"][:, None]
        exists = self._fixed["start"] != NOWHERE
        state = np.where(exists, own["state"], DONE)
        return _frozen(
            Trains(
                state=state,
                on_map=_ON_MAP[state],
                place=np.where(exists, own["place"], NOWHERE),
                speed=own["speed"] / unit,
                progress=own["progress"] / unit,
                malfunction=own["broken"].copy(),
            )
        )

    @cached_property
    def track(self) -> Track:
        return _frozen(Track(*(self._fixed[name] for name in Track._fields)))

    @cached_property
    def timetable(self) -> Timetable:
        return _frozen(Timetable(*(self._fixed[name] for name in Timetable._fields)))

    @cached_property
    def stops(self) -> Stops:
        fixed = [self._fixed[f"stop_{name}"] for name in Stops._fields[:-1]]
        served = np.zeros(fixed[0].shape, np.bool_)
        worlds, rows = np.nonzero(self._state.visits["stopped"])
        served[worlds, *self._fixed["stop_of_visit"][worlds, rows].T] = True
        return _frozen(Stops._make([*fixed, served]))

    @cached_property
    def occupant(self) -> Array:
        """(W, resources): the train in each of `track.resource`, or -1."""
        resource = self._fixed["resource"]
        found = np.full((len(resource), self._fixed["resources"].max() + 1), NOBODY, np.int32)
        worlds, trains = np.nonzero(self.trains.on_map)
        found[worlds, resource[worlds, self.trains.place[worlds, trains]]] = trains
        return _read_only(found)

    @cached_property
    def bookings(self) -> Bookings:
        """Those of the `booked` guard. In any other game no train has one."""
        trains, booked = self._state.trains, getattr(self._state.guard, "booked", ())
        if not booked:
            return _frozen(Bookings(*np.full((3, *trains.shape, 1), NOWHERE, np.int32)))
        return _frozen(Bookings(*_bookings(trains, booked.begun, booked.runs, booked.visits)))


_ON_MAP = np.array([on_map(state) for state in range(DONE + 1)])


def _read_only(array: Array) -> Array:
    """Through a read-only buffer, whose arrays numpy refuses to make writeable again."""
    return np.asarray(array.data.toreadonly())


def _frozen(arrays: T) -> T:
    return type(arrays)(*map(_read_only, arrays))


@kernel
def _bookings(trains: Any, begun: Array, runs: Any, visits: Array) -> Array:
    """The three fields of Bookings, (3, W, A, L). Nothing else here reads the guard's plans."""
    first, counts = np.zeros(trains.shape, np.int64), np.zeros(trains.shape, np.int64)
    for world, number in np.ndindex(trains.shape):
        run, train = runs[world, number], trains[world, number]
        if begun[world] and train.state != DONE:
            # The guard moves its cursors only when it next acts.
            moved = run.cleared and on_map(train.state)
            moved = moved and visits[world, number, run.cursor + 1].place == train.place
            first[world, number] = max(run.cursor + (1 if moved else 0), 0)
            counts[world, number] = run.length - first[world, number]
    found = np.full((3, *trains.shape, counts.max() + 1), NOWHERE, np.int32)
    for world in range(len(trains)):
        own_runs, own_visits = runs[world], visits[world]
        for number in range(trains.shape[1]):
            for at in range(counts[world, number]):
                index = first[world, number] + at
                found[0, world, number, at] = own_visits[number, index].place
                found[1, world, number, at] = own_visits[number, index].enters
                found[2, world, number, at] = leaves(own_runs, own_visits, number, index)
    return found
