"""A `Run`: what an experiment file hands to `tune.run` to get covey's folder, clock and display."""

import contextlib
import functools
import itertools
import math
import os
import platform
import random
import runpy
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune
from ray.tune.search.sample import Function
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from covey.callbacks.sync import check_callbacks
from covey.core import ray_compat
from covey.core.status import Status
from covey.core.worlds import Worlds
from covey.envs import register_envs
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.envs.registry import is_own
from covey.policies.checkpoints import is_checkpoint, read_config
from covey.policies.export import read_trained
from covey.policies.manifest import MadeBy
from covey.policies.mapping import game_of_config, names_a_game
from covey.policies.networks.modules import Weights
from covey.training.config.env_options import example_game, without_own_state
from covey.training.ray_start import cluster_address, start_ray
from covey.training.runs.budget import with_budget, without_a_clock
from covey.training.runs.folder import (
    POLICY,
    RECORD,
    TUNE,
    WARM_START,
    Request,
    RunRecord,
    discard_run,
    open_run,
    read_record,
    save_record,
)
from covey.training.runs.hardware import (
    Hardware,
    check_needs,
    cluster_hardware,
    fill,
    local_hardware,
    usage,
)
from covey.training.runs.placement import keep_beside
from covey.training.runs.trials import Ending, TrainingFailed, Trials

_VARIANTS_CHECKED = 50  # of a search space


