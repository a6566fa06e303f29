"""One readable line of training progress, in place of Tune's tables."""

import math
import time
from collections.abc import Mapping
from typing import Any

from ray.tune import Callback
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from covey.callbacks.metrics import GAME_RESULTS

_SECONDS_BETWEEN_LINES = 10


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


def headline(result: Mapping[str, Any]) -> str:
    runners = result.get("env_runners", {})
    steps = sum(runners.get("num_module_steps_sampled_lifetime", {}).values())
    figures = runners.get(GAME_RESULTS) or {"return": runners.get("episode_return_mean", math.nan)}
    studied = {f"network's {name}": value for name, value in result.get("study", {}).items()}
    figures = dict(sorted(figures.items())) | studied
    parts = [f"iteration {result['training_iteration']}", f"{steps:,.0f} agent-steps"]
    if "rating" in (pool := result.get("pool", {})):
        parts.append("rating {rating:.0f} ({low:.0f} to {high:.0f})".format(**pool))
    if "gating" in result:
        parts.append(f"promotions {result['gating']['promotions']}")
    if "curriculum" in result:
        parts.append(f"stage {result['curriculum']['stage']}")
    parts += [
        f"{name.replace('_', ' ')} {value:.3f}"
        for name, value in figures.items()
        if not math.isnan(value)
    ]
    return "  ".join(parts)


class ProgressDisplay(Callback):
    """A live bar on a terminal, and a line every ten seconds in a log."""

    def __init__(self, started: float, seconds: float) -> None:
        self._started, self._seconds = started, seconds
        self._console = Console(stderr=True, markup=False, highlight=False)
        columns = (BarColumn(bar_width=12), TextColumn("{task.description}", markup=False))
        self._bar = Progress(*columns, console=self._console, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=seconds)
        self._last_line = -math.inf

    def __enter__(self) -> "ProgressDisplay":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        elapsed = time.monotonic() - self._started
        name = f"{trial.trial_id}  " if len(trials) > 1 else ""
        line = f"{clock(elapsed)}/{clock(self._seconds)}  {name}{headline(result)}"
        self._bar.update(self._task, completed=elapsed, description=line)
        due = elapsed - self._last_line >= _SECONDS_BETWEEN_LINES or result.get("done")
        if due and not self._console.is_terminal:
            self._console.print(line, soft_wrap=True)
            self._last_line = elapsed
