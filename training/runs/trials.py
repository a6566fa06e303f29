"""A run's Tune trials: resuming each, ending each, and recording and exporting its checkpoints."""

import json
import math
import re
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.utils import flatten_dict, merge_dicts

from covey.core import ray_compat
from covey.core.files import MEGABYTE, replacing
from covey.core.options import unknown
from covey.core.status import Status
from covey.envs.external.sources import as_data
from covey.policies.export import read_checkpoint, write_export
from covey.policies.manifest import MadeBy
from covey.training.runs.curves import STEPS, point_of
from covey.training.runs.folder import CURVE, POLICY, RunRecord, TrialRecord, save_record
from covey.training.runs.progress import headline
from covey.training.runs.trial_state import TrialState, read_state, save_state

CHECKPOINT_SECONDS = 60
_ITERATIONS_BETWEEN_TIES = 10  # for the best figure
_STALL_SECONDS = 60


class TrainingFailed(RuntimeError):
    """A trial raised. The message is one line, and names the file with the traceback."""


class _Trial:
    """What is known of one trial while this command runs."""

    def __init__(self, number: int) -> None:
        self.number = number
        #: 0 until it starts.
        self.began = 0.0
        #: Its config as Tune made it, before any scheduler changed it.
        self.first_config: dict[str, Any] = {}
        self.stored = TrialState()
        self.earlier_minutes, self.steps = 0.0, 0
        self.stalled_since: float | None = None
        self.saved_at: float | None = None
        self.used_up = self.done = False
        #: The iteration and figure of the last result that is to be exported.
        self.candidate: tuple[int, float] | None = None

    @property
    def minutes(self) -> float:
        return self.earlier_minutes + (time.monotonic() - self.began) / 60