class Run:
    """`covey train` passes one to an experiment's `train(run)`.

    Attributes:
        options: the environment options given with `--set`.
    """

    def __init__(
        self,
        out: Path,
        record: RunRecord,
        request: Request,
        status: Status,
        address: str | None = None,
        command: str = "",
    ) -> None:
        for name in record.options.keys() & {"arrays", "frozen", "flatten"}:
            raise ValueError(
                f"--set {name} is not an environment option; change the experiment file"
            )
        self.out = out.resolve()
        self.options = _as_trained(self.out, record)
        self._request, self._status, self._address = request, status, address
        self._trials = Trials(self.out, record, status, status.started)
        self._trials.command = command
        self._exit, self._reads_env = contextlib.ExitStack(), False
        self._outer: Run | None = None  # the run that this one is the warm start of

    def options_over(self, **defaults: Any) -> dict[str, Any]:
        """`options`, with an experiment's own `defaults` where they are silent."""
        return defaults | self.options

    @property
    def env(self) -> str:
        """The value of `--env`, for an experiment that takes any environment."""
        if self.record.env is None:
            raise ValueError(
                f"{self.record.experiment} trains on any environment; name one with --env, such as "
                "--env Pursuit-v0 or --env my_package:make_env"
            )
        self._reads_env = True
        return self.record.env

    @property
    def cpus(self) -> int:
        """How many CPUs a trial can have. Those of `--seeds` share them."""
        return self._hardware.share(self.record.seeds).cpus

    @property
    def gpus(self) -> float:
        """How much of a GPU a trial can have, from 0 to 1."""
        return self._hardware.share(self.record.seeds).gpus

    @functools.cached_property
    def _hardware(self) -> Hardware:
        if joins := cluster_address(self._address) is not None:
            start_ray(address=self._address, log_to_driver=False)
        found = cluster_hardware() if joins or ray.is_initialized() else local_hardware()
        return found.limited(self._request.cpus, self._request.gpus)

    def fill(self, config: Any, runners: int = 3, overlap: bool = True) -> None:
        """Spread the work of `config`, which is written for one process, over a trial's hardware.

        Args:
            config: one that `configure` has put on covey's sampler. If it has remote runners or
                Learners already, it is left as it is.
            runners: the most that a Learner on a CPU keeps busy. The other cores become its
                threads, so 0 suits an experiment that spends its time learning.
            overlap: whether they sample while it learns, as those of search always do.
        """
        fill(config, self._hardware.share(self.record.seeds), runners, overlap)

    @property
    def interrupted(self) -> bool:
        return self._trials.interrupted

    @property
    def record(self) -> RunRecord:
        return self._trials.record

    @property
    def made_by(self) -> MadeBy:
        """Once it has trained: the command that makes its first trial's weights again."""
        return self._trials.made_by(self.record.trials[0])

    def _seeds(self, own: Any = None) -> list[int]:
        """From `--seed` or the experiment's `own`. Else one is drawn, and recorded."""
        if self.record.seed is None:
            drawn = 0 if self.record.seeds > 1 else secrets.randbelow(10**6)
            first = own if isinstance(own, int) else drawn
            self._trials.record = self.record.model_copy(update={"seed": first})
        return [(self.record.seed or 0) + number for number in range(self.record.seeds)]

    def warm_start(self, train: Callable[["Run"], None], minutes: float, share: float) -> Any:
        """Give `share` of the budget to another experiment, and return its one policy's weights.

        `minutes` is as in `tune_settings`. Each seed has a warm start of its own, and a resumed run
        does not repeat one that finished.
        """
        out, seeds, asked = self.out / WARM_START, self._seeds(), self._request
        if not (out / POLICY).is_dir() or (not self.record.trials and len(seeds) > 1):
            steps = asked.steps or self.record.steps
            budget = (
                (None, math.ceil(share * steps))
                if steps
                else (share * (asked.minutes or minutes), None)
            )
            request = Request(WARM_START, self.options, seeds[0], len(seeds), *budget)
            request = request._replace(cpus=asked.cpus, gpus=asked.gpus, env=self.record.env)
            record = open_run(out, request, resume=(out / RECORD).is_file())
            if not record.finished:
                first = Run(out, record, request, self._status, self._address)
                first._outer = self
                first.carry_out(train)
                self._trials.interrupted = first.interrupted
        if len(seeds) == 1:
            return _weights_in(out / POLICY)
        if self.interrupted:
            raise KeyboardInterrupt
        by_seed = {trial.seed: _weights_in(out / trial.name) for trial in read_record(out).trials}
        return tune.sample_from(lambda config: by_seed[config["seed"]])

    def tune_settings(self, config: Any, minutes: float, best: str | None = None) -> dict[str, Any]:
        """Check `config`, start Ray, and return keyword arguments for `tune.run`.

        Args:
            config: an AlgorithmConfig, which gets the run's seeds.
            minutes: how long to train if the command line does not say.
            best: the path of a figure in the results. The export is then the latest checkpoint at
                which that was highest, and not simply the last.
        """
        self._status.phase("checking the experiment")
        if self.record.env is not None and not (self._reads_env or self._outer):
            raise ValueError(
                f"{self.record.experiment} has a game of its own, and does not read run.env; leave "
                "out --env, or train ippo, mappo, vdn, qmix or alphazero"
            )
        if (
            isinstance(config.seed, int | None)
            or self.record.seed is not None
            or self.record.seeds > 1
        ):
            seeds = self._seeds(config.seed)
            config.debugging(seed=seeds[0] if len(seeds) == 1 else tune.grid_search(seeds))
        if self.record.seeds > 1 and _draws_at_random(config):
            raise ValueError("Tune would draw other settings for each of --seeds; use grid_search")
        record = with_budget(self.record, self._request, minutes)
        if record.finished:
            raise ValueError(f"{self.out}: has had its {record.steps:,} steps; give --steps more")
        if record.steps is not None:
            without_a_clock(config)
        notes, needs = [], []
        for _, variant in itertools.islice(generate_variants(config.to_dict()), _VARIANTS_CHECKED):
            needs.append(
                self._check(own := config.copy(copy_frozen=False).update_from_dict(variant))
            )
            notes += game_of_config(own).notes if names_a_game(own) else []
        self._start_ray()
        keep_beside(self.out, config)
        for note in notes:
            self._status.note(note)
        self._status.milestone(usage(needs[0], self._hardware, len(needs)))
        self._status.phase("compiling the game")
        _compile(config)
        self._trials.record = record.model_copy(update={"versions": record.versions or _versions()})
        self._trials.best, self._trials.stock = best, not names_a_game(config)
        self._trials.flags = f" --cpus {self.cpus}" + " --gpus 1" * bool(self.gpus)
        for run in filter(None, (self._outer, self)):
            save_record(run.out, run.record)
        self._exit.enter_context(self._finishing_on_interrupt())
        self._exit.enter_context(ray_compat.watching_new_trials(self._trials.on_trial_added))
        self._exit.enter_context(ray_compat.private_staging())
        os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # the new output prints a banner even at verbose=0
        # Tune draws a search space's values from these, and a resumed run must draw the same.
        random.seed(record.seed or 0)
        np.random.seed(record.seed or 0)
        self._status.phase("starting a trial")
        trials = self._trials
        return {
            "storage_path": str(self.out),
            "name": TUNE,
            # Not the method itself, of whose object Tune would make a copy.
            "trial_dirname_creator": lambda trial: trials.folder_name(trial),
            "stop": Ending(self._trials),
            "checkpoint_config": tune.CheckpointConfig(num_to_keep=2, checkpoint_at_end=True),
            "callbacks": [self._trials],
            "verbose": 0,
        }

    def _start_ray(self) -> None:
        if not ray.is_initialized():
            self._status.phase("starting Ray")
            hardware = self._hardware  # which joins a cluster, if one is named
            start_ray(hardware.cpus, num_gpus=hardware.gpus, log_to_driver=False)
        register_envs()

    def _check(self, config: Any) -> dict[str, float]:
        """Find here what would otherwise fail in a worker. Returns the resources of a trial."""
        check_callbacks(config)
        wanted = config.algo_class.default_resource_request(config.to_dict()).required_resources
        if wanted.keys() - {"CPU", "GPU"}:
            self._start_ray()
        check_needs(wanted, self._hardware)
        return wanted

    @contextlib.contextmanager
    def _finishing_on_interrupt(self) -> Iterator[None]:
        """Tune's own handler stops at once, and loses all since the last checkpoint."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: Any) -> None:
            self._trials.interrupted = True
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
        """Call an experiment's `train`, and return the run's export."""
        with self._exit:
            self._exit.callback(self._discard_if_unstarted)
            try:
                train(self)
            except tune.TuneError as error:
                if isinstance(error.__context__, TrainingFailed):
                    raise error.__context__ from None
                if self._trials.failed is None:
                    raise
                raise TrainingFailed(self._trials.cause_of_failure()) from None
        if self.record.checkpoint is None and self.interrupted:
            raise KeyboardInterrupt
        if self.record.checkpoint is None or not self._trials.used:
            raise ValueError(
                "the experiment left no checkpoint; pass **run.tune_settings(config, minutes) "
                "to tune.run"
            )
        self._trials.conclude()
        return self.out / POLICY

    def _discard_if_unstarted(self) -> None:
        worked = (self.out / WARM_START).exists() or any(self.out.glob(f"{TUNE}/*/"))
        if not (self.record.trials or worked):
            discard_run(self.out)


def _as_trained(out: Path, record: RunRecord) -> dict[str, Any]:
    """The run's options, with what a file held when it began in place of the file's name.

    The file may have changed since, or this release may read it otherwise.
    """
    texts = [name for name, value in record.options.items() if isinstance(value, str)]
    swept = any(name.startswith("env_config") for own in record.trials for name in own.variant)
    checkpoint = next((own.checkpoint for own in record.trials if own.checkpoint), None)
    config = (
        read_config(out / checkpoint) if checkpoint and is_checkpoint(out / checkpoint) else None
    )
    if _had_no_own_state(config):
        return record.options | {"own_state": False}
    if (
        texts
        and checkpoint
        and not swept
        and config is not None
        and names_a_game(config)
        and is_own((game := read_trained(out / checkpoint).game).source)
    ):
        stored = game.options.given()
        if any(not isinstance(stored.get(name, ""), str) for name in texts):
            return {name: stored[name] for name in record.options if name in stored}
    return dict(record.options)


def _had_no_own_state(config: Any) -> bool:
    """Whether a central critic read all observations of an ordinary environment, as released."""
    setup = getattr(config, "covey_setup", None)
    if not setup or not setup.state_shape or setup.own_state:
        return False
    return bool(without_own_state(config.env_config))


def _compile(config: Any) -> None:
    """Here it is done once, and where the user can see why it takes a while."""
    if config.env is GameMultiAgentEnv and is_own(config.env_config.get("game")):
        worlds = Worlds(example_game(config.env_config), 1, seed=0)
        worlds.observe()
        worlds.legal()
        worlds.step(worlds.game.blank_actions(1))


def _draws_at_random(config: Any) -> bool:
    return any(not isinstance(own, Function) for _, own in parse_spec_vars(config.to_dict())[1])


def _weights_in(folder: Path) -> Weights:
    (module,) = read_trained(folder).modules.values()
    return Weights(module.get_state())


def _versions() -> dict[str, str]:
    names = ("covey", "ray", "torch", "numpy", "numba")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def run_as_script(file: str) -> None:
    """Make `python FILE ARGS` mean `covey train FILE ARGS`."""
    sys.argv = ["covey", "train", file, *sys.argv[1:]]
    runpy.run_module("covey.cli", run_name="__main__")
