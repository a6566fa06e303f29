"""Which checkpoints a run asks Tune for, records and exports."""

import math
import shutil
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.utils import flatten_dict

from covey.core.files import MEGABYTE
from covey.core.options import unknown
from covey.policies.export import read_checkpoint, write_export
from covey.policies.manifest import MadeBy
from covey.training.runs.folder import RunRecord, save_record

CHECKPOINT_SECONDS, BEST_CHECKPOINT_SECONDS = 60, 15


class CheckpointKeeper(tune.Callback):
    """Asks for a checkpoint every minute, and records it once it is whole.

    Of several trials it records the one with the highest return.
    """

    def __init__(self, out: Path, record: RunRecord) -> None:
        self.out, self.record = out, record
        #: The figure in the results by which the export is chosen, if it is not simply the last.
        self.best: str | None = None
        self.failed: Any = None
        self._asked: dict[str, float] = {}
        self._started = time.monotonic() - 60 * record.minutes

    def _figure(self, result: dict[str, Any]) -> float:
        figures = flatten_dict({name: value for name, value in result.items() if name != "config"})
        if self.best not in figures:
            raise unknown("figure", self.best, figures)
        return float(figures[self.best])

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        now, wait = time.monotonic(), CHECKPOINT_SECONDS
        if self.best and self.record.best is not None and self._figure(result) >= self.record.best:
            wait = 0 if self._figure(result) > self.record.best else BEST_CHECKPOINT_SECONDS
        elif self.best and self.record.best is None:
            wait = 0
        if now - self._asked.setdefault(trial.trial_id, now) >= wait:
            self._asked[trial.trial_id] = now
            result["should_checkpoint"] = True

    def on_trial_save(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        saved = [trial for trial in trials if trial.checkpoint is not None]
        path = Path(max(saved, key=_mean_return).checkpoint.path).relative_to(self.out)
        update: dict[str, Any] = {"checkpoint": path.as_posix(), "trials": len(trials)}
        update["minutes"] = round((time.monotonic() - self._started) / 60, 1)
        self.record = self.record.model_copy(update=update)
        if self.best:
            figure = self._figure(
                trial.run_metadata.checkpoint_manager.latest_checkpoint_result.metrics
            )
            if figure >= (-math.inf if self.record.best is None else self.record.best):
                self._export(Path(trial.checkpoint.path))
                self.record = self.record.model_copy(update={"best": figure})
        save_record(self.out, self.record)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.failed = trial

    def export(self) -> None:
        """Export the recorded checkpoint, unless a better one is there already."""
        if self.record.checkpoint and (not self.best or self.record.best is None):
            self._export(self.out / self.record.checkpoint)

    def _export(self, checkpoint: Path) -> None:
        record, policies = self.record, read_checkpoint(checkpoint)
        command = f"covey train {record.experiment} --minutes {max(round(record.minutes), 1)}"
        command += "" if record.seed is None else f" --seed {record.seed}"
        policies.made_by = MadeBy(command=command, seed=record.seed, minutes=record.minutes)
        write_export(policies, self.out / "policy")

    def cause_of_failure(self) -> str:
        log = Path(self.failed.path) / "error.txt"
        lines = log.read_text(errors="replace").strip().splitlines() if log.is_file() else []
        if not lines and shutil.disk_usage(self.out).free < MEGABYTE:
            return f"{self.out}: no space left for a checkpoint; free some and add --resume"
        return f"{lines[-1].strip() if lines else 'no message'} (traceback in {log})"


def _mean_return(trial: Any) -> float:
    value = trial.last_result.get("env_runners", {}).get("episode_return_mean", math.nan)
    return -math.inf if math.isnan(value) else value
