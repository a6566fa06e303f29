"""The `.gr` files of the DIMACS challenge on shortest paths. Each arc is one-way."""

import re

from covey.core.options import short_repr
from covey.envs.pursuit.formats.limits import refuse_large
from covey.envs.pursuit.formats.road_graph import RoadGraph, road_graph
from covey.envs.pursuit.formats.weights import UNNAMED, Edge, Weight

_PROBLEM = re.compile(r"p\s+sp\s+([0-9]{1,18})\s+([0-9]{1,18})")
_ARC = re.compile(r"a\s+([0-9]{1,18})\s+([0-9]{1,18})(?:\s+(.*))?")


def read_dimacs(text: str, weight: Weight, directed: bool | None) -> RoadGraph:
    numbered = enumerate(map(str.strip, text.splitlines()), 1)
    lines = ((number, line) for number, line in numbered if line and line[0] != "c")
    if not (problem := _PROBLEM.fullmatch(first := next(lines, (0, ""))[1])):
        raise ValueError(f"it begins {short_repr(first)}; begin it with 'p sp NODES ARCS'")
    size, arcs = map(int, problem.groups())
    refuse_large(arcs, size)
    nodes, key, edges = range(1, size + 1), weight.key_among(*UNNAMED), list[Edge]()
    for number, line in lines:
        if not (arc := _ARC.fullmatch(line)) or not (int(arc[1]) in nodes and int(arc[2]) in nodes):
            raise ValueError(
                f"line {number}, {short_repr(line)}, is not 'a FROM TO WEIGHT' with nodes from 1 "
                f"to {size:,}; correct or delete it"
            )
        edges.append((int(arc[1]), int(arc[2]), {key: arc[3]}))
    if len(edges) != arcs:
        raise ValueError(
            f"it has {len(edges):,} arcs, and its 'p' line says {arcs:,}; "
            "fetch it again if it is cut off, or correct the number"
        )
    times = weight.times(edges)
    return road_graph(edges, times, directed is not False, nodes=nodes, options=("directed",))
