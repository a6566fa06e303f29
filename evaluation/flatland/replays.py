"""flatland-rl's trajectory folders, for `covey replay`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from covey.envs.flatland.trajectories import recorded_trains, replay_trajectories
from covey.evaluation.flatland.episodes import flatland_scene
from covey.evaluation.replays import ReplayRequest
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import ReportTable

ENV = "Flatland-v0"


def find(path: Path) -> list[Path]:
    return sorted(logs.parent for logs in path.rglob("event_logs"))


def read(folder: Path, request: ReplayRequest, page: Page | None) -> Iterator[dict[str, Any]]:
    if request.losses or request.player:
        raise ValueError(f"{folder}: --losses and --player are for Halite; leave them out")
    for episode in replay_trajectories(folder):
        if page and page.has_room():
            scene = flatland_scene(*recorded_trains(folder, episode.episode))
            page.add_scene(f"{folder.name} ({episode.episode})", scene)
        yield {"file": str(folder), "env": ENV, **dataclasses.asdict(episode)}


def describe(episode: dict[str, Any]) -> tuple[str, list[ReportTable]]:
    figures = ", ".join(f"{name} {value:.4g}" for name, value in episode["metrics"].items())
    name = f"{episode['file']} ({episode['episode']})"
    return f"{name}: {episode['trains']} trains, {episode['steps']} steps, {figures}", []
