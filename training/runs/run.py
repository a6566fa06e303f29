"""A `Run`: what an experiment file hands to `tune.run` to get covey's folder, clock and display."""

import contextlib
import itertools
import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from covey.callbacks.progress import ProgressDisplay
from covey.callbacks.sync import check_callbacks
from covey.core import ray_compat
from covey.core.worlds import Worlds
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.envs.registry import is_own
from covey.policies.export import read_trained
from covey.policies.mapping import game_of_config
from covey.policies.networks.modules import Weights
from covey.training.env_options import example_game
from covey.training.ray_start import cluster_address, local_cpus, start_ray
from covey.training.rollouts.runner import WorldsRunner
from covey.training.runs.checkpoints import CheckpointKeeper
from covey.training.runs.folder import RECORD, RunRecord, open_run, save_record
from covey.training.runs.placement import keep_beside

_VARIANTS_CHECKED = 50  # of a search space
_STALL_SECONDS = 60
_WARM_START = "warm_start"


class TrainingFailed(RuntimeError):
    """A trial raised. The message is one line, and names the file with the traceback."""


class Run:
    """`covey train` passes one to an experiment's `train(run)`."""

    def __init__(
        self, out: Path, record: RunRecord, minutes: float | None, address: str | None = None
    ) -> None:
        for name in record.options.keys() & {"arrays", "frozen"}:
            raise ValueError(
                f"--set {name} is not an environment option; change the experiment file"
            )
        self.out = out.resolve()
        #: The environment options given with `--set`.
        self.options = dict(record.options)
        self._record, self._minutes, self._address = record, minutes, address
        self._started = time.monotonic()
        self._deadline = _Deadline()
        self._keeper = CheckpointKeeper(self.out, record)
        self._exit = contextlib.ExitStack()
        self._tuned = False
        self._outer: Run | None = None  # the run that this one is the warm start of

    def options_over(self, **defaults: Any) -> dict[str, Any]:
        """`options`, with an experiment's own `defaults` where they are silent."""
        return defaults | self.options

    @property
    def cpus(self) -> int:
        """How many CPUs a trial can have."""
        if cluster_address(self._address) is None and not ray.is_initialized():
            return local_cpus()
        self._start_ray()
        return int(ray.cluster_resources().get("CPU", 0))

    @property
    def interrupted(self) -> bool:
        return self._deadline.interrupted

    def warm_start(self, train: Callable[["Run"], None], minutes: float, share: float) -> Weights:
        """Give `share` of the time to another experiment, and return its one policy's weights.

        `minutes` is as in `tune_settings`. A resumed run does not repeat a finished warm start.
        """
        out = self.out / _WARM_START
        if not (out / "policy").is_dir():
            resume = (out / RECORD).is_file()
            record = open_run(out, _WARM_START, self.options, resume, self._record.seed)
            first = Run(out, record, share * (self._minutes or minutes), self._address)
            first._outer = self
            first.carry_out(train)
            self._deadline.interrupted = first.interrupted
        (module,) = read_trained(out).modules.values()
        return Weights(module.get_state())

    def tune_settings(self, config: Any, minutes: float, best: str | None = None) -> dict[str, Any]:
        """Check `config`, start Ray, and return keyword arguments for `tune.run`.

        `minutes` is how long to train if the command line does not say. With `best`, the path of a
        figure in the results, the export is the latest checkpoint at which that was highest.
        """
        if self._record.seed is not None:
            config.debugging(seed=self._record.seed)
        for _, variant in itertools.islice(generate_variants(config.to_dict()), _VARIANTS_CHECKED):
            self._check(config.copy(copy_frozen=False).update_from_dict(variant))
        self._start_ray()
        keep_beside(self.out, config)
        _compile(config)
        seconds = 60 * (self._minutes or minutes)
        self._deadline.at = self._started + seconds
        for run in filter(None, (self._outer, self)):
            save_record(run.out, run._record)
        self._exit.enter_context(self._finishing_on_interrupt())
        display = self._exit.enter_context(ProgressDisplay(self._started, seconds))
        self._tuned, self._keeper.best = True, best
        os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # the new output prints a banner even at verbose=0
        restore = self._record.checkpoint
        return {
            "storage_path": str(self.out),
            "name": "tune",
            "trial_dirname_creator": lambda trial: (
                f"{time.strftime('%Y%m%d-%H%M%S')}-{trial.trial_id}"
            ),
            "restore": str(self.out / restore) if restore else None,
            "stop": self._deadline,
            "checkpoint_config": tune.CheckpointConfig(num_to_keep=2, checkpoint_at_end=True),
            "callbacks": [self._keeper, display],
            "verbose": 0,
        }

    def _start_ray(self) -> None:
        start_ray(address=self._address, log_to_driver=False)

    def _check(self, config: Any) -> None:
        """Find here what would otherwise fail in a worker, or wait for ever."""
        if issubclass(config.env_runner_cls or object, WorldsRunner):
            config.env_runner_cls.check_config(config, game_of_config(config))
        check_callbacks(config)
        wanted = config.algo_class.default_resource_request(config.to_dict()).required_resources
        if wanted.get("CPU", 0) > self.cpus:
            raise ValueError(
                f"the experiment needs {wanted['CPU']:g} CPUs, but there are {self.cpus}; "
                "lower num_env_runners"
            )
        for name in wanted.keys() - {"CPU"}:
            self._start_ray()
            if wanted[name] > (present := ray.cluster_resources().get(name, 0)):
                raise ValueError(
                    f"the experiment needs {wanted[name]:g} {name}, but there are {present:g}; "
                    "ask for fewer"
                )

    @contextlib.contextmanager
    def _finishing_on_interrupt(self) -> Iterator[None]:
        """Tune's own handler stops at once, and loses all since the last checkpoint."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: Any) -> None:
            self._deadline.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)
            print("\nSaving a checkpoint. Press Ctrl-C again to stop at once.", file=sys.stderr)

        os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"
        previous = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
            del os.environ["TUNE_DISABLE_SIGINT_HANDLER"]

    def carry_out(self, train: Any) -> Path:
        """Call an experiment's `train`, and export its last checkpoint. Returns the export."""
        with self._exit:
            try:
                train(self)
            except tune.TuneError as error:
                if isinstance(error.__context__, TrainingFailed):
                    raise error.__context__ from None
                if self._keeper.failed is None:
                    raise
                raise TrainingFailed(self._keeper.cause_of_failure()) from None
        if not self._tuned or self._keeper.record.checkpoint is None:
            raise ValueError(
                "the experiment left no checkpoint; pass **run.tune_settings(config, minutes) "
                "to tune.run"
            )
        self._keeper.export()
        return self.out / "policy"


