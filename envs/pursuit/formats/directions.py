"""Which way an edge runs, by OpenStreetMap's `oneway` or Gephi's `Type`."""

from collections.abc import Sequence
from typing import Any

from covey.core.options import short_repr
from covey.envs.pursuit.formats.weights import Edge, edge_name, plain
from covey.envs.pursuit.rules.scenario import typed_node

#: The data that a reader must keep, in `plain` spelling.
KEYS = ("oneway", "type", "from", "to")

_ALONG, _AGAINST, _BOTH = 1, -1, 0
_TYPES = {"directed": _ALONG, "undirected": _BOTH, "mutual": _BOTH}
_ONEWAY = {
    **dict.fromkeys(("true", "yes", "y", "1", "forward", "ft"), _ALONG),
    **dict.fromkeys(("-1", "reverse", "backward", "tf"), _AGAINST),
    **dict.fromkeys(("false", "no", "n", "0", "both", "reversible", "alternating"), _BOTH),
    **dict.fromkeys(("", "none", "null", "nan", "na"), _BOTH),
}
#: Geofabrik's letters. Without a B among them, T and F may as well be true and false.
_LETTERS = {"f": _ALONG, "t": _AGAINST, "b": _BOTH}


def one_way_edges(edges: Sequence[Edge]) -> list[tuple[int, Any, Any]] | None:
    """Each way that can be taken, after its edge's index. None if no edge has a direction."""
    keys = {plain(key): key for key in dict.fromkeys(key for *_, data in edges for key in data)}
    if (key := keys.get("oneway", keys.get("type"))) is None:
        return None
    words = [str(data.get(key, "")).strip().lower().removesuffix(".0") for *_, data in edges]
    meanings = _ONEWAY | (_LETTERS if "b" in words else {}) if "oneway" in keys else _TYPES
    if "oneway" not in keys and _TYPES.keys().isdisjoint(words):
        return None  # a type of road, not Gephi's
    for (source, target, data), word in zip(edges, words, strict=True):
        if word not in meanings:
            raise ValueError(
                f"{edge_name(source, target)} has the {short_repr(key)} "
                f"{short_repr(data.get(key, ''))}, which is no direction; write "
                f"{'yes, no or -1' if 'oneway' in keys else 'Directed or Undirected'}, "
                "or give directed=True or False for all edges"
            )
    ways = [meanings[word] for word in words]
    pairs = [_as_driven(edge, keys) for edge in edges]
    # OSMnx gives each way of a two-way street a row, and each row its own time.
    two_way = (pair for pair, way in zip(pairs, ways, strict=True) if way == _BOTH)
    listed = set(two_way if "oneway" in keys else ())
    found = [(at, a, b) for at, (a, b) in enumerate(pairs) if ways[at] != _AGAINST]
    return found + [
        (at, b, a)
        for at, (a, b) in enumerate(pairs)
        if ways[at] == _AGAINST or (ways[at] == _BOTH and (b, a) not in listed)
    ]


def _as_driven(edge: Edge, keys: dict[str, Any]) -> tuple[Any, Any]:
    """An undirected graph of OSMnx has `u` and `v` in any order, and the way in `from` and `to`."""
    source, target, data = edge
    if "oneway" in keys and "from" in keys and "to" in keys:
        driven = [typed_node(str(data.get(keys[end]))) for end in ("from", "to")]
        return (target, source) if driven == [target, source] else (source, target)
    return source, target
