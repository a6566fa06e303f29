"""From the `scenario` option, in any of its forms, to a Scenario."""

import functools
import io
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from pydantic import Field

from covey.core.files import MEGABYTE, read_bytes, read_mapping, refuse_twins
from covey.core.options import Options, brief, unknown, validate
from covey.envs.pursuit.generator import place, random_grid
from covey.envs.pursuit.options import DefenderStarts, Exits, Horizon, PursuitOptions
from covey.envs.pursuit.scenario import MAX_EDGES, Scenario, Streets, appearance, node_id

MAX_FILE_BYTES = 256 * MEGABYTE
BUILT_IN = ("grid7", "grid7_three", "grid7_open", "grid15")
PLACES = ("attacker_start", "defender_starts", "exits", "horizon")
_SUFFIXES = (".json", ".yaml", ".yml", ".graphml")
_NAMES = ("edges", "nodes", "attacker_start", "defender_starts", "exits")
#: The keys of `Scenario.to_json`.
_STORED = {"version", *PLACES, "directed", "nodes", "positions", "edges"}
_PLACING = {"map_seed", "num_defenders", "num_exits"}
_GRID = {"grid_size", "side_probability", "diagonal_probability"}


class Places(Options):
    attacker_start: Any = None
    defender_starts: DefenderStarts | None = None
    exits: Exits | None = None
    horizon: Horizon | None = None


class ScenarioFile(Places):
    version: Literal[1] = 1
    name: Any = None
    description: Any = None
    edges: list[Any] = Field(max_length=MAX_EDGES)
    directed: bool = False
    nodes: list[Any] = Field(default_factory=list)
    positions: list[tuple[float, float]] | None = None
    grid_width: int | None = Field(None, ge=1)


def load_scenario(options: PursuitOptions) -> Scenario:
    source = options.scenario
    given = _given(options)
    if isinstance(source, str) and source == "random_grid":
        return random_grid(options, given)
    _refuse(options, _GRID, "'random_grid'")
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() not in _SUFFIXES and source not in BUILT_IN:
        if isinstance(source, str) and not Path(source).suffix and os.sep not in source:
            raise unknown("scenario", source, [*BUILT_IN, "random_grid"])
        raise ValueError(f"{source}: a scenario file must end in {', '.join(_SUFFIXES)}")
    is_street_map = is_path and Path(source).suffix.lower() == ".graphml"
    if is_street_map or hasattr(source, "is_directed"):
        graph = _read_graphml(Path(source).expanduser()) if is_street_map else source
        kept = {} if is_street_map else {k: v for k, v in graph.graph.items() if k in PLACES}
        places = _given(validate(Places, kept, "graph attribute")) | given
        with naming_file(source):
            return place(_streets_of(graph), options, places)
    _refuse(options, _PLACING, "'random_grid', GraphML and networkx graphs")
    if isinstance(source, Scenario):
        return _from_mapping(source.to_json(), given) if given else source
    if is_path and source in BUILT_IN:
        return _from_mapping(_built_in(source).to_json(), given) if given else _built_in(source)
    if is_path:
        content = read_mapping(Path(source).expanduser(), MAX_FILE_BYTES, _NAMES)
        with naming_file(source):
            return _from_mapping(content, given)
    if isinstance(source, Mapping):
        return _from_mapping(source, given)
    raise ValueError(f"scenario {brief(source)} is not a name, a file, a mapping or a graph")


def _given(places: Places | PursuitOptions) -> dict[str, Any]:
    return {name: getattr(places, name) for name in PLACES if getattr(places, name) is not None}


def _refuse(options: PursuitOptions, names: set[str], scope: str) -> None:
    for name in sorted(names):
        if getattr(options, name) != PursuitOptions.model_fields[name].default:
            raise ValueError(f"option {name!r} applies only to {scope}; leave it out")


@contextmanager
def naming_file(source: Any) -> Iterator[None]:
    """Put the name of the scenario, if it has one, before an error raised in the block."""
    try:
        yield
    except ValueError as error:
        if isinstance(source, str | os.PathLike):
            raise ValueError(f"{source}: {error}") from None
        raise


@functools.cache
def _built_in(name: str) -> Scenario:
    path = Path(__file__).parent / "scenarios" / f"{name}.json"
    return _from_mapping(read_mapping(path, MAX_FILE_BYTES), {})


def _from_mapping(content: Mapping[Any, Any], given: dict[str, Any]) -> Scenario:
    file = validate(ScenarioFile, content, "scenario key")
    places = _given(file) | given
    for name in PLACES:
        if name not in places:
            raise ValueError(f"the scenario has no {name!r}; add it, or give it as an option")
    positions = None
    if file.positions is not None:
        if len(file.positions) != len(file.nodes):
            raise ValueError("'positions' must have one [x, y] for each entry of 'nodes'")
        positions = dict(zip(map(node_id, file.nodes), file.positions, strict=True))
    streets = Streets.from_edges(file.edges, file.directed, file.nodes, positions)
    # An export must keep the graph that its policy was trained on, even one with such a mistake.
    if not (content.keys() == _STORED and file.directed and len(file.nodes) == len(streets.ids)):
        _refuse_repeats(map(node_id, file.nodes), "'nodes' lists")
        refuse_twins(streets.ids, "nodes", appearance)
    if file.grid_width is not None:
        numbers = [node - 1 for node in streets.ids if isinstance(node, int)]
        if len(numbers) != len(streets.ids):
            raise ValueError("'grid_width' needs nodes numbered 1, 2, 3, ... row by row")
        cells = tuple((float(n % file.grid_width), float(-(n // file.grid_width))) for n in numbers)
        streets = Streets(streets.ids, streets.edges, cells)
    return place(streets, PursuitOptions(), places)


def _refuse_repeats(names: Iterable[Any], where: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{where} {brief(name)} twice; rename or remove one")


def _check_graphml(data: bytes) -> None:
    """networkx would merge nodes that share an id, and keep the last of two equal keys."""
    root = ElementTree.fromstring(data)
    for graph in root.iterfind("{*}graph"):
        _refuse_repeats((node.get("id") for node in graph.iterfind("{*}node")), "it has the node")
        for item in graph:
            keys = (value.get("key") for value in item.iterfind("{*}data"))
            _refuse_repeats(keys, f"{brief(item.get('id', item.get('source')))} has the key")


def _read_graphml(path: Path) -> Any:
    import networkx

    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        _check_graphml(data)
        return networkx.read_graphml(io.BytesIO(data))
    # networkx lets whatever a damaged attribute causes escape.
    except (
        ElementTree.ParseError,
        networkx.NetworkXError,
        ValueError,
        LookupError,
        TypeError,
    ) as error:
        cause = " ".join(str(error).split())[:300]
        raise ValueError(f"{path}: not valid GraphML ({cause}); correct the file") from None
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply to be read") from None


def _streets_of(graph: Any) -> Streets:
    ids = {node: node_id(node) for node in graph}
    if len(set(ids.values())) != len(ids):
        raise ValueError("two node ids differ only in type, like 7 and '7'; rename one")
    refuse_twins(ids.values(), "nodes", appearance)
    positions = {}
    for node, data in graph.nodes(data=True):
        try:
            x, y = map(float, data.get("pos") or (data["x"], data["y"]))
        except (KeyError, TypeError, ValueError):
            break  # the picture gets a computed layout
        if math.isfinite(x + y):
            positions[ids[node]] = (x, y)
    return Streets.from_edges(graph.edges(), graph.is_directed(), graph, positions)
