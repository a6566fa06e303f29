"""A graph's file, as a networkx graph or as a mapping in the format of a scenario."""

import contextlib
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from covey.core.files import MEGABYTE, gunzip, parse_data, read_bytes
from covey.core.options import short_repr
from covey.envs.pursuit.formats.edge_lists import read_edges
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.rules.scenario import MAX_EDGES, PLACES, node_id

MAX_FILE_BYTES = 256 * MEGABYTE
_MOST_LINES = 4 * MAX_EDGES  # blank ones too
_LONGEST_LINE = 200_000
LISTS = (".csv", ".tsv", ".txt", ".edgelist", ".edges")
SUFFIXES = (".json", ".yaml", ".yml", ".graphml", ".gml", *LISTS)
_NAMES = ("edges", "links", "nodes", *PLACES[:3])


def kind_of(path: Path) -> str | None:
    """Which of SUFFIXES it has, before any ".gz"."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix if suffix in SUFFIXES else None


def read(path: Path, weight: Weight, directed: bool = False, columns: Any = None) -> Any:
    """`directed` and `columns` are for an edge list, whose `weight` is checked here."""
    if (kind := kind_of(path)) is None:
        raise ValueError(
            f"{path}: a scenario file must end in {', '.join(SUFFIXES)}, and maybe .gz"
        )
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        data = gunzip(data, MAX_FILE_BYTES) if path.suffix.lower() == ".gz" else data
        if kind in LISTS:
            return {"edges": read_edges(_text(data), columns, weight), "directed": directed}
        if kind in (".graphml", ".gml"):
            return _read_gml(data) if kind == ".gml" else _read_graphml(data, weight)
        if not isinstance(content := parse_data(data, kind, _NAMES), dict):
            raise ValueError("expected a mapping of names to values")
        return content
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _text(data: bytes) -> str:
    if max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES:
        raise ValueError(f"the list has more than the limit of {_MOST_LINES:,} lines")
    lines = data.splitlines()
    if sum(line[:1] not in b"#%" for line in lines) > MAX_EDGES:
        raise ValueError(f"the list has more rows than the limit of {MAX_EDGES:,} edges")
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def refuse_repeats(names: Iterable[Any], where: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{where} {short_repr(name)} twice; rename or remove one")


@contextlib.contextmanager
def _networkx(format: str) -> Iterator[Any]:
    import networkx

    try:
        yield networkx
    # networkx lets whatever a damaged attribute causes escape.
    except (
        ElementTree.ParseError,
        networkx.NetworkXError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        cause = " ".join(str(error).split())[:300]
        cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
        raise ValueError(f"not valid {format} ({cause}); correct the file") from None
    except RecursionError:
        raise ValueError("nested too deeply to be read") from None


def _read_graphml(data: bytes, weight: Weight) -> Any:
    with _networkx("GraphML") as networkx:
        root = ElementTree.fromstring(data)
        keys = {key.get("id"): key for key in root.iterfind("{*}key")}
        drawing = {
            id
            for id, key in keys.items()
            if key.get("attr.name") in ("x", "y") or key.get("yfiles.type") == "nodegraphics"
        }
        if len(graphs := root.findall("{*}graph")) != 1:
            raise ValueError(f"it has {len(graphs)} graphs, and must have one")
        # networkx would merge nodes that share an id, and keep the last of two equal keys.
        refuse_repeats(
            (node.get("id") for node in graphs[0].iterfind("{*}node")), "it has the node"
        )
        for item in (*graphs, *graphs[0]):
            used = (value.get("key") for value in item.iterfind("{*}data"))
            refuse_repeats(
                used, f"{short_repr(item.get('id', item.get('source', 'it')))} has the key"
            )
        # It would also refuse data under a key that is undeclared, or of another type.
        attributes = _defaults(keys, "graph") | _data(root, keys) | _data(graphs[0], keys)
        usual = _defaults(keys, "edge")
        edges = (usual | _data(edge, keys) for edge in root.iterfind(".//{*}edge"))
        times = [{name: own[name] for name in own if weight.reads(name)} for own in edges]
        for item in root.iter():
            item[:] = [own for own in item if own.get("key") in drawing or not _is_data(own)]
        graph = networkx.read_graphml(io.BytesIO(ElementTree.tostring(root)))
    weight.check(times)
    graph.graph = attributes
    return graph


def _data(item: ElementTree.Element, keys: Mapping[Any, ElementTree.Element]) -> dict[Any, str]:
    """As text, by the name of each key."""
    found = ((own.get("key"), own.text or "") for own in item if _is_data(own))
    return {keys[id].get("attr.name", id) if id in keys else id: text.strip() for id, text in found}


def _defaults(keys: Mapping[Any, ElementTree.Element], kind: str) -> dict[Any, str]:
    return {
        key.get("attr.name", id): text.strip()
        for id, key in keys.items()
        if key.get("for", "all") in (kind, "all") and (text := key.findtext("{*}default"))
    }


def _is_data(element: ElementTree.Element) -> bool:
    return element.tag.rpartition("}")[2] == "data"


def _read_gml(data: bytes) -> Any:
    """Nodes go by their labels, as networkx writes them, if each has its own."""
    with _networkx("GML") as networkx:
        graph = networkx.parse_gml(data.decode("utf-8-sig").splitlines(), label=None)
        labels = dict(graph.nodes(data="label"))
        if None not in labels.values() and len(set(labels.values())) == len(labels):
            graph = networkx.relabel_nodes(graph, labels)
    return graph


def is_node_link(content: Mapping[Any, Any]) -> bool:
    lists = (content.get(name) for name in ("nodes", "edges"))
    has_records = any(
        isinstance(own, list) and own and isinstance(own[0], Mapping) for own in lists
    )
    return has_records or "links" in content


def from_node_link(content: Mapping[Any, Any]) -> Any:
    """Its attributes, such as `exits`, may stand under "graph", or beside its nodes."""
    key = "links" if "links" in content else "edges"
    with _networkx("node-link JSON") as networkx:
        nodes = [node | {"id": node_id(node["id"])} for node in content.get("nodes", ())]
        refuse_repeats(ids := [node["id"] for node in nodes], "it has the node")
        ends = [(node_id(own["source"]), node_id(own["target"]), own) for own in content[key]]
        # d3 may name an edge's ends by their places in the list, which would be other nodes here.
        for stranger in {end for edge in ends for end in edge[:2]} - set(ids) if ids else ():
            raise ValueError(f"an edge names {short_repr(stranger)}, which is no node's id")
        if not isinstance(directed := content.get("directed", False), int):
            raise ValueError(f"'directed' is {short_repr(directed)}, and must be true or false")
        graph = networkx.MultiDiGraph() if directed else networkx.MultiGraph()
        graph.add_nodes_from((node["id"], node) for node in nodes)
        graph.add_edges_from((source, target, None, own) for source, target, own in ends)
        inner = dict(content.get("graph") or {})
    for name in (name for name in PLACES if name in inner and name in content):
        if inner[name] != content[name]:
            raise ValueError(f"it gives {name!r} twice, under 'graph' and beside it; keep one")
    graph.graph = inner | dict(content)
    return graph
