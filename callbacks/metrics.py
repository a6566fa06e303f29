"""A game's own figures in RLlib's results."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.callbacks.sync import sync_of
from covey.core.jit import Array
from covey.envs.adapters.base import Adapter

GAME_RESULTS = "game"


def smoothing_window(config: Any) -> int:
    """One runner's share of `metrics_num_episodes_for_smoothing`."""
    runners = config.num_env_runners or 1
    return max(1, math.ceil(config.metrics_num_episodes_for_smoothing / runners))


class GameMetrics(RLlibCallback):
    """Reports the mean of each of the game's metrics under `env_runners/game/<name>`."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        sync_of(algorithm)  # the config in an older checkpoint has no other callback to do so

    def on_episode_end(
        self, *, env_runner: Any, metrics_logger: Any, env: Any, env_index: int, **kwargs: Any
    ) -> None:
        if not isinstance(own := env.envs[env_index].unwrapped, Adapter):
            return
        metrics = {
            name: np.array(value) for name, value in own.game.metrics(own.game_state).items()
        }
        report = functools.partial(
            self.on_episodes_end,
            env_runner=env_runner,
            metrics_logger=metrics_logger,
            metrics=metrics,
        )
        if hasattr(env_runner, "defer"):
            env_runner.defer(report)
        else:
            report()

    def on_episodes_end(
        self, *, env_runner: Any, metrics_logger: Any, metrics: Mapping[str, Array]
    ) -> None:
        """Runners that step arrays call this once a sample, with all the episodes of its means."""
        window = smoothing_window(env_runner.config)
        for name, values in metrics.items():
            metrics_logger.log_value((GAME_RESULTS, name), float(np.mean(values)), window=window)
