"""From the `scenario` option, in any of its forms, to a Level."""

import functools
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from covey.core.files import is_litter, refuse_twins
from covey.core.options import Options, brief, unknown, validate
from covey.envs.pursuit import graph_files
from covey.envs.pursuit.generator import place, random_grid
from covey.envs.pursuit.graph_files import refuse_repeats
from covey.envs.pursuit.level import Level, level_of, list_of
from covey.envs.pursuit.options import MAX_MAPS, DefenderStarts, Exits, Horizon, PursuitOptions
from covey.envs.pursuit.scenario import MAX_EDGES, Scenario, Streets, appearance, node_id

BUILT_IN = ("grid7", "grid7_three", "grid7_open", "grid15")
RANDOM_GRID, RANDOM_MAPS = "random_grid", "random_maps"
PLACES = ("attacker_start", "defender_starts", "exits", "horizon")
#: The keys of `Scenario.to_json`.
_STORED = {"version", *PLACES, "directed", "nodes", "positions", "edges"}
_PLACING = {"map_seed", "num_defenders", "num_exits"}
_GRID = {"grid_size", "side_probability", "diagonal_probability"}
#: The options that only some sources take, and what those are.
_SCOPES = {
    **dict.fromkeys(_PLACING, "random maps, and graphs that leave a place open"),
    **dict.fromkeys(_GRID, repr(RANDOM_GRID)),
    **dict.fromkeys(PLACES[:3], "maps that are not drawn anew"),
    "directed": "edge lists",
    "num_maps": repr(RANDOM_MAPS),
}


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


def load_level(options: PursuitOptions) -> tuple[Level, dict[str, Any]]:
    """The level, and options that give it on any machine."""
    source = options.scenario
    if isinstance(source, str) and source == RANDOM_MAPS:
        return _random_maps(options)
    taken: set[str] = set(PLACES)
    sources = _listed(source)
    scenarios = [_load(own, options, taken) for own in sources or [source]]
    _refuse_others(options, taken)
    if sources:
        return list_of(tuple(scenarios)), {"scenario": scenarios}
    with naming_file(source):
        level = level_of(scenarios[0])
    unchanged = isinstance(source, str) and source in BUILT_IN and not _given(options)
    return level, {"scenario": source if unchanged else scenarios[0]}


def _random_maps(options: PursuitOptions) -> tuple[Level, dict[str, Any]]:
    from covey.envs.pursuit.random_maps import random_maps

    names = ("map_seed", "num_maps", "num_defenders", "num_exits", "horizon")
    _refuse_others(options, set(names))
    if options.num_exits < 2:
        raise ValueError(f"{RANDOM_MAPS!r} needs num_exits of 2 or more; raise it")
    settings = {name: getattr(options, name) for name in names}
    return random_maps(*settings.values()), {"scenario": RANDOM_MAPS} | settings


def _listed(source: Any) -> list[Any] | None:
    """The maps of a list or a folder."""
    if isinstance(source, list | tuple):
        found, where = list(source), "the list of scenarios"
    elif _is_path(source) and source not in (*BUILT_IN, RANDOM_GRID) and _path(source).is_dir():
        folder, where = _path(source), f"{source}: the folder"
        paths = (path for path in folder.rglob("*") if graph_files.kind_of(path) and path.is_file())
        names = (path.relative_to(folder) for path in paths if not path.name.startswith("."))
        found = [folder / name for name in sorted(names) if not is_litter(name)]
    else:
        return None
    if not 1 <= len(found) <= MAX_MAPS:
        raise ValueError(f"{where} holds {len(found):,} maps; give 1 to {MAX_MAPS:,}")
    return found


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and bool(os.fspath(source))


def _path(source: Any) -> Path:
    return Path(source).expanduser()


