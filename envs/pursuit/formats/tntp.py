"""TNTP, the format of Transportation Networks for Research. Each link is one-way."""

import re

from covey.core.options import short_repr
from covey.envs.pursuit.formats.limits import refuse_large
from covey.envs.pursuit.formats.road_graph import RoadGraph, road_graph
from covey.envs.pursuit.formats.weights import Edge, Weight, plain

_COLUMNS = "init_node term_node capacity length free_flow_time b power speed toll link_type"
_TAG = re.compile(r"(?:^|[\r\n])[ \t]*<([^>\n]*)>[ \t]*([0-9]{1,18})\b")
_HEAD = 2**16  # characters in which the metadata stands


def read_tntp(text: str, weight: Weight, directed: bool | None) -> RoadGraph:
    tags = {plain(tag): int(value) for tag, value in _TAG.findall(text, 0, _HEAD)}
    if (links := tags.get("numberoflinks")) is None:
        raise ValueError("it has no <NUMBER OF LINKS>; give the network's file, such as X_net.tntp")
    refuse_large(links, tags.get("numberofnodes", 0))
    columns, edges = _columns("", weight), list[Edge]()
    for number, line in enumerate(text.splitlines(), 1):
        if (line := line.strip()).startswith("~") and not edges:
            columns = _columns(line, weight)
        if not line or line[0] in "~<":
            continue
        # Between two tabs a cell may be empty, and the next must not take its place.
        cells = re.split(r" *\t *| +", line.partition(";")[0].strip())
        if len(cells) < 2 or not (cells[0].isdecimal() and cells[1].isdecimal()):
            raise ValueError(
                f"line {number}, {short_repr(line)}, does not begin with two nodes' numbers; "
                "correct or delete it"
            )
        data = {key: cells[at] for at, key in columns.items() if at < len(cells)}
        edges.append((int(cells[0]), int(cells[1]), data))
    if len(edges) != links:
        raise ValueError(
            f"it has {len(edges):,} links, and <NUMBER OF LINKS> is {links:,}; "
            "fetch it again if it is cut off, or correct the number"
        )
    # Lower numbers are zones, through which no route may pass. Their links are no streets.
    first = tags.get("firstthrunode", 1)
    edges = [edge for edge in edges if first <= 1 or min(edge[:2]) >= first]
    return road_graph(edges, weight.times(edges), directed is not False, options=("directed",))


def _columns(header: str, weight: Weight) -> dict[int, str]:
    """Those that `weight` reads. Headers vary, so the format's own order stands in for most."""
    names = [name.strip() for name in header.strip("~; \t").split("\t" if "\t" in header else None)]
    if "freeflowtime" not in map(plain, names[2:]):
        names = _COLUMNS.split()
    if not any(map(weight.reads, names)):
        time = weight.key_among("travel_time", "weight")
        names = [time if plain(name) == "freeflowtime" else name for name in names]
    return {at: name for at, name in enumerate(names) if weight.reads(name)}
