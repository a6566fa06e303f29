"""Learning curves: the few figures of each RLlib result that are worth keeping and comparing."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from covey.callbacks.metrics import GAME_RESULTS

STEPS, RETURN = "num_env_steps_sampled_lifetime", "episode_return_mean"
_LONGEST_LINE = 2**26


def point_of(result: Mapping[str, Any]) -> dict[str, Any]:
    runners = _mapping(result.get("env_runners"))
    figures = {RETURN: runners.get(RETURN, result.get("episode_reward_mean"))}
    figures |= _mapping(runners.get(GAME_RESULTS)) | _mapping(result.get("study"))
    if "validation" in result:
        figures["validation_lead"] = _mapping(result["validation"]).get("fresh")
    return {
        "iteration": result.get("training_iteration"),
        "steps": _number(result.get(STEPS, runners.get(STEPS, result.get("timesteps_total")))),
        "seconds": _number(result.get("time_total_s")),
        "figures": {name: _number(value) for name, value in figures.items()},
    }


def _mapping(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, Mapping) else {}


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except (TypeError, OverflowError):
        return None


def read_curve(files: Iterable[Path]) -> list[dict[str, Any]]:
    """From files with a point or an RLlib result on each line, oldest first.

    A resumed run repeats the iterations after its checkpoint, and only the repeats count.
    """
    points: list[dict[str, Any]] = []
    for path in files:
        with path.open("rb") as file:
            for line in iter(lambda: file.readline(_LONGEST_LINE), b""):
                if point := _parsed(line):
                    while points and points[-1]["iteration"] >= point["iteration"]:
                        points.pop()
                    points.append(point)
    return points


def _parsed(line: bytes) -> dict[str, Any] | None:
    """None for a line that a kill cut off."""
    try:
        content = _mapping(json.loads(line))
    except (ValueError, RecursionError):
        return None
    point = content if "figures" in content else point_of(content)
    numbers = {name: _number(point.get(name)) for name in ("iteration", "steps", "seconds")}
    figures = {name: _number(value) for name, value in _mapping(point["figures"]).items()}
    return None if None in numbers.values() else numbers | {"figures": figures}