def _load(source: Any, options: PursuitOptions, taken: set[str]) -> Scenario:
    """One map. It adds to `taken` the options that had a say."""
    content, given = source, _given(options)
    if isinstance(source, str) and source == RANDOM_GRID:
        taken |= _GRID | _PLACING
        return random_grid(options, given)
    if isinstance(source, str) and source in BUILT_IN:
        content = _built_in(source)
    elif _is_path(source):
        if isinstance(source, str) and not Path(source).suffix and os.sep not in source:
            raise unknown("scenario", source, [*BUILT_IN, RANDOM_GRID, RANDOM_MAPS])
        content = graph_files.read(_path(source), options.directed)
        taken |= {"directed"} if graph_files.kind_of(_path(source)) in graph_files.LISTS else set()
    if isinstance(content, Scenario):
        if not given:
            return content
        content = content.to_json()
    with naming_file(source):
        if isinstance(content, Mapping) and graph_files.is_node_link(content):
            content = graph_files.from_node_link(content, PLACES)
        if isinstance(content, Mapping):
            streets, own = _from_mapping(content)
        elif hasattr(content, "is_directed"):
            kept = {name: value for name, value in content.graph.items() if name in PLACES}
            streets, own = _streets_of(content), _given(validate(Places, kept, "graph attribute"))
        else:
            raise ValueError(
                f"scenario {brief(source)} is not a name, a file, a mapping or a graph"
            )
        if len(own | given) < len(PLACES) or not isinstance(content, Mapping):
            taken |= _PLACING
        return place(streets, options, own | given)


def _given(places: Places | PursuitOptions) -> dict[str, Any]:
    return {name: getattr(places, name) for name in PLACES if getattr(places, name) is not None}


def _refuse_others(options: PursuitOptions, taken: set[str]) -> None:
    for name in sorted(_SCOPES.keys() - taken):
        if getattr(options, name) != PursuitOptions.model_fields[name].default:
            raise ValueError(f"option {name!r} applies only to {_SCOPES[name]}; leave it out")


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
    streets, places = _from_mapping(graph_files.read(path, directed=False))
    return place(streets, PursuitOptions(), places)


def _from_mapping(content: Mapping[Any, Any]) -> tuple[Streets, dict[str, Any]]:
    file = validate(ScenarioFile, content, "scenario key")
    positions = None
    if file.positions is not None:
        if len(file.positions) != len(file.nodes):
            raise ValueError("'positions' must have one [x, y] for each entry of 'nodes'")
        positions = dict(zip(map(node_id, file.nodes), file.positions, strict=True))
    streets = Streets.from_edges(file.edges, file.directed, file.nodes, positions)
    # An export must keep the graph that its policy was trained on, even one with such a mistake.
    if not (content.keys() == _STORED and file.directed and len(file.nodes) == len(streets.ids)):
        refuse_repeats(map(node_id, file.nodes), "'nodes' lists")
        refuse_twins(streets.ids, "nodes", appearance)
    if file.grid_width is not None:
        numbers = [node - 1 for node in streets.ids if isinstance(node, int)]
        if len(numbers) != len(streets.ids):
            raise ValueError("'grid_width' needs nodes numbered 1, 2, 3, ... row by row")
        cells = tuple((float(n % file.grid_width), float(-(n // file.grid_width))) for n in numbers)
        streets = Streets(streets.ids, streets.edges, cells)
    return streets, _given(file)


def _x_and_y(data: Mapping[str, Any]) -> tuple[Any, Any]:
    holder = data if "x" in data else data["graphics"]  # where GML keeps them
    return holder["x"], holder["y"]


def _streets_of(graph: Any) -> Streets:
    ids = {node: node_id(node) for node in graph}
    if len(set(ids.values())) != len(ids):
        raise ValueError("two node ids differ only in type, like 7 and '7'; rename one")
    refuse_twins(ids.values(), "nodes", appearance)
    positions = {}
    for node, data in graph.nodes(data=True):
        try:
            x, y = map(float, data.get("pos") or _x_and_y(data))
        except (KeyError, TypeError, ValueError):
            break  # the picture gets a computed layout
        if math.isfinite(x + y):
            positions[ids[node]] = (x, y)
    return Streets.from_edges(graph.edges(), graph.is_directed(), graph, positions)
