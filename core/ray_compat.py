"""The only code that touches Ray's private names. `make test-oldest-ray` tries them on 2.55.

Importing this module loads Ray, so `covey.envs` must not.
"""

import contextlib
import functools
import inspect
import os
import socket
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint
from ray.tune import utils as tune_utils
from ray.tune.execution.tune_controller import TuneController
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.util import log_once

# Each RLModule builds this deprecated class itself, so the warning is never about a user's code.
log_once("RLModule(config=[RLModuleConfig object])")

# Ray and Tune


def container_cpus() -> int:
    """The CPUs that Ray would count here, which heeds a container's limit."""
    return int(get_num_cpus())


def keep_to_loopback() -> None:
    """Make the next `ray.init` take 127.0.0.1 as this node's address."""
    # The variable is for Ray's processes. This one read it when it imported Ray.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False


def read_token_settings() -> None:
    """Before 2.61, this process read RAY_AUTH_MODE only when it imported Ray."""
    AuthenticationTokenLoader.instance().reset_cache()
    Config.initialize("")


def resume_trial(trial: Any, checkpoint: Path, result: dict[str, Any] | None) -> None:
    """Have a Trial that is being made start from `checkpoint`. Tune gives all trials the same."""
    trial.restore_path = str(checkpoint)
    stored = Checkpoint.from_directory(trial.restore_path)
    trial._restore_checkpoint_result = _TrainingResult(checkpoint=stored, metrics=result or {})


def skip_trial(trial: Any) -> None:
    """Have Tune take a Trial that is being made as finished. `report_skipped` must follow."""
    trial.status = trial.TERMINATED


def report_skipped(controller: Any, trial: Any, result: dict[str, Any] | None) -> None:
    """Tell the scheduler and the search algorithm, which would wait for the trial for ever."""
    if result is None:
        controller.scheduler_alg.on_trial_remove(controller, trial)
    else:
        trial.update_last_result(dict(result))
        controller.scheduler_alg.on_trial_complete(controller, trial, result)
    controller.search_alg.on_trial_complete(trial.trial_id, result=result)


@contextlib.contextmanager
def watching_new_trials(added: Callable[[Any, Any], None]) -> Iterator[None]:
    """Call `added(controller, trial)` for each trial that Tune adds. A Callback is not told."""
    stock = TuneController.add_trial

    def add_trial(controller: Any, trial: Any) -> None:
        stock(controller, trial)
        added(controller, trial)

    with mock.patch.object(TuneController, "add_trial", add_trial):
        yield


def private_staging() -> contextlib.AbstractContextManager[Any]:
    """Tune stages a run's logs under its name and second, which two runs on one Ray may share."""
    stamp = f"{tune_utils.date_str()}-{uuid.uuid4().hex[:8]}"
    return mock.patch.object(tune_utils, "date_str", lambda: stamp)


def logs_folder() -> Path:
    return Path(ray._private.worker.global_worker.node.get_logs_dir_path())


@contextlib.contextmanager
def learners_on_loopback() -> Iterator[None]:
    """In a Ray that keeps to loopback, so do the remote Learners that are made inside this.

    torch would have them meet at a server on every interface, and then talk at the host's address.
    """
    from ray.rllib.core.learner import learner_group
    from ray.train.torch.config import TorchConfig, _setup_torch_process_group

    stock = learner_group._get_backend_config

    def join(backend: str, rank: int, count: int, place: str, seconds: int) -> None:
        name = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
        if name is None:
            raise ValueError("several Learners need a loopback interface named lo; use one Learner")
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = name
        _setup_torch_process_group(backend, rank, count, place, seconds)

    def backend_config(learner_class: Any) -> Any:
        stock_backend: Any = stock(learner_class)

        class Backend(stock_backend.backend_cls):
            def on_start(self, workers: Any, config: Any) -> None:
                kind = "nccl" if workers.get_resources_per_worker().get("GPU") else "gloo"
                place = f"file://{logs_folder().parent / f'learners-{uuid.uuid4().hex}'}"
                rest = len(workers), place, config.timeout_s
                start = workers.execute_single_async
                ray.get([start(rank, join, kind, rank, *rest) for rank in range(len(workers))])

        return type("LoopbackConfig", (TorchConfig,), {"backend_cls": Backend})()

    if not ray_constants.ENABLE_RAY_CLUSTER:
        learner_group._get_backend_config = backend_config
    try:
        yield
    finally:
        learner_group._get_backend_config = stock


def registered_env(name: str) -> Any:
    """What Tune's `register_env` was given under `name`, or None."""
    known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None


