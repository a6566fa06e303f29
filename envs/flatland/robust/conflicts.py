"""The `timed` and `timeless` guards, which stop a train for a conflict on its shortest path.

`wanted` (N,) is the place that each train's action would enter in this step, or NOWHERE. `order`
lists the trains on the map and then those that would depart, each by priority. Both guards mark
in `reasons` the trains that must give way. Neither rules out a deadlock.
"""

import numpy as np

from covey.core.jit import Array, subroutine
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import NOWHERE, UNREACHABLE
from covey.envs.flatland.robust.state import CONFLICT
from covey.envs.flatland.routes import next_place
from covey.envs.flatland.state import on_map

#: A train in one cell, with times in steps from now. `earlier` is the cell's previous stay.
STAY = np.dtype(
    [("rank", "i4"), ("heading", "i4"), ("enters", "i8"), ("leaves", "i8"), ("earlier", "i8")]
)
NO_STAY = -1


@subroutine
def predicted_paths(
    level: Tables, trains: Array, wanted: Array, order: Array
) -> tuple[Array, Array]:
    """Each train's place, proposed move and shortest path: `paths[ends[r]:ends[r + 1]]` by rank."""
    moves, distances = level.moves, level.distances
    ends = np.zeros(len(order) + 1, np.int64)
    for rank, number in enumerate(order):
        moving = on_map(trains[number].state) and wanted[number] != NOWHERE
        place = wanted[number] if moving else trains[number].place
        left = distances[level.services[number].goal, place]
        ends[rank + 1] = ends[rank] + 1 + moving + (0 if left == UNREACHABLE else left)
    paths = np.empty(ends[-1], np.int32)
    for rank, number in enumerate(order):
        first, goal = ends[rank], level.services[number].goal
        paths[first] = trains[number].place
        if on_map(trains[number].state) and wanted[number] != NOWHERE:
            first += 1
            paths[first] = wanted[number]
        for index in range(first + 1, ends[rank + 1]):
            paths[index] = next_place(moves, distances, goal, paths[index - 1])
    return paths, ends


@subroutine
def timed(level: Tables, trains: Array, wanted: Array, order: Array, reasons: Array) -> None:
    """A train gives way to any before it in `order` that it is predicted to meet.

    Two meet when one enters a cell that the other holds at that step or the one before, with
    another heading.
    """
    places, unit = level.places, level.terms.unit
    paths, ends = predicted_paths(level, trains, wanted, order)
    stays, latest = np.empty(len(paths), STAY), np.full(2 * level.terms.cells, NO_STAY, np.int32)
    for rank, number in enumerate(order):
        train, speed = trains[number], level.services[number].max_speed
        enters = 0 if on_map(train.state) else 1  # departing takes a step
        delay, meets = enters + train.broken, False
        for index in range(ends[rank], ends[rank + 1]):
            place, stay = places[paths[index]], stays[index]
            ahead = (index - ends[rank] + 1) * unit - train.progress
            stay.rank, stay.heading, stay.enters = rank, place.heading, enters
            stay.leaves = enters + 1 if index + 1 == ends[rank + 1] else delay - (-ahead // speed)
            stay.earlier, latest[place.resource] = latest[place.resource], index
            enters, before = stay.leaves, stay.earlier
            while before != NO_STAY and not meets and wanted[number] != NOWHERE:
                other = stays[before]
                touching = stay.enters <= other.leaves and other.enters <= stay.leaves
                meets = touching and other.heading != stay.heading and other.rank != rank
                before = other.earlier
        if meets:
            reasons[number] = CONFLICT


@subroutine
def timeless(level: Tables, trains: Array, wanted: Array, order: Array, reasons: Array) -> None:
    """In `order`, a train reserves its whole path, unless it would run against a reservation."""
    places = level.places
    paths, ends = predicted_paths(level, trains, wanted, order)
    reserved = np.zeros((2 * level.terms.cells, 4), np.bool_)  # by the heading on entry
    for rank, number in enumerate(order):
        first, end, opposed = ends[rank], ends[rank + 1], False
        for index in range(first, end - 1):
            # On a curve the opposite of a heading is that of the way out, not of the way in.
            oncoming = (places[paths[index + 1]].heading + 2) % 4
            opposed |= reserved[places[paths[index]].resource, oncoming]
        if opposed:
            end = first + on_map(trains[number].state)
            if wanted[number] != NOWHERE:
                reasons[number] = CONFLICT
        for index in range(first, end):
            reserved[places[paths[index]].resource, places[paths[index]].heading] = True
