"""flatland-rl's trajectory folders, and zips of them, for `covey replay`."""

import dataclasses
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from covey.core.files import MEGABYTE, is_litter
from covey.envs.flatland.trajectories import recorded_trains, replay_trajectories
from covey.evaluation.flatland.delays import Delays
from covey.evaluation.flatland.episodes import flatland_scene
from covey.evaluation.replays import ReplayRequest
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import ReportTable

ENV = "Flatland-v0"
MAX_UNPACKED, MAX_MEMBERS = 4096 * MEGABYTE, 100_000
_LOGS = "event_logs"


def find(path: Path) -> list[Path]:
    """A zip that is named outright is taken to hold trajectories, as no other game's can be one."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".zip" else []
    return _folders(path) or sorted(filter(_holds_logs, _files(path, "*.zip")))


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    return (own for own in folder.rglob(pattern) if not is_litter(own.relative_to(folder)))


def _folders(folder: Path) -> list[Path]:
    return sorted(logs.parent for logs in _files(folder, _LOGS))


def _holds_logs(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(_LOGS in name for name in archive.namelist())


def read(path: Path, request: ReplayRequest, page: Page | None) -> Iterator[dict[str, Any]]:
    if request.losses or request.player:
        raise ValueError(f"{path}: --losses and --player are for Halite; leave them out")
    if path.is_dir():
        yield from _episodes(path, path, page)
        return
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(path, Path(scratch))
        if not (folders := _folders(Path(scratch))):
            raise ValueError(f"{path}: holds no folder with {_LOGS}; zip a whole trajectory")
        try:
            for folder in folders:
                yield from _episodes(folder, path / folder.relative_to(scratch), page)
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(str(error).replace(scratch, str(path))) from None


def _unpack(path: Path, folder: Path) -> None:
    """zipfile keeps each member inside `folder`, and to the size that it declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED:
                limits = f"{MAX_MEMBERS:,} files or {MAX_UNPACKED // MEGABYTE:,} MB"
                raise ValueError(f"{path}: unpacks to more than {limits}; unpack it yourself")
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as Windows may pack it
                archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError):
        raise ValueError(f"{path}: not a whole zip, or a locked one; pack it again") from None


def _episodes(folder: Path, name: Path, page: Page | None) -> Iterator[dict[str, Any]]:
    for episode in replay_trajectories(folder):
        if page and page.has_room():
            level, trains = recorded_trains(folder, episode.episode, episode.rewards)
            scene = flatland_scene(Delays(level, trains, trains[-1]), trains)
            page.add_scene(f"{name.name} ({episode.episode})", scene)
        yield {"file": str(name), "env": ENV, **dataclasses.asdict(episode)}


def describe(episode: dict[str, Any]) -> tuple[str, list[ReportTable]]:
    figures = ", ".join(f"{name} {value:.4g}" for name, value in episode["metrics"].items())
    figures += f", by the {episode['rewards']} rewards" if episode["rewards"] else ""
    name = f"{episode['file']} ({episode['episode']})"
    return f"{name}: {episode['trains']} trains, {episode['steps']} steps, {figures}", []
