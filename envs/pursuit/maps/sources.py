"""From the `scenario` option, in any of its forms, to a Level."""

import difflib
import functools
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from covey.core.files import is_litter, refuse_twins
from covey.core.options import Options, short_repr, unknown, validate
from covey.envs.pursuit.formats import graph_files
from covey.envs.pursuit.formats.geojson import from_geojson, is_geojson
from covey.envs.pursuit.formats.networkx_graphs import (
    from_networkx,
    from_node_link,
    is_node_link,
    refuse_repeats,
)
from covey.envs.pursuit.formats.road_graph import RoadGraph
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.level import Level, level_of, list_of
from covey.envs.pursuit.maps.generator import place, random_grid
from covey.envs.pursuit.options import MAX_MAPS, DefenderStarts, Exits, Horizon, PursuitOptions
from covey.envs.pursuit.rules.scenario import (
    MAX_EDGES,
    PLACES,
    Scenario,
    Streets,
    appearance,
    node_id,
)

BUILT_IN = ("grid7", "grid7_three", "grid7_open", "grid15")
RANDOM_GRID, RANDOM_MAPS = "random_grid", "random_maps"
_NOTED_MAPS = 10
#: The keys of `Scenario.to_json`.
_STORED = {"version", *PLACES, "directed", "nodes", "positions", "edges"}
#: The options that have a say in a place that is drawn.
_PLACING = {
    "attacker_start": {"map_seed"},
    "defender_starts": {"map_seed", "num_defenders"},
    "exits": {"map_seed", "num_exits"},
}
_RULES = ("capture_distance", "attacker_sees")
_GRID = {"grid_size", "side_probability", "diagonal_probability"}
#: The options that only some sources take, and what those are.
_SCOPES = {
    "map_seed": "random maps, and graphs that leave a place open",
    "num_defenders": "random maps, and graphs that leave defender_starts open",
    "num_exits": "random maps, and graphs that leave exits open",
    **dict.fromkeys(_GRID, repr(RANDOM_GRID)),
    **dict.fromkeys(PLACES[:3], "maps that are not drawn anew"),
    "directed": "edge lists and road files whose edges may be one-way",
    "columns": "edge lists and GeoJSON",
    "weight": "graphs whose edges have data",
    "weight_per_step": "graphs whose travel times are named by weight",
    **dict.fromkeys(("num_maps", "max_travel_time"), repr(RANDOM_MAPS)),
}


class Places(Options):
    attacker_start: Any = None
    defender_starts: DefenderStarts | None = None
    exits: Exits | None = None
    horizon: Horizon | None = None


class ScenarioFile(Places):
    version: Literal[1, 2] = 1
    name: Any = None
    description: Any = None
    edges: list[Any] = Field(max_length=MAX_EDGES)
    travel_times: list[Any] | None = None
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
    scenarios = []
    for number, own in enumerate(sources or [source]):
        with naming_file(f"map {number}" if sources and not _is_path(own) else None):
            scenario = _load(own, options, said := set[str]())
        said.update(*(_PLACING.get(name, ()) for name in scenario.drawn))
        if isinstance(own, Scenario):
            said = {name for name, value in own.made_with if getattr(options, name) == value}
        elif said:
            made_with = tuple((name, getattr(options, name)) for name in sorted(said))
            scenario = replace(scenario, made_with=made_with)
        taken |= said
        scenarios.append(_under(_rules(options), scenario))
    _refuse_others(options, taken)
    if sources:
        return list_of(tuple(scenarios)), {"scenario": scenarios} | _rules(options)
    with naming_file(source):
        level = level_of(scenarios[0])
    unchanged = isinstance(source, str) and source in BUILT_IN and not _given(options)
    return level, {"scenario": source if unchanged else scenarios[0]} | _rules(options)


def _rules(options: PursuitOptions) -> dict[str, Any]:
    """The options that change how any map is played, where they do."""
    return {name: getattr(options, name) for name in _RULES if getattr(options, name)}


