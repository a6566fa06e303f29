"""What Tune knew of a trial at a checkpoint, kept in its metadata for a resumed run."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ray import tune
from ray.tune.utils import flatten_dict

_KEY = "covey"


class TrialState(NamedTuple):
    #: The numbers of its last result, flat, as schedulers and search algorithms read them.
    result: dict[str, Any] | None = None
    #: The settings that a scheduler, such as population-based training, has changed.
    mutations: dict[str, Any] | None = None


def save_state(trial: Any, result: dict[str, Any], first_config: dict[str, Any]) -> None:
    figures = flatten_dict({name: own for name, own in result.items() if name != "config"})
    numbers = {
        name: np.asarray(own).item()
        for name, own in figures.items()
        if isinstance(own, int | float | np.number)
    }
    state = TrialState(numbers, _changes(first_config, trial.config))
    trial.checkpoint.update_metadata({_KEY: state._asdict()})


def read_state(checkpoint: Path) -> TrialState:
    return TrialState(**tune.Checkpoint.from_directory(checkpoint).get_metadata().get(_KEY, {}))


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Of the values that are plain data. The others are objects, which are never mutated."""
    changes = {}
    for name, value in new.items():
        if value is (before := old.get(name)) or not isinstance(name, str):
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := _changes(before, value):
                changes[name] = inner
        elif (text := _as_json(value)) not in (None, _as_json(before)):
            changes[name] = json.loads(text)
    return changes


def _as_json(value: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        return json.dumps(value, default=np.generic.item)
    return None
