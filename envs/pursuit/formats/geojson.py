"""GeoJSON's lines as streets. They meet where they share a point."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from covey.core.options import short_repr
from covey.envs.pursuit.formats.edge_lists import end_columns
from covey.envs.pursuit.formats.road_graph import RoadGraph, road_graph
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.rules.scenario import Node, node_id, typed_node

Point = tuple[float, float]

_EARTH_RADIUS = 6_371_009  # metres
_NAMES_A_POINT = 1.01  # OpenStreetMap has the odd two nodes on one spot


class Street(NamedTuple):
    lines: list[list[Point]]
    properties: Mapping[str, Any]


class Stretch(NamedTuple):
    """An edge: a street, or its part between two junctions."""

    ends: tuple[Any, Any]
    length: float
    street: int


def is_geojson(content: Mapping[Any, Any]) -> bool:
    return content.get("type") in ("FeatureCollection", "Feature")


def from_geojson(
    content: Mapping[Any, Any], weight: Weight, directed: bool | None, columns: Any
) -> RoadGraph:
    features = content.get("features") if "features" in content else [content]
    if not isinstance(features, list) or not (streets := list(_streets(features))):
        raise ValueError("it has no feature that is a LineString; give the file of the streets")
    length = _metres if _in_degrees(streets) else math.dist

    def along(line: list[Point]) -> float:
        return sum(map(length, line, line[1:]))

    wholes = [sum(map(along, street.lines)) for street in streets]
    if named := _named_ends(streets, columns):
        ends, positions = named
        stretches = [Stretch(own, wholes[at], at) for at, own in enumerate(ends)]
    else:
        stretches = [Stretch((p[0], p[-1]), along(p), at) for at, p in _between_junctions(streets)]
        positions = {point: point for own in stretches for point in own.ends}
    edges = [(*own.ends, streets[own.street].properties) for own in stretches]
    if weight.reads("length") and not any(any(map(weight.reads, s.properties)) for s in streets):
        times = weight.times((*own.ends, {"length": own.length}) for own in stretches)
    elif times := weight.times(edges):
        shares = (own.length / wholes[own.street] if own.length else 1 for own in stretches)
        times = [time * share for time, share in zip(times, shares, strict=True)]
    return road_graph(edges, times, directed, positions=positions, options=("directed", "columns"))


def _streets(features: list[Any]) -> Iterator[Street]:
    """Points and areas are passed over."""
    for number, feature in enumerate(features):
        try:
            geometry = feature["geometry"] or {"type": None}
            if (kind := geometry["type"]) not in ("LineString", "MultiLineString"):
                continue
            parts = [geometry["coordinates"]] if kind == "LineString" else geometry["coordinates"]
            lines = [[(float(x), float(y)) for x, y, *_ in part] for part in parts if part]
            if not all(len(own) > 1 and math.isfinite(sum(map(sum, own))) for own in lines):
                raise ValueError
            properties = dict(feature.get("properties") or {})
        except (LookupError, TypeError, ValueError, OverflowError):
            raise ValueError(
                f"feature {number} (from 0) is damaged; it needs a geometry, and a line needs two "
                "or more points [x, y]"
            ) from None
        if lines:
            yield Street(lines, properties)


def _in_degrees(streets: list[Street]) -> bool:
    """The standard has only those, but GDAL also writes projected coordinates."""
    points = (point for street in streets for line in street.lines for point in line)
    return all(abs(x) <= 360 and abs(y) <= 90 for x, y in points)


def _metres(start: Point, end: Point) -> float:
    """Along a great circle."""
    east, north = (math.radians(b - a) for a, b in zip(start, end, strict=True))
    narrowing = math.cos(math.radians(start[1])) * math.cos(math.radians(end[1]))
    haversine = math.sin(north / 2) ** 2 + narrowing * math.sin(east / 2) ** 2
    return 2 * _EARTH_RADIUS * math.asin(math.sqrt(min(haversine, 1)))


def _named_ends(
    streets: list[Street], columns: Any
) -> tuple[list[tuple[Node, Node]], dict[Node, Point]] | None:
    """By `columns`, or by two properties in the usual words if they name the lines' end points.

    Then they are no house numbers or cross streets, and they are in the order of the line.
    """
    keys = list(streets[0].properties)
    if columns and (isinstance(columns[0], int) or not end_columns(keys, columns)):
        raise ValueError(
            f"its lines have the properties {short_repr(keys)}, and not {short_repr(columns)}; "
            "give two of their names as columns, or leave it out"
        )
    points = [(street.lines[0][0], street.lines[-1][-1]) for street in streets]
    for source, target in end_columns(keys, columns, len(keys)):
        try:
            ends = [(_node(s, keys[source]), _node(s, keys[target])) for s in streets]
        except ValueError:
            if columns:
                raise
            continue
        placed = list(zip(itertools.chain(*ends), itertools.chain(*points), strict=True))
        positions = dict(placed)
        at_one_point = all(positions[node] == point for node, point in placed)
        few_enough = len(positions) <= _NAMES_A_POINT * len(set(positions.values()))
        if columns or (at_one_point and few_enough):
            return ends, positions
    return None


def _node(street: Street, key: str) -> Node:
    if (name := street.properties.get(key)) in (None, ""):
        raise ValueError(f"the line from {street.lines[0][0]} has no {short_repr(key)}; fill it in")
    return typed_node(name) if isinstance(name, str) else node_id(name)


def _between_junctions(streets: list[Street]) -> Iterator[tuple[int, list[Point]]]:
    """Each line after its street's index, cut where another ends, crosses it or leaves it."""
    lines = [(at, line) for at, street in enumerate(streets) for line in street.lines]
    beside = defaultdict(set)
    for _, line in lines:
        for a, b in itertools.pairwise(line):
            if a != b:
                beside[a].add(b)
                beside[b].add(a)
    junctions = {point for point, others in beside.items() if len(others) > 2}
    junctions.update(line[end] for _, line in lines for end in (0, -1))
    for at, line in lines:
        cuts = [number for number, point in enumerate(line) if point in junctions]
        yield from ((at, line[start : end + 1]) for start, end in itertools.pairwise(cuts))
