"""Pictures of a pursuit, drawn without a display."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.core.jit import Array
from covey.envs.pursuit.level import Level, Map
from covey.envs.pursuit.rules.board import HEAD, TAIL, Board, captures, row_of, steps_to_node
from covey.envs.pursuit.rules.distances import FAR, Adjacency, adjacency, distances
from covey.envs.pursuit.rules.state import CAUGHT, ESCAPED, TIMED_OUT, State

SIZE, MARGIN, CAPTION = 480, 28, 32
PAPER, STREET, INK = "#fbfaf7", "#b9bdc4", "#22262e"
EXIT, DEFENDER, ATTACKER = "#2e9e5b", "#2563c9", "#e0452b"
_SCALE = 2  # drawn large and then reduced, since Pillow does not smooth lines
_WHOLE_MAP_NODES = 1000  # a larger map shows only the part around the attacker
_LABELLED_EDGES = 240  # with more one-way edges, their times would hide each other
_ENDINGS = {CAUGHT: "caught", ESCAPED: "escaped", TIMED_OUT: "out of time"}


def render(
    level: Level, state: State, world: int, sides: tuple[str, str] = (DEFENDER, ATTACKER)
) -> Array:
    """`sides` are the colours of the defenders and of the attacker."""
    played, first = level.locate(state.trail[world, 0])
    streets, points, radius = _background(played, sides)
    image = streets.copy()
    draw = ImageDraw.Draw(image)
    time = int(state.time[world])
    board, posts = played.board, state.defenders[world, : played.shape.defenders] - first
    if board.capture_distance:
        covered = captures(board, posts, np.arange(len(points), dtype=np.int32)).any(axis=0)
        for point in points[covered]:
            draw.circle(tuple(point), radius * 0.6, None, sides[0], _SCALE)
    trail = [
        tuple(point) for point in _pixels(board, points, state.trail[world, : time + 1] - first)
    ]
    draw.line(trail, sides[1], round(radius / 2), joint="curve")
    for point in _pixels(board, points, posts):
        draw.circle(tuple(point), radius, sides[0], PAPER, _SCALE)
    draw.circle(trail[-1], radius * 0.7, sides[1], PAPER, _SCALE)
    caption = f"step {time} of {played.shape.horizon}"
    if ending := _ENDINGS.get(int(state.outcome[world])):
        caption += f": {ending}"
    draw.text((MARGIN * _SCALE, (SIZE + 8) * _SCALE), caption, INK, _font(), "lm")
    return np.array(image.reduce(_SCALE))


def _pixels(board: Board, points: Array, positions: Array) -> Array:
    """Along a lane, as far as its time has passed."""
    rows = row_of(board, positions)
    tail, head = points[board.ends[rows, TAIL]], points[board.ends[rows, HEAD]]
    return (
        head + (tail - head) * (steps_to_node(board, positions) / (board.points[rows] + 1))[:, None]
    )


@functools.cache
def _font(size: int = 15) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _SCALE)


@functools.lru_cache(maxsize=4)
def _background(level: Map, sides: tuple[str, str]) -> tuple[Image.Image, Array, float]:
    """The streets and exits, each node's pixel, and the radius of a marker."""
    scenario = level.scenario
    streets, (edges, times) = scenario.streets, scenario.streets.arrays()
    size = len(streets.ids)
    both_ways = adjacency(size, np.concatenate([edges, edges[:, ::-1]]), np.tile(times, 2))
    near = np.ones(size, np.bool_)
    if size > _WHOLE_MAP_NODES:
        start = np.array([scenario.attacker_start])
        near = distances(*both_ways, start, start[:0]) <= scenario.horizon
        near[[*scenario.defender_starts, *scenario.exits]] = True
    where = np.array(streets.positions) if streets.positions else _lay_out(both_ways, near)
    where = where * [1, -1]
    low, high = where[near].min(axis=0), where[near].max(axis=0)
    points = (where - (low + high) / 2) / ((high - low).max() or 1) * (SIZE - 2 * MARGIN)
    points = (points + SIZE / 2).clip(-10 * SIZE, 10 * SIZE) * _SCALE

    radius = float(np.clip(90 / np.sqrt(near.sum()), 6, 12)) * _SCALE
    image = Image.new("RGB", (SIZE * _SCALE, (SIZE + CAPTION) * _SCALE), PAPER)
    draw = ImageDraw.Draw(image)
    for a, b in edges[near[edges].all(axis=1)]:
        draw.line([*points[a], *points[b]], STREET, round(radius / 6))
    if streets.times and len(edges) <= _LABELLED_EDGES:
        back = dict(zip(streets.edges, streets.times, strict=True))
        for (a, b), time in back.items():
            # Where the two ways differ, each one's time stands nearer to its start.
            middle = points[a] + (points[b] - points[a]) * (
                0.5 if back.get((b, a), time) == time else 0.3
            )
            draw.text(
                tuple(middle),
                str(time),
                INK,
                _font(10),
                "mm",
                stroke_width=_SCALE,
                stroke_fill=PAPER,
            )
    for point in points[near] if near.sum() <= 500 else ():
        draw.circle(tuple(point), radius / 3.5, STREET)
    for point in points[list(scenario.exits)]:
        draw.rectangle([*(point - radius * 1.2), *(point + radius * 1.2)], None, EXIT, 3 * _SCALE)
    right = (SIZE - MARGIN) * _SCALE
    legend = [("exits", EXIT), ("defenders", sides[0]), ("attacker", sides[1])]
    for word, colour in legend[not scenario.exits :]:
        draw.text((right, (SIZE + 8) * _SCALE), word, colour, _font(), "rm")
        right -= round(draw.textlength(word + "   ", _font()))
    return image, points, radius


def _lay_out(graph: Adjacency, shown: Array) -> Array:
    """Positions (N, 2) whose distances resemble those in the graph, by pivot scaling."""
    nodes = np.flatnonzero(shown)
    pivots = nodes[np.linspace(0, len(nodes) - 1, min(len(nodes), 50)).astype(int)]
    hops = np.stack([distances(*graph, pivot, pivot[:0]) for pivot in pivots[:, None]], 1)[nodes]
    squares = np.minimum(hops, hops[hops < FAR].max() + 1).astype(float) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    vectors, lengths, _ = np.linalg.svd(squares, full_matrices=False)
    flat = vectors[:, :2] * np.sqrt(lengths[:2])
    # Nodes with equal distances to every pivot would hide each other.
    jitter = np.random.default_rng(0).normal(size=flat.shape) * np.ptp(flat) / (4 * len(nodes) + 20)
    where = np.zeros((len(shown), 2))
    where[nodes] = flat + jitter
    return where
