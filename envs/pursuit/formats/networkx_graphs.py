"""networkx's graphs, and the files that it reads into one: GraphML, GML and node-link JSON."""

import contextlib
import io
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from covey.core.options import printable, short_repr
from covey.envs.pursuit.formats.limits import refuse_large
from covey.envs.pursuit.formats.road_graph import RoadGraph
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.rules.scenario import PLACES, node_id


def from_networkx(graph: Any, weight: Weight) -> RoadGraph:
    refuse_large(nodes=len(graph))
    ids = {node: node_id(node) for node in graph}
    if len(set(ids.values())) != len(ids):
        raise ValueError("two node ids differ only in type, like 7 and '7'; rename one")
    positions = {}
    for node, data in graph.nodes(data=True):
        try:
            x, y = map(float, data.get("pos") or _x_and_y(data))
        except (KeyError, TypeError, ValueError):
            break  # the picture gets a computed layout
        if math.isfinite(x + y):
            positions[ids[node]] = (x, y)
    edges = [(ids[a], ids[b]) for a, b in graph.edges()]
    times = weight.times((ids[a], ids[b], data) for a, b, data in graph.edges(data=True))
    return RoadGraph(edges, graph.is_directed(), times, list(ids.values()), positions, graph.graph)


def _x_and_y(data: Mapping[str, Any]) -> tuple[Any, Any]:
    holder = data if "x" in data else data["graphics"]  # where GML keeps them
    return holder["x"], holder["y"]


def refuse_repeats(names: Iterable[Any], where: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{where} {short_repr(name)} twice; rename or remove one")


@contextlib.contextmanager
def reading(format: str) -> Iterator[Any]:
    """Yields networkx, and makes one line of what it raises."""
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
        cause = printable(" ".join(str(error).split())[:300])
        cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
        raise ValueError(f"not valid {format} ({cause}); correct the file") from None
    except RecursionError:
        raise ValueError("nested too deeply to be read") from None


def read_graphml(data: bytes, weight: Weight) -> RoadGraph:
    with reading("GraphML") as networkx:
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
        edges = []
        for edge in root.iterfind(".//{*}edge"):
            own = {k: text for k, text in (usual | _data(edge, keys)).items() if weight.reads(k)}
            edges.append((node_id(edge.attrib["source"]), node_id(edge.attrib["target"]), own))
        for item in root.iter():
            item[:] = [own for own in item if own.get("key") in drawing or not _is_data(own)]
        graph = networkx.read_graphml(io.BytesIO(ElementTree.tostring(root)))
    roads = replace(from_networkx(graph, Weight(said=True)), attributes=attributes)
    if times := weight.times(edges):
        return replace(roads, edges=[edge[:2] for edge in edges], times=times)
    return roads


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


def read_gml(data: bytes, weight: Weight) -> RoadGraph:
    """Nodes go by their labels, as networkx writes them, if each has its own."""
    with reading("GML") as networkx:
        graph = networkx.parse_gml(data.decode("utf-8-sig").splitlines(), label=None)
        labels = dict(graph.nodes(data="label"))
        if None not in labels.values() and len(set(labels.values())) == len(labels):
            graph = networkx.relabel_nodes(graph, labels)
    return from_networkx(graph, weight)


def is_node_link(content: Mapping[Any, Any]) -> bool:
    lists = (content.get(name) for name in ("nodes", "edges"))
    has_records = any(
        isinstance(own, list) and own and isinstance(own[0], Mapping) for own in lists
    )
    return has_records or "links" in content


def from_node_link(content: Mapping[Any, Any]) -> Any:
    """Its attributes, such as `exits`, may stand under "graph", or beside its nodes."""
    key = "links" if "links" in content else "edges"
    with reading("node-link JSON") as networkx:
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