class Trials(tune.Callback):
    """Tune makes them in the same order each time, which is how a resumed run knows them."""

    def __init__(self, out: Path, record: RunRecord, status: Status, started: float) -> None:
        self.out, self.record, self._status, self._started = out, record, status, started
        #: The figure in the results by which an export is chosen, if it is not simply the last.
        self.best: str | None = None
        #: For an export's command: the hardware, on which a seed's weights depend.
        self.flags = ""
        #: What that command starts with, if it is not `covey train`.
        self.command = ""
        #: Whether the config is one that `configure` never saw, which covey may be unable to play.
        self.stock = False
        self.interrupted = False
        self.failed: Any = None
        #: The ids of the trials that have begun and not ended.
        self.running: set[str] = set()
        self._live: dict[str, _Trial] = {}
        self._count = 1

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles `folder_name` and the stopper with each trial, and never needs them back."""
        return {}

    @property
    def used(self) -> bool:
        return bool(self._live)

    def folder_name(self, trial: Any) -> str:
        """Tune asks this of each new trial, and can still be told how it starts."""
        own = self._live.setdefault(trial.trial_id, _Trial(len(self._live)))
        if own.number < len(self.record.trials):
            before = self.record.trials[own.number]
            own.earlier_minutes, own.steps = before.minutes, before.steps
            if before.checkpoint:
                own.stored = read_state(self.out / before.checkpoint)
            if before.finished:
                ray_compat.skip_trial(trial)
            elif before.checkpoint:
                ray_compat.resume_trial(trial, self.out / before.checkpoint, own.stored.result)
        return f"{time.strftime('%Y%m%d-%H%M%S')}-{trial.trial_id}"

    def setup(
        self, stop: Any = None, num_samples: Any = None, total_num_samples: Any = None, **info: Any
    ) -> None:
        self._count = int(min(total_num_samples or 1, sys.maxsize))

    def on_trial_added(self, controller: Any, trial: Any) -> None:
        """Enter a new trial in the record, or take it up where the record left it."""
        if (own := self._live.get(trial.trial_id)) is None:
            return  # of another `tune.run` in the experiment
        # A single trial's time includes the command's start-up. Several have a clock each.
        own.began, own.first_config = self._started if self._count == 1 else 0.0, trial.config
        seed = trial.config.get("seed")
        variant = {k: v for k, v in as_data(trial.evaluated_params).items() if k != "seed"}
        swept = variant or self._count > self.record.seeds
        name = "" if self._count == 1 else f"trial-{own.number}" if swept else f"seed-{seed}"
        if own.number >= len(self.record.trials):
            new = TrialRecord(name=name, seed=seed, variant=variant)
            return self._save(trials=[*self.record.trials, new], planned=self._count)
        before = self.record.trials[own.number]
        if (before.variant, before.name) != (variant, name):
            raise ValueError(
                f"{self.out}: the experiment's trials have changed; resume with the same file and "
                "a seeded search algorithm, or start anew"
            )
        if own.stored.mutations:
            trial.set_config(merge_dicts(trial.config, own.stored.mutations))
        if before.finished:
            ray_compat.report_skipped(controller, trial, own.stored.result)

    def _save(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        self.record = self.record.model_copy(update={"checkpoint": self._leader().checkpoint})
        save_record(self.out, self.record)

    def _update(self, own: _Trial, **changes: Any) -> None:
        trials = list(self.record.trials)
        trials[own.number] = trials[own.number].model_copy(update=changes)
        self._save(trials=trials)

    def _leader(self) -> TrialRecord:
        """The first seed of the variant with the highest return: never the luckiest seed."""
        saved = [own for own in self.record.trials if own.checkpoint] or self.record.trials
        returns: dict[str, list[float]] = {}
        for own in saved:
            value = -math.inf if own.mean_return is None else own.mean_return
            returns.setdefault(repr(own.variant), []).append(value)
        means = {variant: sum(values) / len(values) for variant, values in returns.items()}
        return max(saved, key=lambda own: means[repr(own.variant)])

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        own = self._live[trial.trial_id]
        own.began = own.began or time.monotonic()
        self.running.add(trial.trial_id)
        self._status.phase(f"{self._label(own)}building the algorithm, and its first iteration")

    def _label(self, own: _Trial) -> str:
        name = self.record.trials[own.number].name
        return name and f"{name}  "

    def _share(self, own: _Trial, ahead: float = 0) -> float:
        """Of its budget that a trial has used, or will have in `ahead` seconds."""
        if self.record.steps is not None:
            return own.steps / self.record.steps
        return (own.minutes + ahead / 60) / (self.record.minutes or math.inf)

    def is_over(self, trial_id: str, result: dict[str, Any]) -> bool:
        own, now, steps = self._live[trial_id], time.monotonic(), int(result.get(STEPS, 0))
        advanced, own.steps = steps > own.steps, steps
        # It ends with the iteration that ends nearest to its time. A first one may be no guide.
        ahead = result["time_this_iter_s"] / 2 if result["iterations_since_restore"] > 1 else 0
        own.used_up = self._share(own, ahead) >= 1
        over = own.used_up or self.interrupted
        # RLlib only logs a remote runner's exception, and goes on counting empty iterations.
        own.stalled_since = None if advanced else own.stalled_since or now
        if now - (own.stalled_since or now) > _STALL_SECONDS or (over and not steps):
            logs = ray_compat.logs_folder()
            raise TrainingFailed(f"the runners give no samples (their errors are in {logs})")
        return over

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        own, now = self._live[trial.trial_id], time.monotonic()
        record, count = self.record.trials[own.number], result["training_iteration"]
        (folder := self.out / record.name).mkdir(exist_ok=True)
        with (folder / CURVE).open("a", encoding="utf-8") as file:
            # The line break first, in case the last command was killed in the middle of a line.
            file.write(
                "\n" + json.dumps(point_of(result) | {"seconds": round(60 * own.minutes, 2)})
            )
        others = sum(trial.finished for trial in self.record.trials)
        share = (others + min(self._share(own), 1)) / self._count
        self._status.progress(self._label(own) + headline(result), share, bool(result.get("done")))

        own.saved_at, own.done = own.saved_at or now, bool(result.get("done"))
        wanted = now - own.saved_at >= CHECKPOINT_SECONDS
        if self.best:
            figures = flatten_dict({name: v for name, v in result.items() if name != "config"})
            if self.best not in figures:
                raise unknown("figure", self.best, figures)
            figure, best = (
                float(figures[self.best]),
                -math.inf if record.best is None else record.best,
            )
            if figure > best or (
                figure == best and (result.get("done") or count % _ITERATIONS_BETWEEN_TIES == 0)
            ):
                own.candidate, wanted = (count, figure), True
        if wanted:
            own.saved_at, result["should_checkpoint"] = now, True

    def on_trial_save(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        own, path = self._live[trial.trial_id], Path(trial.checkpoint.path)
        result = trial.run_metadata.checkpoint_manager.latest_checkpoint_result.metrics
        value = result.get("env_runners", {}).get("episode_return_mean", math.nan)
        changes: dict[str, Any] = {
            "checkpoint": path.relative_to(self.out).as_posix(),
            "minutes": round(own.minutes, 2),
            "steps": int(result.get(STEPS, own.steps)),
            "mean_return": float(value) if math.isfinite(value) else None,
        }
        record, done = self.record.trials[own.number].model_copy(update=changes), own.done
        save_state(trial, result, own.first_config)
        # The export comes before the record, so that a kill leaves no finished trial without one.
        if own.candidate and own.candidate[0] == result["training_iteration"]:
            changes["best"] = own.candidate[1]
        if "best" in changes or (done and record.best is None):
            self._export(record)
        # A scheduler that ends a trial early has finished it too.
        self._update(own, **changes, finished=bool(done and (own.used_up or not self.interrupted)))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.running.discard(trial.trial_id)
        if not self.running:
            self._status.phase("ending" if self.record.finished else "starting the next trial")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.failed = trial
        self.running.discard(trial.trial_id)

    def _export(self, trial: TrialRecord) -> None:
        try:
            self._write_export(trial)
        except (ValueError, FileNotFoundError) as error:
            if not self.stock:
                raise
            self._status.note(f"there is a checkpoint and no export: {error}")

    def _write_export(self, trial: TrialRecord) -> None:
        policies = read_checkpoint(self.out / str(trial.checkpoint))
        policies.made_by = self.made_by(trial)
        write_export(policies, self.out / trial.name / POLICY)

    def made_by(self, trial: TrialRecord) -> MadeBy:
        record = self.record
        budget = f"--steps {record.steps}" if record.steps else f"--minutes {record.minutes:g}"
        env = f" --env {shlex.quote(record.env)}" if record.env else ""
        command = f"{self.command or f'covey train {record.experiment}{env}'} {budget}{self.flags}"
        command += "" if trial.seed is None else f" --seed {trial.seed}"
        return MadeBy(command=command, seed=trial.seed, minutes=trial.minutes)

    def conclude(self) -> None:
        """Where there are several trials, one's export is also the run's."""
        if not self.interrupted:  # a search algorithm may have made fewer than it could
            self._save(planned=len(self.record.trials))
        if (name := self._leader().name) and (self.out / name / POLICY).is_dir():
            with replacing(self.out / POLICY) as draft:
                shutil.copytree(self.out / name / POLICY, draft)

    def cause_of_failure(self) -> str:
        log = Path(self.failed.path) / "error.txt"
        text = log.read_text(errors="replace").strip() if log.is_file() else ""
        if not text and shutil.disk_usage(self.out).free < MEGABYTE:
            return f"{self.out}: no space left for a checkpoint; free some and add --resume"
        return f"{_cause_in(text) if text else 'no message'} (traceback in {log})"


def _cause_in(traceback: str) -> str:
    """The last exception's line. Where Ray only wrapped another, such as a game's, that one."""
    chain = traceback.split("The above exception was the direct cause of the following exception:")
    while len(chain) > 1 and re.search(r"-packages.ray[/\\]", chain[-1].rpartition('File "')[2]):
        chain.pop()
    return chain[-1].strip().splitlines()[-1].strip()


class Ending(tune.Stopper):
    def __init__(self, trials: Trials) -> None:
        self._trials = trials

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._trials.is_over(trial_id, result)

    def stop_all(self) -> bool:
        """After Ctrl-C, once the trials that had begun have saved."""
        return self._trials.interrupted and not self._trials.running
