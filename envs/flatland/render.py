"""A picture of one world: track, targets and trains."""

import colorsys
import functools
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.level import Level
from covey.envs.flatland.rail import COLUMN_STEP, ROW_STEP, Rail
from covey.envs.flatland.state import DONE, MALFUNCTION, MOVING, STOPPED, State

Colour = tuple[int, int, int]

_GROUND, _TRACK, _BRIDGE, _INK = (246, 244, 238), (130, 130, 135), (200, 215, 235), (30, 30, 35)
_ALARM, _WHITE = (215, 25, 25), (255, 255, 255)
_SIDE, _CAPTION, _LEAST_WIDTH = 760, 26, 420  # pixels
_SMOOTHING = 2  # drawn this much larger, and then reduced
_NUMBERED_FROM = 16  # pixels a cell


def render(state: State, world: int, shape: tuple[int, int]) -> Array:
    """Trains are arrows in their target's colour. `shape` is the largest map of the game."""
    level, rows = state.levels[world], slice(world, world + 1 or None)
    trains = state.trains[world, : level.trains]
    stuck = find_deadlocks(addresses(state.levels[rows]), state.trains[rows])[0]
    pixels = min(max(_SIDE // max(shape), 4), 40)
    cell = pixels * _SMOOTHING
    image = Image.new("RGB", (shape[1] * cell, shape[0] * cell), _GROUND)
    image.paste(draw_track(level.rail, cell))
    draw = ImageDraw.Draw(image)
    _draw_stations(draw, level, trains, cell)
    font = ImageFont.load_default(cell * 0.42) if pixels >= _NUMBERED_FROM else None
    for number in np.flatnonzero((trains["state"] >= MOVING) & (trains["state"] < DONE)):
        row, column, heading = level.rail.coordinates(trains["place"][number])
        x, y = (column + 0.5) * cell, (row + 0.5) * cell
        colour = _goal_colour(level.timetable.services["goal"][number])
        _draw_train(draw, x, y, heading, cell, colour, trains["state"][number], stuck[number])
        if font:
            draw.text((x, y), str(number), _INK, font, "mm")

    size = max(shape[1] * pixels, _LEAST_WIDTH), shape[0] * pixels + _CAPTION
    frame = Image.new("RGB", size, _GROUND)
    frame.paste(image.reduce(_SMOOTHING), (0, _CAPTION))
    caption = (
        f"step {state.time[world]}/{level.horizon}    "
        f"arrived {(trains['state'] == DONE).sum()}/{level.trains}    "
        f"waiting {(trains['state'] < MOVING).sum()}    deadlocked {stuck.sum()}"
    )
    ImageDraw.Draw(frame).text((6, 5), caption, _INK, ImageFont.load_default(14))
    return np.array(frame)


def _goal_colour(goal: int) -> Colour:
    hue = 0.08 + 0.8 * ((0.6 + goal * 0.618034) % 1)  # far apart, and never the red of alarms
    red, green, blue = (int(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 0.95))
    return red, green, blue


@functools.lru_cache(maxsize=1)
def draw_track(rail: Rail, cell: int) -> Image.Image:
    image = Image.new("RGB", (rail.grid.shape[1] * cell, rail.grid.shape[0] * cell), _GROUND)
    draw = ImageDraw.Draw(image)
    for row, column in rail.level_free * cell:
        draw.rectangle((column, row, column + cell, row + cell), _BRIDGE)
    along = np.linspace(0, 1, 7)[:, None]
    sides = np.array([COLUMN_STEP, ROW_STEP]).T / 2
    for row, column in np.argwhere(rail.grid):
        for way in range(16):
            if rail.grid[row, column] >> (15 - way) & 1:
                # A Bezier curve from side to side, which the cell's centre pulls on.
                curve = -sides[way // 4] * (1 - along) ** 2 + sides[way % 4] * along**2
                points = (curve + np.array([column, row]) + 0.5) * cell
                draw.line(points.ravel().tolist(), _TRACK, max(cell // 8, 2), "curve")
    return image


def _draw_stations(draw: ImageDraw.ImageDraw, level: Level, trains: Array, cell: int) -> None:
    """Squares are targets, rings are starts with trains to come, and dots are stops."""
    timetable = level.timetable

    def box(place: int, radius: float) -> list[float]:
        row, column, _ = level.rail.coordinates(place)
        return [(at + 0.5 + sign * radius) * cell for sign in (-1, 1) for at in (column, row)]

    for place in np.unique(timetable.stops["place"][timetable.stops["place"] >= 0]):
        draw.ellipse(box(place, 0.16), _INK)
    for place in np.unique(trains["place"][trains["state"] < MOVING]):
        draw.ellipse(box(place, 0.28), _WHITE, _INK, max(cell // 16, 1))
    for goal, places in enumerate(timetable.goals):
        for place in places:
            draw.rectangle(box(place, 0.3), _goal_colour(goal), _INK, max(cell // 24, 1))


def _draw_train(
    draw: ImageDraw.ImageDraw,
    x: float,
    y: float,
    heading: int,
    cell: int,
    colour: Colour,
    state: int,
    stuck: bool,
) -> None:
    """The outline is thick when it stands and red when deadlocked. A ring means a malfunction."""
    if state == MALFUNCTION:
        reach = 0.72 * cell
        draw.ellipse((x - reach, y - reach, x + reach, y + reach), None, _ALARM, max(cell // 9, 2))
    sine, cosine = math.sin(heading * math.pi / 2), math.cos(heading * math.pi / 2)
    arrow = [(0, -0.56), (0.38, -0.14), (0.38, 0.42), (-0.38, 0.42), (-0.38, -0.14)]
    points = [
        (x + (a * cosine - b * sine) * cell, y + (a * sine + b * cosine) * cell) for a, b in arrow
    ]
    width = max(cell // (10 if stuck or state == STOPPED else 24), 1)
    draw.polygon(points, colour, _ALARM if stuck else _INK, width)