# AlgorithmConfig


def raw_setting(config: Any, setting: str) -> Any:
    """A setting as it was given, where the config shows none or only one merged with defaults.

    `setting` is "env_to_module_connector", "module_to_env_connector", "learner_connector",
    "learner_class", "rl_module_spec", "model_config" or "train_batch_size_per_learner".
    """
    return getattr(config, f"_{setting}")


def set_raw_setting(config: Any, setting: str, value: Any) -> None:
    """Set what `raw_setting` reads."""
    setattr(config, f"_{setting}", value)


def require_for_main_process(config: Any, resources: Mapping[str, float]) -> bool:
    """Have the algorithm's own process ask for custom `resources`. False if this Ray cannot."""
    if not hasattr(type(config)(), "custom_resources_for_main_process"):
        return False
    wanted = {**config.custom_resources_for_main_process, **resources}
    config.resources(custom_resources_for_main_process=wanted)
    return True


def is_frozen(config: Any) -> bool:
    return config._is_frozen


# Algorithm


def wants_component(owner: Any, name: str, components: Any, not_components: Any) -> bool:
    """Whether a Checkpointable's `get_state` was asked for the part `name`."""
    return owner._check_component(name, components, not_components)


def trial_storage(algorithm: Any) -> Any:
    """Tune's StorageContext for the algorithm's trial, or None outside Tune."""
    return algorithm._storage


# EnvRunner and Learner


def runner_making_env() -> Any:
    """The EnvRunner whose `make_env` is among the calls under way, or None.

    RLlib tells an environment neither whose it is, nor that a reset is only its check of it.
    """
    for frame, _ in traceback.walk_stack(None):
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "make_env" else None
        if hasattr(caller, "worker_index"):
            return caller
    return None


def callbacks_of(runner: Any) -> list[Any]:
    """A runner's own instances of the config's callbacks."""
    return runner._callbacks


def env_to_module_of(runner: Any) -> Any:
    """A runner's pipeline of connectors from the environment to the module."""
    return runner._env_to_module


def latest_observations(runner: Any) -> list[Any]:
    """Of each agent in the episodes that RLlib's own runner has under way."""
    episodes = filter(lambda own: own is not None, runner._ongoing_episodes)
    return [own.observations[-1:] for each in episodes for own in each.agent_episodes.values()]


def weights_version(runner: Any) -> int:
    """How many updates a runner's weights have had. A checkpoint keeps the count."""
    return runner._weights_seq_no


def set_weights_version(runner: Any, version: int) -> None:
    runner._weights_seq_no = version


def device_of(runner_or_learner: Any) -> Any:
    return runner_or_learner._device


def probe_briefly(runners: Any, seconds: float, every: float) -> None:
    """While some of a group's `runners` work, look for the others only so long, and so often.

    RLlib waits for them before every training step, which for a lost node takes seconds.
    """
    stock, due = runners.probe_unhealthy_env_runners, 0.0

    def probe() -> list[int]:
        nonlocal due
        if runners.num_healthy_remote_workers() in (0, runners.num_remote_workers()):
            return stock()
        if time.monotonic() < due:
            return []
        due = time.monotonic() + every
        return runners._worker_manager.probe_unhealthy_actors(seconds, mark_healthy=True)

    runners.probe_unhealthy_env_runners = probe


def learner_device(algorithm: Any) -> Any:
    """That of the Learner in the algorithm's own process, or None if the Learners are remote."""
    group = algorithm.learner_group
    return group._learner.device if group.is_local else None


def shard(data: Any) -> Any:
    """One item of what `TrainingData.shard` returns. Before 2.61 it came with more arguments."""
    parameters = inspect.signature(type(data).shard).parameters
    return (data, {}) if "kwargs" in parameters else data


def lr_schedules(learner: Any) -> dict[Any, Any]:
    """Each of a Learner's optimizers, with RLlib's Scheduler of its rate or with None."""
    schedules = learner._optimizer_lr_schedules
    return {own: schedules.get(own) for own in learner._named_optimizers.values()}


def plain_optimizers(learner: Any) -> Iterable[Any] | None:
    """A TorchLearner's optimizers, or None if a torch scheduler or scaler must step with them."""
    plain = learner._lr_scheduler_classes is None and learner._grad_scalers is None
    return learner._named_optimizers.values() if plain else None


def parameters_of(learner: Any) -> Mapping[Any, Any]:
    """By the keys of a dict of gradients."""
    return learner._params


