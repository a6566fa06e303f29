"""Remote runners collect the next batch while the Learner updates."""

from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.training.rollouts.runner import WorldsRunner

_TAG = "sample_ahead"


class SampleAhead(RLlibCallback):
    """PPO's own `training_step` goes on as it is, and finds its next `sample` already done.

    A runner takes its calls in turn, so new weights and wrappers' state wait for that batch. It
    keeps the batch's metrics with it, so nothing is counted before it is learned from.
    """

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        self._runners = algorithm.env_runner_group
        algorithm.learner_group.sampler = self

    def start(self) -> None:
        # The last round's answers: a failure marks its runner for RLlib to restore.
        self._runners.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=0.0)
        self._runners.foreach_env_runner_async(_collect, tag=_TAG)

    def discard(self) -> None:
        self._runners.foreach_env_runner(_discard, local_env_runner=False)


def _collect(runner: WorldsRunner) -> None:
    """Past a subclass's `sample` and `get_metrics`, which see the batch when it is handed over."""
    if runner.ahead is not None:
        return
    config, samples = runner.config, WorldsRunner.sample(runner)
    if config.rollout_fragment_length != "auto":  # then PPO asks again until its batch is full
        size = "agent_steps" if config.count_steps_by == "agent_steps" else "env_steps"
        share = config.total_train_batch_size / config.num_env_runners
        while sum(getattr(piece, size)() for piece in samples) < share:
            samples = samples + WorldsRunner.sample(runner)
    runner.ahead = samples, WorldsRunner.get_metrics(runner)


def _discard(runner: WorldsRunner) -> None:
    runner.ahead = None
