"""A graph's file, as a networkx graph or as a mapping in the format of a scenario."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from covey.core.files import MEGABYTE, gunzip, parse_data, read_bytes
from covey.core.options import brief
from covey.envs.pursuit.edge_lists import read_edges
from covey.envs.pursuit.scenario import node_id

MAX_FILE_BYTES = 256 * MEGABYTE
LISTS = (".csv", ".tsv", ".txt", ".edgelist", ".edges")
SUFFIXES = (".json", ".yaml", ".yml", ".graphml", ".gml", *LISTS)
_NAMES = ("edges", "links", "nodes", "attacker_start", "defender_starts", "exits")


def kind_of(path: Path) -> str | None:
    """Which of SUFFIXES it has, before any ".gz"."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix if suffix in SUFFIXES else None


def read(path: Path, directed: bool) -> Any:
    """`directed` is for an edge list, which does not say."""
    if (kind := kind_of(path)) is None:
        raise ValueError(
            f"{path}: a scenario file must end in {', '.join(SUFFIXES)}, and maybe .gz"
        )
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        data = gunzip(data, MAX_FILE_BYTES) if path.suffix.lower() == ".gz" else data
        if kind in LISTS:
            return {"edges": read_edges(data), "directed": directed}
        if kind in (".graphml", ".gml"):
            return _read_gml(data) if kind == ".gml" else _read_graphml(data)
        if not isinstance(content := parse_data(data, kind, _NAMES), dict):
            raise ValueError("expected a mapping of names to values")
        return content
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def refuse_repeats(names: Iterable[Any], where: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{where} {brief(name)} twice; rename or remove one")


@contextmanager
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


def _read_graphml(data: bytes) -> Any:
    with _networkx("GraphML") as networkx:
        root = ElementTree.fromstring(data)
        drawing = {
            key.get("id")
            for key in root.iterfind("{*}key")
            if key.get("attr.name") in ("x", "y") or key.get("yfiles.type") == "nodegraphics"
        }
        for graph in root.iterfind("{*}graph"):
            # networkx would merge nodes that share an id, and keep the last of two equal keys.
            refuse_repeats(
                (node.get("id") for node in graph.iterfind("{*}node")), "it has the node"
            )
            for item in graph:
                keys = (value.get("key") for value in item.iterfind("{*}data"))
                refuse_repeats(keys, f"{brief(item.get('id', item.get('source')))} has the key")
        # It would also refuse data under a key that is undeclared, or of another type.
        for item in root.iter():
            item[:] = [own for own in item if own.get("key") in drawing or not _is_data(own)]
        return networkx.read_graphml(io.BytesIO(ElementTree.tostring(root)))


def _is_data(element: ElementTree.Element) -> bool:
    return element.tag.rpartition("}")[2] == "data"


def _read_gml(data: bytes) -> Any:
    """Nodes go by their labels, as networkx writes them, if each has its own."""
    with _networkx("GML") as networkx:
        graph = networkx.parse_gml(data.decode("utf-8-sig").splitlines(), label=None)
        labels = dict(graph.nodes(data="label"))
        if None not in labels.values() and len(set(labels.values())) == len(labels):
            graph = networkx.relabel_nodes(graph, labels)
    # GML writes a list as a repeated key, so a list of one is a bare value.
    for name in graph.graph.keys() & {"defender_starts", "exits"}:
        own = graph.graph[name]
        graph.graph[name] = own if isinstance(own, list) else [own]
    return graph


def is_node_link(content: Mapping[Any, Any]) -> bool:
    lists = (content.get(name) for name in ("nodes", "edges"))
    has_records = any(
        isinstance(own, list) and own and isinstance(own[0], Mapping) for own in lists
    )
    return has_records or "links" in content


def from_node_link(content: Mapping[Any, Any], places: Collection[str]) -> Any:
    """`places` may stand among the graph's attributes, or beside its nodes."""
    key = "links" if "links" in content else "edges"
    with _networkx("node-link JSON") as networkx:
        nodes = [node | {"id": node_id(node["id"])} for node in content.get("nodes", ())]
        refuse_repeats(ids := [node["id"] for node in nodes], "it has the node")
        edges = [{end: node_id(own[end]) for end in ("source", "target")} for own in content[key]]
        # d3 may name an edge's ends by their places in the list, which would be other nodes here.
        for stranger in {end for edge in edges for end in edge.values()} - set(ids) if ids else ():
            raise ValueError(f"an edge names {brief(stranger)}, which is no node's id")
        kept = {"directed": content.get("directed", False), "nodes": nodes, "edges": edges}
        graph = networkx.node_link_graph(kept, edges="edges")
        graph.graph |= content.get("graph", {})
    graph.graph |= {name: content[name] for name in places if name in content}
    return graph