def _under(rules: dict[str, Any], scenario: Scenario) -> Scenario:
    if rules == {name: getattr(scenario, name) for name in _RULES if getattr(scenario, name)}:
        return scenario  # with the digest that it has worked out
    plain: dict[str, Any] = {"capture_distance": 0, "attacker_sees": False}
    return replace(scenario, **plain | rules)


def notes_of(options: PursuitOptions) -> list[str]:
    """Which places were drawn, and what they are. `options` are those that `load_level` gave."""
    source = options.scenario
    if isinstance(source, str) and source == RANDOM_MAPS:
        return [f"The maps and all their places were drawn from map_seed={options.map_seed}."]
    if not isinstance(source, list):
        return _notes(source) if isinstance(source, Scenario) else []
    drawn = [(number, own) for number, own in enumerate(source) if own.drawn]
    notes = [f"Map {number}: {note}" for number, own in drawn[:_NOTED_MAPS] for note in _notes(own)]
    if rest := drawn[_NOTED_MAPS:]:
        names = ", ".join(name for name in PLACES if any(name in own.drawn for _, own in rest))
        notes.append(f"On {len(rest):,} more of the maps covey chose some or all of: {names}.")
    return notes


def _notes(scenario: Scenario) -> list[str]:
    places, notes = scenario.places, []
    if drawn := [f"{name}={places[name]!r}" for name in scenario.drawn if name != "horizon"]:
        notes.append(f"Not given, and so drawn at random from map_seed: {', '.join(drawn)}.")
    if "horizon" in scenario.drawn:
        notes.append(f"Not given, and so set by the distances: horizon={scenario.horizon}.")
    return notes


def _random_maps(options: PursuitOptions) -> tuple[Level, dict[str, Any]]:
    from covey.envs.pursuit.maps.random_maps import random_maps

    names = ("map_seed", "num_maps", "num_defenders", "num_exits", "horizon")
    no_exits = options.exits == []
    _refuse_others(
        options, {*names, "max_travel_time"} ^ ({"num_exits", "exits"} if no_exits else set())
    )
    if options.num_exits < 2:
        raise ValueError(f"{RANDOM_MAPS!r} needs num_exits of 2 or more; raise it")
    settings = {name: getattr(options, name) for name in names}
    sizes = settings | {"num_exits": 0} if no_exits else settings
    more: dict[str, Any] = _rules(options) | ({"exits": []} if no_exits else {})
    more |= {"max_travel_time": options.max_travel_time} if options.max_travel_time > 1 else {}
    rules = options.max_travel_time, options.capture_distance, options.attacker_sees
    return random_maps(*sizes.values(), *rules), {"scenario": RANDOM_MAPS} | settings | more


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
    weight = Weight(options.weight, "weight" in options.model_fields_set)
    directed = options.directed if "directed" in options.model_fields_set else None
    if isinstance(source, str) and source == RANDOM_GRID:
        taken |= {*_GRID, "map_seed"}
        return random_grid(options, given)
    if isinstance(source, str) and source in BUILT_IN:
        content = _built_in(source)
    elif _is_path(source):
        if isinstance(source, str) and not Path(source).suffix and os.sep not in source:
            raise unknown("scenario", source, [*BUILT_IN, RANDOM_GRID, RANDOM_MAPS])
        content = graph_files.read(_path(source), weight, directed, options.columns)
    with naming_file(source):
        if isinstance(content, Scenario):
            if not given:
                return content
            drawn = tuple(name for name in content.drawn if name not in given)
            placed = place(content.streets, options, content.places | given)
            return replace(placed, drawn=drawn, made_with=content.made_with)
        if isinstance(content, Mapping) and is_geojson(content):
            content = from_geojson(content, weight, directed, options.columns)
        elif isinstance(content, Mapping) and is_node_link(content):
            content = from_node_link(content)
        if hasattr(content, "is_directed"):
            content = from_networkx(content, weight)
        if isinstance(content, Mapping):
            streets, own = _from_mapping(content)
            _refuse_blanks(content, given)
        elif isinstance(content, RoadGraph):
            taken |= {"weight", *content.options, *["weight_per_step"] * bool(content.times)}
            streets = _streets_of(content, options.weight_per_step)
            own = _attributes(content.attributes, given)
        else:
            raise ValueError(
                f"scenario {short_repr(source)} is not a name, a file, a mapping or a graph"
            )
        return place(streets, options, own | given)


