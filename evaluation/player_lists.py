"""Folders, runs and YAML lists that stand for several players."""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict

from covey.core.files import MEGABYTE, is_litter, parse_data, read_data, refuse_twins
from covey.core.options import Options, validate
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.interpreters import portable_name
from covey.policies.export_folders import (
    MANIFEST,
    POLICY,
    RECORD,
    WEIGHTS,
    export_files,
    trials_in,
    trials_of,
)
from covey.policies.spec import PlayerSpec

_CHECKPOINT = "class_and_ctor_args.pkl"
_TRIAL = re.compile(r"(seed|trial)-\w+")
NO_PLAYER = f"it holds no single {bundle.MAIN}, agent.py or export"
_NAMES = ("", "players", "player", "name", "python")


class Candidate(NamedTuple):
    """A player that is not loaded yet, and where it came from."""

    spec: PlayerSpec
    origin: Literal["user", "list", "folder"]


class Export(NamedTuple):
    folder: Path
    #: Gives its files. A seed that has no export yet has none.
    read: Callable[[], dict[str, bytes]] | None
    trial: str = ""  # its name in a run of several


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
    if (folder / bundle.MAIN).is_file() or bundle.holds_kit(folder):
        return True
    if (folder / RECORD).is_file() and (folder / POLICY / MANIFEST).is_file():
        return True
    players = [path.name for path in folder.iterdir() if not why_skipped(path)]
    if _is_unfinished_run(folder) and all(_TRIAL.match(n) or n == "warm_start" for n in players):
        return True
    if players in ([], [POLICY]):
        return bool(players) or any((folder / n).is_file() for n in (MANIFEST, _CHECKPOINT))
    rivals = [n for n in players if not bundle.is_code(n) or bundle.seems_to_play(folder / n)]
    return any(name in players and set(rivals) <= {name} for name in bundle.MAINS)


def _is_unfinished_run(folder: Path) -> bool:
    """Whether some of its seeds have an export, though the run itself may have none."""
    exported = (path.parts[-3] for path in folder.glob(f"*/{POLICY}/{MANIFEST}"))
    return (folder / RECORD).is_file() and any(map(_TRIAL.match, exported))


def why_skipped(path: Path) -> str | None:
    """Of something in a folder of players."""
    if path.name.startswith((".", "_")):
        return f"its name starts with {path.name[0]!r}"
    if path.is_file() and (bundle.is_code(path.name) or bundle.is_archive(path.name)):
        return None
    if not path.is_dir():
        return "it is no .py file, archive or folder"
    if bundle.main_in(path) or _is_unfinished_run(path):
        return None
    if (
        (path / _CHECKPOINT).exists()
        or any(path.glob(f"*/{_CHECKPOINT}"))
        or (path / RECORD).exists()
    ):
        return "opening a checkpoint runs code from it; if you trust it, use `covey export` on it"
    return NO_PLAYER


def exports_in_folder(path: Path) -> list[Export]:
    """The export that plays for a folder, if any, or that of each trial in a run of several."""
    if path.name == MANIFEST and path.is_file():
        return [_export_at(path.parent)]
    main = bundle.main_in(path) if path.is_dir() else None
    if main and main.name != MANIFEST:
        return []
    folder = main.parent if main else path / POLICY
    for run in () if folder == path else (path, folder.parent):
        if trials := trials_in(run):
            return [_export_at(run / trial / POLICY, trial) for trial in trials]
    return [_export_at(folder)] if (folder / MANIFEST).is_file() else []


def _export_at(folder: Path, trial: str = "") -> Export:
    is_there = (folder / MANIFEST).is_file()
    return Export(folder, functools.partial(export_files, folder) if is_there else None, trial)


def exports_in_archive(path: Path, main: bundle.Bundle) -> list[Export]:
    """As `exports_in_folder`, for an archive whose `main` player is an export."""

    def picked(files: dict[str, bytes], folder: PurePosixPath) -> Any:
        own = {n: files[key] for n in (MANIFEST, WEIGHTS) if (key := str(folder / n)) in files}
        return own.copy if MANIFEST in own else None

    bundle._read_archive(path, whole := bundle._Collector(path))
    records = (name for name in map(PurePosixPath, whole.files) if name.name == RECORD)
    if record := min(records, key=lambda name: len(name.parts), default=None):
        try:
            content = parse_data(whole.files[str(record)], ".json")
        except ValueError as error:
            raise ValueError(f"{path / record}: {error}") from None
        if trials := trials_of(content, path / record):
            folders = {trial: record.parent / trial / POLICY for trial in trials}
            return [Export(path / own, picked(whole.files, own), t) for t, own in folders.items()]
    return [Export(path, picked(main.files, PurePosixPath()))]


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
