"""`covey replay`: recorded episodes, played again in covey and compared with their records."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from covey.envs.flatland import replay_trajectories

VERSION = 1


def replay(paths: Sequence[Path]) -> dict[str, Any]:
    """One entry for each episode. `verified` says whether covey agrees with all of them."""
    episodes = [
        {"file": str(folder), "env": "Flatland-v0", **dataclasses.asdict(episode)}
        for path in paths
        for folder in _trajectory_folders(path)
        for episode in replay_trajectories(folder)
    ]
    verified = not any(episode["differences"] for episode in episodes)
    return {"version": VERSION, "verified": verified, "episodes": episodes}


def _trajectory_folders(path: Path) -> list[Path]:
    """`path` is a trajectory folder, or holds some."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder; check the path")
    return sorted(logs.parent for logs in path.rglob("event_logs")) or [path]