def count_update(learner: Any) -> None:
    """Add one to `weights_version`."""
    learner._weights_seq_no += 1


def has_own_step(learner: Any) -> bool:
    """Whether a TorchLearner's step on a minibatch is compiled, or is a subclass's."""
    return learner.config.torch_compile_learner or any(
        getattr(type(learner), name).__qualname__ != f"TorchLearner.{name}"
        for name in ("_update", "_uncompiled_update")
    )


def stock_step(learner: Any, minibatch: Any) -> dict[str, Any]:
    """RLlib's step on one minibatch. It returns the losses."""
    return learner._update(minibatch)[1]


def training_pass(modules: Any, policies: Iterable[str]) -> Callable[[Any], dict[str, Any]]:
    """A MultiRLModule's `forward_train`, for one update.

    RLlib's puts every layer in training mode at every call. Where no subclass could tell, this
    does it once.
    """

    def is_stock(method: Any, owner: str) -> bool:
        return getattr(method, "__qualname__", "").startswith(f"{owner}.")

    own = {policy: modules[policy] for policy in policies}
    if not (
        is_stock(modules.forward_train, "RLModule")
        and is_stock(modules._forward_train, "MultiRLModule")
        and all(is_stock(module.forward_train, "TorchRLModule") for module in own.values())
    ):
        return modules.forward_train
    for module in own.values():
        module.train()
    return lambda batch: {policy: own[policy]._forward_train(batch[policy]) for policy in batch}


def log_sample_age(learner: Any, minibatch: Any) -> None:
    """Log how many updates ago the weights were that sampled `minibatch`."""
    learner._compute_off_policyness(minibatch)


def count_for_prometheus(learner: Any, env_steps: int, module_steps: int) -> None:
    if env_steps and module_steps:  # a counter refuses 0
        learner._metrics_all_modules_num_env_steps_trained.inc(env_steps)
        learner._metrics_all_modules_num_module_steps_trained.inc(module_steps)


class SampleHook:
    """Before MultiAgentEnvRunner among a class's bases: `collect` is the core of `sample`."""

    def collect(self, *arguments: Any, **request: Any) -> list[Any]:
        raise NotImplementedError

    def _sample(self, **request: Any) -> list[Any]:
        return self.collect(**request)


class EpisodeHooks:
    """Before MultiAgentEnvRunner among a class's bases: it is told of each episode's course."""

    def episode_event(self, hook: str, env_index: int) -> None:
        """Just before the callbacks' `hook`, such as "on_episode_end"."""
        raise NotImplementedError

    def episode_measured(self, report: Callable[[], None]) -> None:
        """In `get_metrics`, for each episode in the order of their ends. `report` logs it."""
        raise NotImplementedError

    def _make_on_episode_callback(self, which: str, idx: int, episodes: Any) -> None:
        stock: Any = super()
        self.episode_event(which, idx)
        stock._make_on_episode_callback(which, idx, episodes)

    def _log_episode_metrics(self, *figures: Any) -> None:
        stock: Any = super()
        self.episode_measured(functools.partial(stock._log_episode_metrics, *figures))


class BatchHook:
    """Before Learner among a class's bases: it sees each batch that RLlib's `update` has made."""

    def check_batch(self, batch: Any) -> None:
        raise NotImplementedError

    def _make_batch_if_necessary(self, training_data: Any) -> Any:
        stock: Any = super()
        self.check_batch(batch := stock._make_batch_if_necessary(training_data))
        return batch


class OptimizerHook:
    """Before TorchLearner among a class's bases: a restore keeps the optimizers' moments.

    Ray 2.55 turns the parameters' numbers into tensors, and torch then matches none of them.
    """

    def _set_optimizer_state(self, state: dict[str, Any]) -> None:
        from ray.rllib.utils.torch_utils import convert_to_torch_tensor

        learner: Any = self
        stock: Any = super()
        stock._set_optimizer_state(state)
        for name in state.keys() & learner._named_optimizers.keys():
            stored = state[name]["state"]
            moments = convert_to_torch_tensor(stored["state"], device=learner._device)
            learner._named_optimizers[name].load_state_dict(stored | {"state": moments})


class ReplicaHook:
    """Before TorchLearner among a class's bases: `replicate_modules` ends its `build`."""

    def replicate_modules(self) -> None:
        """With several Learners, wrap each module in torch's DistributedDataParallel."""
        stock: Any = super()
        stock._make_modules_ddp_if_necessary()

    def _make_modules_ddp_if_necessary(self) -> None:
        self.replicate_modules()
