"""Folders and YAML lists that stand for several players."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict

from covey.core.files import MEGABYTE, is_litter, read_data, refuse_twins
from covey.core.options import Options, validate
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.interpreters import portable_name
from covey.policies.spec import PlayerSpec

_CHECKPOINT, _RUN = "class_and_ctor_args.pkl", "run.json"
NO_PLAYER = f"it holds no single {bundle.MAIN}, agent.py or export"
_NAMES = ("", "players", "player", "name", "python")


class Candidate(NamedTuple):
    """A player that is not loaded yet, and where it came from."""

    spec: PlayerSpec
    origin: Literal["user", "list", "folder"]


class _Listed(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    player: str
    name: str | None = None
    python: str | None = None
    guard: str | None = None
    settings: dict[str, Any] | None = None


class _List(Options):
    version: Literal[1] = 1
    players: list[Any]


def path_of(spec: PlayerSpec, built_in: Collection[str]) -> Path | None:
    if isinstance(spec.source, str | os.PathLike) and spec.source not in built_in:
        return Path(spec.source).expanduser()
    return None


def expand(spec: PlayerSpec, built_in: Collection[str]) -> list[Candidate]:
    """All that is in a YAML list or a folder of players, or else `spec` itself."""
    path = path_of(spec, built_in)
    if path and path.suffix.lower() in (".yaml", ".yml") and not path.is_dir():
        return [Candidate(listed, "list") for listed in _read_list(path, spec, built_in)]
    if path and path.is_dir() and not is_one_player(path):
        inner = (p for p in sorted(path.iterdir()) if not is_litter(p.name))
        return [Candidate(PlayerSpec(p, spec.settings, p.name), "folder") for p in inner]
    return [Candidate(spec, "user")]


def is_one_player(folder: Path) -> bool:
    """A file that a rival adds must not make a folder of players pass for a checkpoint."""
    if (folder / bundle.MAIN).is_file():
        return True
    if (folder / _RUN).is_file() and (folder / "policy" / bundle.MANIFEST).is_file():
        return True
    players = [path.name for path in folder.iterdir() if not why_skipped(path)]
    if players in ([], ["policy"]):
        return bool(players) or any((folder / n).is_file() for n in (bundle.MANIFEST, _CHECKPOINT))
    rivals = [n for n in players if not bundle.is_code(n) or bundle.seems_to_play(folder / n)]
    return any(name in players and set(rivals) <= {name} for name in bundle.MAINS)


def why_skipped(path: Path) -> str | None:
    """Of something in a folder of players."""
    if path.name.startswith((".", "_")):
        return f"its name starts with {path.name[0]!r}"
    if path.is_file() and (bundle.is_code(path.name) or bundle.is_archive(path.name)):
        return None
    if not path.is_dir():
        return "it is no .py file, archive or folder"
    if bundle.main_in(path):
        return None
    if (
        (path / _CHECKPOINT).exists()
        or any(path.glob(f"*/{_CHECKPOINT}"))
        or (path / _RUN).exists()
    ):
        return "opening a checkpoint runs code from it; if you trust it, use `covey export` on it"
    return NO_PLAYER


def _read_list(path: Path, outer: PlayerSpec, built_in: Collection[str]) -> Iterator[PlayerSpec]:
    """Paths in the file start from its folder."""
    content = read_data(path, MEGABYTE, _NAMES)
    if not isinstance(content, list | dict):
        raise ValueError(f"{path}: is not a list of players; start each one's line with '- '")
    items = (
        content if isinstance(content, list) else validate(_List, content, f"{path}: key").players
    )
    players = [
        validate(
            _Listed, item if isinstance(item, dict) else {"player": item}, f"{path}: player key"
        )
        for item in items
    ]
    try:
        refuse_twins((listed.name or listed.player for listed in players), "names")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for listed in players:
        own, beside = listed.settings or {}, {"guard": listed.guard, "python": listed.python}
        beside = {key: value for key, value in beside.items() if value}
        if twice := own.keys() & beside.keys():
            raise ValueError(f"{path}: {listed.player!r} has {min(twice)!r} twice; keep one")
        if python := (own := own | beside).get("python"):
            own["python"] = portable_name(str(python), path.parent)
        source: str | Path = listed.player
        if source not in built_in:
            source = path.parent / Path(source).expanduser()
        yield PlayerSpec(source, {**outer.settings, **own}, listed.name or listed.player)
