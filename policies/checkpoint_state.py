"""covey's own part of an RLlib checkpoint: what the game's wrappers and the callbacks hold."""

import pickle
from pathlib import Path
from typing import Any

from covey.envs.wrappers.wrapper_states import EXPERIENCE

#: Its key in the state of the local EnvRunner.
COMPONENT = "covey"
VERSION = 2

# Version 1 had a folder for each callback, and kept a seated bot's experience in a connector.
_CALLBACK_FOLDERS = ("pool", "gating", "curriculum", "recording")
_CONNECTOR_FOLDER = "env_runner/env_to_module_connector/ShareExperience"


def read_checkpoint_state(path: Path) -> dict[str, Any]:
    """The states under "game" and "callbacks", by name. This unpickles, so `path` must be trusted.

    Raises OSError for a checkpoint that was cut off.
    """
    next(path.glob("algorithm_state.*"), path / "algorithm_state.pkl").stat()  # it is written last
    if (path / "env_runner").is_dir() and COMPONENT in (runner := _state(path / "env_runner")):
        return checked_version(runner[COMPONENT])
    connector = path / _CONNECTOR_FOLDER
    return {
        "version": VERSION,
        "game": {EXPERIENCE: _state(connector)} if connector.is_dir() else {},
        "callbacks": {n: _state(path / n) for n in _CALLBACK_FOLDERS if (path / n).is_dir()},
    }


def checked_version(state: dict[str, Any]) -> dict[str, Any]:
    if state["version"] > VERSION:
        raise ValueError("the checkpoint was written by a later covey; upgrade covey")
    return state


def _state(folder: Path) -> dict[str, Any]:
    return pickle.loads((folder / "state.pkl").read_bytes())