def _refuse_blanks(content: Mapping[Any, Any], given: Mapping[str, Any]) -> None:
    for name in (name for name in PLACES if name in content and name not in given):
        if (value := content[name]) is None or (isinstance(value, str) and not value.strip()):
            raise ValueError(f"{name!r} is blank; fill it in, or remove it for covey to choose")


def _attributes(attributes: Mapping[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The places among a graph's `attributes`. Others are its own, unless they look misspelt."""
    _refuse_blanks(attributes, given)
    missing = [name for name in PLACES if name not in attributes and name not in given]
    others = [str(key) for key in attributes if key not in PLACES]
    if near := [(key, name) for name in missing for key in others if _is_like(key, name)]:
        found = ", and ".join(f"{short_repr(key)}, but no {name!r}" for key, name in near[:4])
        raise ValueError(f"it has {found}; correct the spelling, or give the place as an option")
    kept = {name: attributes[name] for name in PLACES if name in attributes and name not in given}
    return _given(validate(Places, kept, "graph attribute"))


def _is_like(key: str, place: str) -> bool:
    """As "Exit", "exit_nodes" and "exist" are like "exits"."""
    words = {word.lower().removesuffix("s") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", key)}
    close = difflib.get_close_matches(place, [key[:40].lower()], cutoff=0.8)
    return bool(close) or place.partition("_")[0].removesuffix("s") in words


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
    streets, places = _from_mapping(graph_files.read(path, Weight()))
    return place(streets, PursuitOptions(), places)


def _from_mapping(content: Mapping[Any, Any]) -> tuple[Streets, dict[str, Any]]:
    if isinstance(edges := content.get("edges"), str):
        raise ValueError(
            f"'edges' is {short_repr(edges)}; list the pairs, or make a file the scenario"
        )
    file = validate(ScenarioFile, content, "scenario key")
    positions = None
    if file.positions is not None:
        if len(file.positions) != len(file.nodes):
            raise ValueError("'positions' must have one [x, y] for each entry of 'nodes'")
        positions = dict(zip(map(node_id, file.nodes), file.positions, strict=True))
    streets = Streets.from_edges(file.edges, file.directed, file.nodes, positions, _steps_of(file))
    # An export must keep the graph that its policy was trained on, even one with such a mistake.
    if not (
        content.keys() - {"travel_times"} == _STORED
        and file.directed
        and len(file.nodes) == len(streets.ids)
    ):
        refuse_repeats(map(node_id, file.nodes), "'nodes' lists")
        refuse_twins(streets.ids, "nodes", appearance)
    if file.grid_width is not None:
        numbers = [node - 1 for node in streets.ids if isinstance(node, int)]
        if len(numbers) != len(streets.ids):
            raise ValueError("'grid_width' needs nodes numbered 1, 2, 3, ... row by row")
        cells = tuple((float(n % file.grid_width), float(-(n // file.grid_width))) for n in numbers)
        streets = replace(streets, positions=cells)
    return streets, _given(file)


def _steps_of(file: ScenarioFile) -> list[float] | None:
    if file.travel_times is None:
        return None
    if len(file.travel_times) != len(file.edges):
        raise ValueError("'travel_times' must have one number for each entry of 'edges'")
    for edge, time in zip(file.edges, file.travel_times, strict=True):
        if isinstance(time, bool) or not isinstance(time, Real) or not 0 < float(time) < math.inf:
            raise ValueError(
                f"the edge {short_repr(edge)} has the travel time {short_repr(time)}, which is no "
                "positive number; correct it"
            )
    return file.travel_times


def _streets_of(graph: RoadGraph, per_step: float) -> Streets:
    steps = graph.times and [time / per_step for time in graph.times]
    streets = Streets.from_edges(graph.edges, graph.directed, graph.nodes, graph.positions, steps)
    refuse_twins(streets.ids, "nodes", appearance)
    return streets
