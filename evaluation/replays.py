"""`covey replay`: recorded episodes, played again in covey and compared with their records."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from covey.envs.flatland import replay_trajectories
from covey.envs.halite import Replay, kaggle, read_replay
from covey.envs.halite.replays import replay_files

VERSION = 1


def replay(paths: Sequence[Path]) -> dict[str, Any]:
    """One entry for each episode. `verified` says whether covey agrees with all of them."""
    episodes = [episode for path in paths for episode in _episodes(path)]
    verified = not any(episode["differences"] for episode in episodes)
    return {"version": VERSION, "verified": verified, "episodes": episodes}


def _episodes(path: Path) -> list[dict[str, Any]]:
    """`path` is a Halite replay or a Flatland trajectory folder, or a folder that holds some."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder; check the path")
    folders = sorted(logs.parent for logs in path.rglob("event_logs"))
    if not folders and (files := replay_files(path)):
        return [halite_episode(file, read_replay(file)) for file in files]
    return [
        {"file": str(folder), "env": "Flatland-v0", **dataclasses.asdict(episode)}
        for folder in folders or [path]
        for episode in replay_trajectories(folder)
    ]


def halite_episode(file: Path, played: Replay) -> dict[str, Any]:
    steps = len(played.actions)
    return {
        "file": str(file),
        "env": played.game.id,
        "steps": steps,
        "names": list(played.names),
        "rewards": kaggle.rewards(played.states, steps),
        "statuses": kaggle.statuses(played.states, steps),
        "differences": {"frames": played.difference} if played.difference else {},
    }
