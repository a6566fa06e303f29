"""Drawing track: cities of parallel platforms, and the lines between them.

While it is being laid, a cell is a set of links, each of which joins two of its sides.
"""

import heapq
import itertools
from typing import Any

import numpy as np

from covey.core.jit import Array, helper, kernel, subroutine
from covey.core.rng import below
from covey.envs.flatland.rail import COLUMN_STEP, EAST, NORTH, ROW_STEP, SOUTH, WEST

CITY = np.dtype(
    [
        ("row", "i8"),
        ("column", "i8"),
        ("facing", "i8"),  # its tracks run in this direction and the opposite one
        ("tracks", "i8"),
        ("gates", "i8"),  # the middle tracks, which lead out at both ends
    ]
)

# What a line pays to pass through a cell. They make the track about as dense as flatland-rl's.
_STEP_COST, _BEND_COST, _SHARING_COST = 10, 1, 2
_IMPOSSIBLE = -1


def _link_tables() -> tuple[Array, Array, Array]:
    pairs = list(itertools.combinations(range(4), 2))
    link = np.zeros((4, 4), np.int64)
    for number, (one, other) in enumerate(pairs):
        link[one, other] = link[other, one] = 1 << number
    sets = [[pair for pair in pairs if links & link[pair]] for links in range(64)]
    sides = [{side for pair in joined for side in pair} for joined in sets]

    def exists(links: int) -> bool:
        if len(sides[links]) < 4:  # plain track or a switch
            return len(sets[links]) < 3
        bends = [pair for pair in sets[links] if sum(pair) % 2]
        crossing = len(sets[links]) - len(bends) == 2
        return crossing and len({side for pair in bends for side in pair}) == 2 * len(bends)

    completed, bits = np.full(64, _IMPOSSIBLE), np.zeros(64, np.uint16)
    for links in range(64):
        fits = [m for m in range(64) if m & links == links and sides[m] == sides[links]]
        completed[links] = min(filter(exists, fits), key=int.bit_count, default=_IMPOSSIBLE)
        for one, other in sets[links]:
            for entry, way_out in ((one, other), (other, one)):
                bits[links] |= 1 << (15 - 4 * ((entry + 2) % 4) - way_out)
    return link, completed, bits


#: The link between two sides; the least real piece of track with given links; its 16 bits.
_LINK, _COMPLETED, TRACK_BITS = _link_tables()


@kernel
def scatter_cities(rng: Array, height: int, width: int, radius: int, count: int) -> Array:
    """Up to `count` centres (n, 2), which leave room for lines to pass between the cities."""
    margin = radius + 1
    free = np.zeros((height, width), np.bool_)
    free[margin : height - margin, margin : width - margin] = True
    centres = np.empty((count, 2), np.int64)
    for city in range(count):
        cells = np.flatnonzero(free)
        if len(cells) == 0:
            return centres[:city]
        row, column = divmod(cells[below(rng, 0, len(cells))], width)
        centres[city, 0], centres[city, 1] = row, column
        top, left = max(row - 2 * margin, 0), max(column - 2 * margin, 0)
        free[top : row + 2 * margin + 1, left : column + 2 * margin + 1] = False
    return centres


@helper
def _bearing(rows: int, columns: int) -> int:
    if abs(rows) >= abs(columns):
        return NORTH if rows < 0 else SOUTH
    return WEST if columns < 0 else EAST


@helper
def nearest_city(cities: Array, city: int, direction: int) -> int:
    """The nearest that lies in `direction`, or -1. A negative direction means any."""
    nearest, least = -1, 0
    for other in range(len(cities)):
        rows = cities[other].row - cities[city].row
        columns = cities[other].column - cities[city].column
        wanted = other != city and (direction < 0 or _bearing(rows, columns) == direction)
        if wanted and (nearest < 0 or abs(rows) + abs(columns) < least):
            nearest, least = other, abs(rows) + abs(columns)
    return nearest


@kernel
def face_neighbours(cities: Array) -> None:
    for number, city in enumerate(cities):
        other = cities[nearest_city(cities, number, -1)]
        city.facing = _bearing(other.row - city.row, other.column - city.column)


@helper
def _first_gate(city: Any) -> int:
    return (city.tracks - city.gates) // 2


@helper
def track_cell(city: Any, track: int, direction: int, depth: int) -> tuple[int, int]:
    """The cell of a city's `track` that is `depth` cells from its platform in `direction`."""
    across = track - _first_gate(city)
    if direction % 2 == 0:
        return city.row + depth * ROW_STEP[direction], city.column + across
    return city.row + across, city.column + depth * COLUMN_STEP[direction]


