"""The track, as tables over places. A place is a cell together with a train's heading in it.

A cell's 16 bits are flatland-rl's: four for each heading, north first, that say in which
directions a train with that heading may leave.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.jit import Array, helper, kernel

NORTH, EAST, SOUTH, WEST = range(4)
ROW_STEP, COLUMN_STEP = (-1, 0, 1, 0), (0, 1, 0, -1)
DO_NOTHING, LEFT, FORWARD, RIGHT, STOP = range(5)
ACTIONS = 5
NOWHERE = -1
UNREACHABLE = 2**30
DIAMOND_CROSSING = 0b1000_0100_0010_0001

MAX_SIDE = 1000
MAX_DISTANCES = 100_000_000  # different targets times places

PLACE = np.dtype(
    [
        ("row", "i4"),
        ("column", "i4"),
        ("heading", "i4"),
        ("cell", "i4"),  # numbers only the cells that have places
        ("resource", "i4"),  # holds one train: the cell, or one deck of a level-free crossing
        ("exits", "i4"),  # how many ways lead on
        ("track", "i4"),  # the cell's 16 bits
        ("ways", "i4"),  # how many of those bits are set
    ]
)


class Rail:
    """P places. Where track breaks off, the place that it points to is listed, with no exits."""

    def __init__(
        self, grid: Array, level_free: Array, across: Sequence[Sequence[int]] = ()
    ) -> None:
        """`grid` is (height, width), and `level_free` lists (row, column) pairs within it.

        `across` are the (row, column, heading) of further places, from which no track leads.
        """
        self.across = across
        self.grid = np.array(grid, np.uint16)
        self.level_free = np.array(level_free, np.int64).reshape(-1, 2)
        self.grid.flags.writeable = self.level_free.flags.writeable = False
        decked = np.zeros(self.grid.shape, np.bool_)
        decked[tuple(self.level_free.T)] = True
        used = np.zeros((*self.grid.shape, 4), np.bool_)
        for place in across:
            used[tuple(place)] = True
        #: (height, width, 4): the place of each cell and heading, or NOWHERE.
        self.index = _number_places(self.grid, used)
        self.places = np.zeros(self.index.max() + 1, PLACE)
        #: (P, 4): the place beyond the exit in each direction, or NOWHERE.
        self.neighbours = np.full((len(self.places), 4), NOWHERE, np.int32)
        #: (P, 5): where each action leads, or NOWHERE if it is impossible.
        self.moves = np.full((len(self.places), ACTIONS), NOWHERE, np.int32)
        _describe_places(self.grid, decked, self.index, self.places, self.neighbours)
        _list_moves(self.places, self.neighbours, self.moves)
        # A level makes them read-only, and a kernel is compiled again for each of the two kinds.
        self.neighbours.flags.writeable = self.moves.flags.writeable = False
        self.cells = int(self.places["cell"].max(initial=-1)) + 1

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Rail, (self.grid, self.level_free, self.across)

    def place(self, row: int, column: int, heading: int) -> int:
        """NOWHERE unless a train can stand in that cell with that heading."""
        if row >= self.grid.shape[0] or column >= self.grid.shape[1]:
            return NOWHERE
        place = int(self.index[row, column, heading])
        return place if place != NOWHERE and self.places["exits"][place] else NOWHERE

    def coordinates(self, place: int) -> list[int]:
        """Row, column and heading."""
        return list(self.places[place].item()[:3])

    def distances(self, goals: Sequence[Sequence[int]]) -> Array:
        """(len(goals), P): the moves from each place to the nearest place of each goal."""
        if len(goals) * len(self.places) > MAX_DISTANCES:
            raise ValueError(
                f"{len(goals):,} targets on {len(self.places):,} places of track is past the "
                f"limit of {MAX_DISTANCES:,} for their product; use fewer targets or less track"
            )
        distances = np.full((len(goals), len(self.places)), UNREACHABLE, np.int32)
        for row, places in zip(distances, goals, strict=True):
            row[list(places)] = 0
        _spread_distances(self.neighbours, distances)
        return distances


def faces_across(grid: Any, row: int, column: int, heading: int) -> bool:
    """Whether that cell of `grid` has track, but none for a train with that heading."""
    track = grid[row][column] if 0 <= row < len(grid) and 0 <= column < len(grid[row]) else 0
    return track != 0 and not any(leads(int(track), heading, way) for way in range(4))


@helper
def leads(track: int, heading: int, direction: int) -> bool:
    return (track >> (15 - 4 * heading - direction)) & 1 == 1


@kernel
def _number_places(grid: Array, used: Array) -> Array:
    height, width = grid.shape
    for row in range(height):
        for column in range(width):
            for way in range(16 if grid[row, column] else 0):
                heading, direction = way // 4, way % 4
                if leads(grid[row, column], heading, direction):
                    used[row, column, heading] = True
                    to_row, to_column = row + ROW_STEP[direction], column + COLUMN_STEP[direction]
                    if 0 <= to_row < height and 0 <= to_column < width:
                        used[to_row, to_column, direction] = True
    index, count = np.empty(used.size, np.int32), 0
    for number, is_used in enumerate(used.ravel()):
        index[number] = count if is_used else NOWHERE
        count += int(is_used)
    return index.reshape(used.shape)


@kernel
def _describe_places(
    grid: Array, decked: Array, index: Array, places: Array, neighbours: Array
) -> None:
    height, width = grid.shape
    cell = 0
    for row in range(height):
        for column in range(width):
            track, has_places = grid[row, column], False
            for heading in range(4):
                number = index[row, column, heading]
                if number == NOWHERE:
                    continue
                place, has_places = places[number], True
                place.row, place.column, place.heading = row, column, heading
                place.cell, place.track = cell, track
                place.resource = 2 * cell + (heading % 2 if decked[row, column] else 0)
                for bit in range(16):
                    place.ways += (track >> bit) & 1
                for direction in range(4):
                    to_row, to_column = row + ROW_STEP[direction], column + COLUMN_STEP[direction]
                    if leads(track, heading, direction):
                        place.exits += 1
                        if 0 <= to_row < height and 0 <= to_column < width:
                            neighbours[number, direction] = index[to_row, to_column, direction]
            cell += has_places


@helper
def only_exit(track: int, heading: int) -> int:
    direction = 0
    while direction < WEST and not leads(track, heading, direction):
        direction += 1
    return direction


@kernel
def _list_moves(places: Array, neighbours: Array, moves: Array) -> None:
    """With one exit every action takes it. At a switch, a turn that is missing goes straight."""
    for number, place in enumerate(places):
        for action in range(ACTIONS):
            turn = -1 if action == LEFT else 1 if action == RIGHT else 0
            direction = (place.heading + turn) % 4
            if place.exits == 1:
                direction = only_exit(place.track, place.heading)
            elif not leads(place.track, place.heading, direction):
                direction = place.heading
            beyond = neighbours[number, direction]
            if beyond != NOWHERE and places[beyond].exits > 0:
                moves[number, action] = beyond


@kernel
def _spread_distances(neighbours: Array, distances: Array) -> None:
    """Breadth first and backwards, from the zeros in each row."""
    count = len(neighbours)
    sources, fan_in = np.empty((count, 4), np.int32), np.zeros(count, np.int32)
    for place in range(count):
        for direction in range(4):
            beyond = neighbours[place, direction]
            if beyond != NOWHERE:
                sources[beyond, fan_in[beyond]] = place
                fan_in[beyond] += 1
    queue = np.empty(count, np.int32)
    for goal in range(len(distances)):
        head = tail = 0
        for place in range(count):
            if distances[goal, place] == 0:
                queue[tail] = place
                tail += 1
        while head < tail:
            place = queue[head]
            head += 1
            for number in range(fan_in[place]):
                source = sources[place, number]
                if distances[goal, source] == UNREACHABLE:
                    distances[goal, source] = distances[goal, place] + 1
                    queue[tail] = source
                    tail += 1
