"""A graph as every reader gives it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from covey.envs.pursuit.formats.directions import one_way_edges
from covey.envs.pursuit.formats.weights import Edge


@dataclass(frozen=True)
class RoadGraph:
    edges: list[tuple[Any, Any]]  # with any loops and repeats
    directed: bool
    times: list[float] | None = None  # of each edge, in the graph's own unit
    nodes: Collection[Any] = ()  # also those that no edge has
    positions: Mapping[Any, tuple[float, float]] | None = None
    attributes: Mapping[Any, Any] = field(default_factory=dict)  # among which may be the places
    options: tuple[str, ...] = ()  # those that its format takes, beside `weight`


def road_graph(
    edges: Sequence[Edge], times: list[float] | None, directed: bool | None, **more: Any
) -> RoadGraph:
    """Where `directed` is None, each edge's data says which way it runs."""
    if directed is not None or (ways := one_way_edges(edges)) is None:
        return RoadGraph([edge[:2] for edge in edges], bool(directed), times, **more)
    times = times and [times[at] for at, _, _ in ways]
    return RoadGraph([way[1:] for way in ways], True, times, **more)
