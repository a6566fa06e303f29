"""Levels from files, folders, live environments and plain data, and levels to files."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from covey.core.files import MEGABYTE, is_litter, read_bytes, read_mapping, replacing
from covey.core.options import short_repr
from covey.envs.flatland.formats.official_reader import read_live, read_saved
from covey.envs.flatland.formats.official_writer import official_pickle
from covey.envs.flatland.level import Level

MAX_FILE = 512 * MEGABYTE  # flatland-rl can save its distance maps with a level
MAX_JSON = 32 * MEGABYTE
MAX_LEVELS = 10_000
SUFFIXES = (".pkl", ".mpk", ".json")


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put the name of the file, if `source` is one, before a mistake that is found in it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{_name(source)}: {error}") from None


def _name(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "level"


def level_files(folder: Path) -> list[Path]:
    """The levels in `folder` and below it, in order of name."""
    found = (p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and p.is_file())
    files = sorted(path for path in found if not is_litter(path.relative_to(folder)))
    if not files:
        raise ValueError(f"{folder}: holds no {', '.join(SUFFIXES)} file; check the path")
    return files


def list_sources(source: Any) -> list[Any]:
    """One source for each level of a source, a folder, or a list of those."""
    found: list[Any] = []
    for part in source if isinstance(source, list | tuple) else [source]:
        is_folder = isinstance(part, str | os.PathLike) and Path(part).expanduser().is_dir()
        found += level_files(Path(part).expanduser()) if is_folder else [part]
    if not 1 <= len(found) <= MAX_LEVELS:
        raise ValueError(f"option 'level' names {len(found):,} levels; give 1 to {MAX_LEVELS:,}")
    return found


def load_level(source: Any, **changes: Any) -> Level:
    """The level in `source`, checked.

    Args:
        source: a `.pkl`, `.mpk` or `.json` file, a flatland-rl `RailEnv`, a Level, or its data.
        changes: replace keys of that data. A dict, at any depth, changes only the keys it has.
    """
    if isinstance(source, Level) and not changes:
        return source
    data = _changed(_plain(source), changes)
    with naming(source):
        untimed = data.get("max_episode_steps", 0) is None
        if untimed:
            # The limit of the competitions that such files come from.
            sides = Level.from_data(data | {"max_episode_steps": 1}).rail.grid.shape
            data["max_episode_steps"] = 8 * (sum(sides) + 20)
        level = Level.from_data(data)
    if untimed:
        warnings.warn(
            f"{_name(source)} has no time limit, so it is played for {level.horizon} steps "
            "under the rules of flatland-rl 4.3.0; set max_episode_steps to choose",
            stacklevel=2,
        )
    return level


def _changed(data: Any, changes: Any) -> Any:
    if not (isinstance(data, dict) and isinstance(changes, dict)):
        return changes
    return data | {key: _changed(data.get(key), value) for key, value in changes.items()}


def _plain(source: Any) -> dict[str, Any]:
    if isinstance(source, Level):
        return source.to_data()
    if isinstance(source, Mapping):
        return dict(source)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() == ".json":
            return read_mapping(path, MAX_JSON)
        content = read_bytes(path, MAX_FILE)
        with naming(source):
            return read_saved(content)
    with naming(source):
        if not hasattr(source, "rail_generator"):
            raise ValueError(
                f"{short_repr(source)} is not a level; give a file, a folder or a RailEnv"
            )
        return read_live(source)


def save_level(level: Level, path: str | os.PathLike[str]) -> None:
    """Write `level` to a new file at `path`: covey's own `.json`, or flatland-rl's `.pkl`.

    Only `.json` holds acceleration, braking and penalties other than the defaults.
    """
    if not isinstance(level, Level):
        raise ValueError(f"{short_repr(level)} is not a Level; give load_level's or a State's")
    path = Path(path).expanduser()
    if path.suffix not in (".json", ".pkl"):
        raise ValueError(f"{path}: unknown kind of file; end the name with .json or .pkl")
    if path.exists():
        raise ValueError(f"{path}: already exists; choose another name")
    with naming(path):
        content = official_pickle(level) if path.suffix == ".pkl" else own_format(level)
    with replacing(path) as draft:
        draft.write_bytes(content)


def own_format(level: Level) -> bytes:
    return json.dumps(level.to_data(), separators=(",", ":")).encode() + b"\n"