def _compile(config: Any) -> None:
    """Here it is done once, and where the user can see why it takes a while."""
    if config.env is GameMultiAgentEnv and is_own(config.env_config.get("game")):
        worlds = Worlds(example_game(config.env_config), 1, seed=0)
        worlds.observe()
        worlds.legal()
        worlds.step(worlds.game.blank_actions(1))


class _Deadline(tune.Stopper):
    at = 0.0
    interrupted = False

    def __init__(self) -> None:
        self._steps: dict[str, float] = {}
        self._stalled_since: dict[str, float] = {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        now, steps = time.monotonic(), result.get("num_env_steps_sampled_lifetime", 0)
        over = self.interrupted or now >= self.at
        # RLlib only logs a remote runner's exception, and goes on counting empty iterations.
        if steps > self._steps.get(trial_id, 0):
            self._steps[trial_id] = steps
            self._stalled_since.pop(trial_id, None)
        elif now - self._stalled_since.setdefault(trial_id, now) > _STALL_SECONDS or (
            over and not steps
        ):
            logs = ray_compat.logs_folder()
            raise TrainingFailed(f"the runners give no samples (their errors are in {logs})")
        return over

    def stop_all(self) -> bool:
        return False


def run_as_script(file: str) -> None:
    """Make `python FILE ARGS` mean `covey train FILE ARGS`."""
    sys.argv = ["covey", "train", file, *sys.argv[1:]]
    runpy.run_module("covey.cli", run_name="__main__")
