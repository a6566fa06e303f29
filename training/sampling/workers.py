"""An algorithm's view of its runners: asking them for a batch, and giving them new weights."""

import functools
import sys
import traceback
from typing import Any

from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.utils import metrics as keys

from covey.core import ray_compat
from covey.training.sampling.server import InferenceServer
from covey.training.sampling.step import Rollout

_TAG = "covey_sample"


class Workers:
    """With a GPU in the algorithm's own process, a server there acts for its host's runners."""

    def __init__(self, algorithm: Any) -> None:
        self._algorithm, self._group, config = (
            algorithm,
            algorithm.env_runner_group,
            algorithm.config,
        )
        self._is_remote = self._group.num_remote_env_runners() > 0
        self._ahead = self._is_remote and (config.sample_while_learning or config.recipe.replays)
        #: While a batch is under way, the Learners' `replacements` when it was asked for.
        self._asked_at: int | None = None
        device = ray_compat.learner_device(algorithm)
        serves = self._is_remote and not config.recipe.replays and is_worth_serving(device)
        self.server = InferenceServer(device) if serves else None

    def close(self) -> None:
        if self.server is not None:
            self.server.close()

    def collect(self) -> list[Rollout]:
        """A batch, whose metrics it logs. It is short only if all runners have failed."""
        algorithm, config, rollouts = self._algorithm, self._algorithm.config, list[Rollout]()
        if self._asked_at not in (None, algorithm.learner_group.replacements):
            self._receive()
        while answers := self._receive() if self._is_remote else [_sample(algorithm.env_runner)]:
            algorithm.metrics.aggregate([own for _, own in answers], key=keys.ENV_RUNNER_RESULTS)
            rollouts += [rollout for own, _ in answers for rollout in own]
            if config.recipe.replays or _size(rollouts, config) >= config.total_train_batch_size:
                break
        if self._ahead:
            self._ask()
        return rollouts

    def send_weights(self, policies: list[str]) -> None:
        """A runner takes its calls in turn, so they wait for any batch that it has under way."""
        learners = self._algorithm.learner_group
        if self._is_remote:
            return self._group.sync_weights(policies, learners, inference_only=True)
        wanted = [f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}/{policy}" for policy in policies]
        state = learners.get_state(components=wanted, inference_only=True)[COMPONENT_LEARNER]
        kept = {name: state[name] for name in (COMPONENT_RL_MODULE, keys.WEIGHTS_SEQ_NO)}
        self._algorithm.env_runner.set_state(kept)  # RLlib would take them through Ray's store

    def _ask(self) -> None:
        if self.server is not None:
            self.server.load(self._algorithm.env_runner.module)
        call = functools.partial(_sample_remotely, self.server and self.server.address)
        self._group.foreach_env_runner_async(call, tag=_TAG)
        self._asked_at = self._algorithm.learner_group.replacements

    def _receive(self) -> list[Any]:
        """RLlib marks a runner that has died, and restores it before the next training step."""
        if self._asked_at is None:
            self._ask()
        self._asked_at, timeout = None, self._algorithm.config.sample_timeout_s
        found = self._group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=timeout)
        answers = [answer for _, answer in sorted(found, key=lambda pair: pair[0])]
        for error in (self.server and self.server.error, *answers):
            if isinstance(error, Exception):
                raise error
        if self.server is not None:
            self.server.hand_over([rollout for own, _ in answers for rollout in own])
        return answers


def is_worth_serving(device: Any) -> bool:
    """On a CPU each runner's own core is the quicker place for the network."""
    return device is not None and device.type == "cuda" and sys.platform == "linux"


def _size(rollouts: list[Rollout], config: Any) -> int:
    return sum(getattr(rollout, config.count_steps_by)() for rollout in rollouts)


def _sample(runner: Any) -> tuple[list[Rollout], Any]:
    config, rollouts = runner.config, runner.sample()
    if config.rollout_fragment_length != "auto" and not config.recipe.replays:
        share = config.total_train_batch_size / (config.num_env_runners or 1)
        while _size(rollouts, config) < share:
            rollouts = rollouts + runner.sample()
    return rollouts, runner.get_metrics()


def _sample_remotely(address: str | None, runner: Any) -> Any:
    """RLlib would log any exception, restart the runner, and try again for ever.

    So an exception comes back as a value, unless it may be an environment's passing fault.
    """
    config = runner.config
    try:
        runner.use_server(address)
        answer, runner.has_sampled = _sample(runner), True
    except Exception as error:
        may_pass = runner.has_sampled and not (
            isinstance(error, ValueError) or config.recipe.replays
        )
        if may_pass or config.ignore_env_runner_failures:
            raise
        error.add_note(traceback.format_exc())
        return error
    return answer
