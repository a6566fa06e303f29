"""A graph's file, read by its suffix."""

from pathlib import Path
from typing import Any

import numpy as np

from covey.core.files import MEGABYTE, gunzip, parse_data, read_bytes
from covey.envs.pursuit.formats import limits
from covey.envs.pursuit.formats.adjacency_lists import read_adjacency_list
from covey.envs.pursuit.formats.dimacs import read_dimacs
from covey.envs.pursuit.formats.edge_lists import read_edges
from covey.envs.pursuit.formats.geojson import from_geojson
from covey.envs.pursuit.formats.matrix_market import read_matrix_market
from covey.envs.pursuit.formats.networkx_graphs import read_gml, read_graphml
from covey.envs.pursuit.formats.tntp import read_tntp
from covey.envs.pursuit.formats.weights import Weight
from covey.envs.pursuit.rules.scenario import MAX_EDGES, PLACES

MAX_FILE_BYTES = 256 * MEGABYTE
_MOST_LINES = 4 * MAX_EDGES  # blank ones too
_LONGEST_LINE = 200_000
LISTS = (".csv", ".tsv", ".txt", ".edgelist", ".edges")
_ADJACENCY_LISTS = (".adjlist", ".multiline_adjlist")
_FEATURE_A_LINE = (".geojsonl", ".geojsons")
#: Each with the first letters of its lines that are no edges.
_TABLES = {
    ".tntp": (read_tntp, b"~<"),
    ".gr": (read_dimacs, b"cp"),
    ".mtx": (read_matrix_market, b"%"),
}
SUFFIXES = (
    *(".json", ".yaml", ".yml", ".graphml", ".gml", ".geojson"),
    *(*_FEATURE_A_LINE, *_TABLES, *_ADJACENCY_LISTS, *LISTS),
)
_NAMES = ("edges", "links", "nodes", *PLACES[:3])


def kind_of(path: Path) -> str | None:
    """Which of SUFFIXES it has, before any ".gz"."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix if suffix in SUFFIXES else None


def read(path: Path, weight: Weight, directed: bool | None = None, columns: Any = None) -> Any:
    """A RoadGraph, or the mapping in a JSON or YAML file. `directed` None goes by the file."""
    if (kind := kind_of(path)) is None:
        raise ValueError(
            f"{path}: a scenario file must end in {', '.join(SUFFIXES)}, and maybe .gz"
        )
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        data = gunzip(data, MAX_FILE_BYTES) if path.suffix.lower() == ".gz" else data
        return _parse(data, kind, weight, directed, columns)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(data: bytes, kind: str, weight: Weight, directed: bool | None, columns: Any) -> Any:
    if kind in LISTS:
        return read_edges(_text(data, b"#%"), columns, weight, directed)
    if kind in _TABLES:
        reader, marks = _TABLES[kind]
        return reader(_text(data, marks), weight, directed)
    if kind in _ADJACENCY_LISTS:
        return read_adjacency_list(_text(data), weight, directed)
    if kind == ".graphml":
        limits.count_graphml(data)
        return read_graphml(data, weight)
    if kind == ".gml":
        limits.count_gml(data)
        return read_gml(data, weight)
    if kind in _FEATURE_A_LINE:
        limits.count_geojson(data, by_coordinates=not columns)
        lines = filter(None, (line.strip(b"\x1e \t") for line in data.splitlines()))
        features = [parse_data(line, ".json") for line in lines]
        return from_geojson({"features": features}, weight, directed, columns)
    if kind == ".geojson" or b'"FeatureCollection"' in data:
        limits.count_geojson(data, by_coordinates=not columns)
    else:
        limits.count_mapping(data)
    if kind == ".geojson":
        return from_geojson(_mapping(data, ".json", ()), weight, directed, columns)
    return _mapping(data, kind, _NAMES)


def _mapping(data: bytes, kind: str, names: tuple[str, ...]) -> dict[Any, Any]:
    if not isinstance(content := parse_data(data, kind, names), dict):
        raise ValueError("expected a mapping of names to values")
    return content


def _text(data: bytes, marks: bytes | None = None) -> str:
    """With `marks`, a line that begins with none of those is an edge."""
    if max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES:
        raise ValueError(f"the list has more than the limit of {_MOST_LINES:,} lines")
    codes = np.frombuffer(data + b"\n", np.uint8)
    ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    starts = np.concatenate([[0], ends[:-1] + 1])
    if marks and np.isin(codes[starts], list(marks + b"\r\n"), invert=True).sum() > MAX_EDGES:
        raise ValueError(f"the list has more rows than the limit of {MAX_EDGES:,} edges")
    if (ends - starts).max() > _LONGEST_LINE:
        raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (at byte {error.start}); save it as UTF-8") from None
