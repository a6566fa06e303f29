"""networkx's adjacency lists: a node and its neighbours on one line, or one neighbour a line."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from covey.core.options import short_repr
from covey.envs.pursuit.formats.edge_lists import NO_NAME, printed_data
from covey.envs.pursuit.formats.limits import chunks, refuse_large, refuse_many_names
from covey.envs.pursuit.formats.networkx_graphs import from_networkx, reading
from covey.envs.pursuit.formats.road_graph import RoadGraph
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.rules.scenario import typed_node

_DATA = re.compile(r"\{.*")
_NOT_NAMES = re.compile(r"[{#].*")
_TUPLE = re.compile(r"\([-0-9, ]*\)")
_BY_NETWORKX = re.compile(r"(#.*\n)?# GMT ").match
_SAMPLE = 2**16  # characters that tell the separator and the kind of list


def read_adjacency_list(text: str, weight: Weight, directed: bool | None) -> RoadGraph:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    sample = re.sub("#.*", "", text[:_SAMPLE])
    bare, multiline = _TUPLE.sub("", _DATA.sub("", sample)), "{" in sample
    separator = next((own for own in ",;|\t" if own in bare), None)
    refuse_many_names(_names(text, separator, multiline))
    rows = []
    for line in text.split("\n"):
        if cells := _cells(_NOT_NAMES.sub("", line), separator):
            data = _DATA.search(line) if multiline and "#" not in line.partition("{")[0] else None
            rows.append("\t".join([*cells, repr(printed_data(data[0]))] if data else cells))
    with reading("adjacency list") as networkx:
        parse = networkx.parse_multiline_adjlist if multiline else networkx.parse_adjlist
        graph = parse(iter(rows), "\n", "\t", networkx.MultiDiGraph, typed_node)
    heads = [typed_node(row.partition("\t")[0]) for row in rows if not row.endswith("}")]
    _refuse_odd_names(graph, heads, whole=bool(_BY_NETWORKX(text)))
    if directed is None:
        directed = _is_directed(graph, heads, bool(_BY_NETWORKX(text)))
    return replace(from_networkx(graph, weight), directed=directed, options=("directed",))


def _cells(text: str, separator: str | None) -> list[str]:
    if "(" in text:  # a tuple has a comma and a space of its own
        text = _TUPLE.sub(lambda node: node[0].replace(" ", "").replace(",", "\0"), text)
        return [cell.replace("\0", ",") for cell in _split(text, separator)]
    return _split(text, separator)


def _split(text: str, separator: str | None) -> list[str]:
    if separator is None:
        return text.split()
    return list(filter(None, map(str.strip, text.replace("\n", separator).split(separator))))


def _names(text: str, separator: str | None, multiline: bool) -> Iterator[list[str]]:
    """In batches. On the way it counts the edges."""
    edges = 0
    for chunk in chunks(text, "\n"):
        if multiline:  # whose other lines have counts
            chunk = "\n".join(re.findall(r"(?m)^([^{#\n]*)\{", chunk))
        else:
            chunk = re.sub("#.*", "", chunk)
        names = _cells(chunk, separator)
        edges += len(names) - (
            0 if multiline else sum(map(bool, map(str.strip, chunk.split("\n"))))
        )
        refuse_large(edges)
        yield names


def _refuse_odd_names(graph: Any, heads: list[Any], whole: bool) -> None:
    """networkx gives each node a line. A list typed by hand need not, unless a name is in doubt."""
    names = [node for node in graph if isinstance(node, str)]
    for name in (name for name in names if re.fullmatch(NO_NAME, name) or name.endswith(":")):
        raise ValueError(f"{short_repr(name)} names no node; write only a node and its neighbours")
    if whole or any(" " in name for name in names):
        known = set(heads)
        for node in (node for node in graph if node not in known):
            raise ValueError(
                f"the neighbour {short_repr(node)} has no line of its own; the file is cut off, or "
                "its names have spaces and need tabs between them"
            )


def _is_directed(graph: Any, heads: list[Any], by_networkx: bool) -> bool:
    """The format does not say. But networkx lists an undirected edge only under its first end."""
    edges = {(a, b) for a, b in graph.edges() if a != b}
    if by_networkx:
        line = {node: number for number, node in enumerate(heads)}
        return any(line[b] < line[a] for a, b in edges)
    if 0 < sum((b, a) in edges for a, b in edges) < len(edges):
        raise ValueError(
            "it lists some edges under both ends and others under one; give directed=True if "
            "those are one-way, or directed=False"
        )
    return False
