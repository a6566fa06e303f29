"""A game's own figures in RLlib's results."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.core.jit import Array
from covey.envs.adapters.base import Adapter

GAME_RESULTS = "game"


def smoothing_window(config: Any) -> int:
    """One runner's share of `metrics_num_episodes_for_smoothing`."""
    runners = config.num_env_runners or 1
    return max(1, math.ceil(config.metrics_num_episodes_for_smoothing / runners))


class GameMetrics(RLlibCallback):
    """Reports the mean of each of the game's metrics under `env_runners/game/<name>`."""

    def on_episode_end(
        self, *, env_runner: Any, metrics_logger: Any, env: Any, env_index: int, **kwargs: Any
    ) -> None:
        face = env.envs[env_index].unwrapped
        if isinstance(face, Adapter):
            metrics = face.game.metrics(face.game_state)
            self.on_episodes_end(
                env_runner=env_runner, metrics_logger=metrics_logger, metrics=metrics
            )

    def on_episodes_end(
        self, *, env_runner: Any, metrics_logger: Any, metrics: Mapping[str, Array]
    ) -> None:
        """Runners that step arrays call this in place of `on_episode_end`, oldest episode first."""
        window = smoothing_window(env_runner.config)
        for name, values in metrics.items():
            mean = float(np.mean(values[-window:]))
            metrics_logger.log_value((GAME_RESULTS, name), mean, window=window)
