"""Counts of a file's edges and nodes, from its bytes alone.

Parsing a file that is past the limits can take minutes. These counts take about a second, and where
they are not exact they are too low, so that the parsed graph has the last word.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import AnyStr

from covey.envs.pursuit.rules.scenario import MAX_EDGES, MAX_NODES, typed_node

_CHUNK = 2**18
_LIST = rb"""%s(?<!\w%s)["']?\s*:(?:\s|#.*)*+(?=[\[-])"""
_FIRST_ITEM = re.compile(r"\[\s*(\[(?:[^\[\]]|\[[^\[\]]*\])*+\])")
_SCALAR = re.compile(r""""[^"]*"|'[^']*'|[^\s,\[\]-][^,\[\]\n]*""")
_BARE = str.maketrans("[],", "\n\n\n", " -")
_LINE_ENDS = re.compile(rb'"coordinates"\s*+:\s*+\[\s*+\[[\s\[]*+([^\]]*+)\][^"}]*\[([^\]]*+)\]')


def refuse_large(edges: int = 0, nodes: int = 0) -> None:
    for count, limit, kind in ((edges, MAX_EDGES, "edges"), (nodes, MAX_NODES, "nodes")):
        if count > limit:
            raise ValueError(
                f"the graph has more than the limit of {limit:,} {kind}; give a part of it"
            )


def refuse_many_names(batches: Iterable[Iterable[str]]) -> None:
    """Of nodes, as a text spells them."""
    names: set[str] = set()
    due = MAX_NODES
    for batch in batches:
        names.update(batch)
        if len(names) > due:
            nodes = len({own if own.isdecimal() else _spelling(own) for own in names} - {""})
            refuse_large(nodes=nodes)
            due = len(names) + MAX_NODES - nodes


def _spelling(name: str) -> str:
    return str(typed_node(name.strip("\"' \t\r")))


def chunks(text: AnyStr, mark: AnyStr, start: int = 0) -> Iterator[AnyStr]:
    """So that a count can stop early. Each but the last ends with `mark`."""
    while start < len(text):
        end = text.find(mark, start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def count_graphml(data: bytes) -> None:
    refuse_large(data.count(b"<edge "), data.count(b"<node "))


def count_gml(data: bytes) -> None:
    for kind, word in (("nodes", rb"node\s*\["), ("edges", rb"edge\s*\[")):
        count = 0
        for chunk in chunks(data, b"]"):
            refuse_large(**{kind: (count := count + len(re.findall(word, chunk)))})


def count_geojson(data: bytes, by_coordinates: bool) -> None:
    refuse_large(edges=data.count(b'LineString"'))
    if by_coordinates and b"Polygon" not in data and b"MultiPoint" not in data:
        ends: set[bytes] = set()
        for chunk in chunks(data, b"}"):
            ends.update(itertools.chain.from_iterable(_LINE_ENDS.findall(chunk)))
            if len(ends) > MAX_NODES:
                break
        # One point may be spelt in two ways, or have two heights. Then only parsing can tell.
        refuse_large(nodes=len({_point(end) for end in ends}) if len(ends) > MAX_NODES else 0)


def _point(text: bytes) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(b",")[:2]))
    except ValueError:
        return ()


def count_mapping(data: bytes) -> None:
    """A scenario or a node-link graph, in JSON or YAML."""
    if (start := _list_at(data, b"edges") or _list_at(data, b"links")) is None:
        return
    if not re.match(rb"\[\s*\{|- +(\{|\w+:)", data[start : start + 100]):
        end = data.find(b":", start)  # of the next key
        indent = data[data.rfind(b"\n", 0, start) + 1 : start]
        _count_pairs(data[start : end if end > 0 else None].decode("latin-1"), len(indent))
        return
    key = b'"%s"' if b'"source"' in data else b" %s:"
    refuse_large(edges=min(data.count(key % end, start) for end in (b"source", b"target")))
    if (nodes := _list_at(data, b"nodes")) is not None:
        refuse_large(nodes=data.count(key % b"id", nodes, start if start > nodes else None))


def _list_at(data: bytes, key: bytes) -> int | None:
    found = re.search(_LIST % (key, key), data)
    return found.end() if found else None


def _count_pairs(text: str, indent: int) -> None:
    """Every edge is taken to have the shape of the first, whose nodes may be tuples."""
    if text.startswith("-"):
        dash = "\n" + " " * indent + "-"
        first, edges = text[: text.find(dash)], text.count(dash) + 1
    elif found := _FIRST_ITEM.match(text):
        first, edges = found[1], (text.count("[") - 1) // found[1].count("[")
    else:
        return
    refuse_large(edges)
    if 2 * edges > MAX_NODES and (width := len(_scalars(first))) > 1:
        refuse_many_names(_ends(text, width))


def _ends(text: str, width: int) -> Iterator[Iterable[str]]:
    """In batches, of edges that have `width` scalars each."""
    parts, left = width // 2, list[str]()
    for chunk in chunks(text, "\n" if text.startswith("-") else "]"):
        scalars = left + _scalars(chunk)
        whole = len(scalars) // width * width
        columns, left = [scalars[at:whole:width] for at in range(2 * parts)], scalars[whole:]
        for end in (columns[:parts], columns[parts:]):
            yield end[0] if parts == 1 else map(",".join, zip(*end, strict=True))


def _scalars(text: str) -> list[str]:
    if any(mark in text for mark in "\"'#"):
        return _SCALAR.findall(re.sub(r"#(?<=\s#).*", "", text))
    return text.translate(_BARE).split()