@helper
def _build_city(links: Array, city: Any, radius: int) -> None:
    """Towards each end, every track crosses over to its neighbour on the side of the middle."""
    half, first_gate = city.tracks // 2, _first_gate(city)
    for outward in (city.facing, (city.facing + 2) % 4):
        inward, higher = (outward + 2) % 4, EAST if outward % 2 == 0 else SOUTH
        for track in range(city.tracks):
            if track < half:
                neighbour, side, end = track + 1, higher, radius - 1 - half + track
            else:
                neighbour, side = track - 1, (higher + 2) % 4
                end = radius - 1 if track == half else radius - 2 + half - track
            is_gate = first_gate <= track < first_gate + city.gates
            for depth in range(radius + 1 if is_gate else end):
                links[track_cell(city, track, outward, depth)] |= _LINK[inward, outward]
            links[track_cell(city, track, outward, end)] |= _LINK[inward, side]
            links[track_cell(city, neighbour, outward, end)] |= _LINK[(side + 2) % 4, outward]


@helper
def _nearest_gate(city: Any, radius: int, row: int, column: int) -> tuple[int, int, int]:
    """Its cell, and the heading with which a train comes in."""
    nearest, least = (0, 0, 0), -1
    for outward in (city.facing, (city.facing + 2) % 4):
        for gate in range(city.gates):
            to_row, to_column = track_cell(city, _first_gate(city) + gate, outward, radius)
            distance = abs(to_row - row) + abs(to_column - column)
            if least < 0 or distance < least:
                nearest, least = (to_row, to_column, (outward + 2) % 4), distance
    return nearest


@subroutine
def _lay_line(
    links: Array, built_up: Array, start: tuple[int, int, int], end: tuple[int, int, int]
) -> bool:
    """A* from `start` to `end`, each a cell and the heading into it, by real pieces of track."""
    height, width = links.shape
    first, last = (
        (start[0] * width + start[1]) * 4 + start[2],
        (end[0] * width + end[1]) * 4 + end[2],
    )
    cost, came_from = np.zeros(links.size * 4, np.int32), np.empty(links.size * 4, np.int32)
    cost[first] = 1  # 0 means not reached
    frontier = [first]  # each entry is estimate * len(cost) + node
    while frontier:
        node = heapq.heappop(frontier) % len(cost)
        if node == last:
            break
        row, column, heading = node // 4 // width, node // 4 % width, node % 4
        for turn in range(-1, 2):
            direction = (heading + turn) % 4
            to_row, to_column = row + ROW_STEP[direction], column + COLUMN_STEP[direction]
            if not (0 <= to_row < height and 0 <= to_column < width):
                continue
            beyond = (to_row * width + to_column) * 4 + direction
            piece = _COMPLETED[links[row, column] | _LINK[(heading + 2) % 4, direction]]
            if piece == _IMPOSSIBLE or (built_up[to_row, to_column] and beyond != last):
                continue
            total = cost[node] + _STEP_COST + _BEND_COST * abs(turn)
            total += _SHARING_COST if links[row, column] else 0
            if cost[beyond] == 0 or total < cost[beyond]:
                cost[beyond], came_from[beyond] = total, node
                estimate = total + _STEP_COST * (abs(end[0] - to_row) + abs(end[1] - to_column))
                heapq.heappush(frontier, estimate * len(cost) + beyond)
    if cost[last] == 0:
        return False
    while last != first:
        direction, last = last % 4, np.int64(came_from[last])
        row, column = last // 4 // width, last // 4 % width
        piece = _COMPLETED[links[row, column] | _LINK[(last + 2) % 4, direction]]
        if piece == _IMPOSSIBLE:  # the line has crossed itself
            return False
        links[row, column] = piece
    return True


@kernel
def lay_track(links: Array, cities: Array, radius: int) -> bool:
    """Fill `links` (height, width), and say whether every gate got its line.

    A line leaves each gate for the nearest city ahead or, failing that, to a side or behind.
    """
    built_up = np.zeros(links.shape, np.bool_)
    for city in cities:
        top, left = city.row - radius, city.column - radius
        built_up[top : top + 2 * radius + 1, left : left + 2 * radius + 1] = True
        _build_city(links, city, radius)
    for number, city in enumerate(cities):
        for outward in (city.facing, (city.facing + 2) % 4):
            other = -1
            for turn in (0, 3, 1, 2):
                other = nearest_city(cities, number, (outward + turn) % 4) if other < 0 else other
            for gate in range(city.gates):
                row, column = track_cell(city, _first_gate(city) + gate, outward, radius + 1)
                end = _nearest_gate(cities[other], radius, row, column)
                if not _lay_line(links, built_up, (row, column, outward), end):
                    return False
    return True


@kernel
def platforms(cities: Array, index: Array) -> Array:
    """(S, 2): the two places of each track's middle cell, city after city."""
    count = 0
    for city in cities:
        count += city.tracks
    places, count = np.empty((count, 2), np.int64), 0
    for city in cities:
        for track in range(city.tracks):
            row, column = track_cell(city, track, city.facing, 0)
            for way in range(2):
                places[count, way] = index[row, column, city.facing % 2 + 2 * way]
            count += 1
    return places
