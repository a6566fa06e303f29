"""A runner for games of one step, whose start decides more of the reward than the actions do."""

from typing import Any

import numpy as np

from covey.envs.kernels import Array, next_seeds
from covey.envs.worlds import Worlds
from covey.training.array_runner import ArrayEnvRunner

REPEATS = 8


class _Repeated(Worlds):
    """Each REPEATS worlds in a row play the same episode, and are paid by how they compare."""

    def reset(self, rows: Any = None, seeds: Any = None) -> None:
        super().reset(
            seeds=next_seeds(self._rng, np.arange(0, self.count, REPEATS)).repeat(REPEATS)
        )

    def step(self, actions: Any) -> tuple[Array, Array]:
        rewards, ended = super().step(actions)
        if len(ended) != self.count:
            raise ValueError(f"{self.game.id} takes several steps; leave out SameStartRunner")
        alike = rewards.reshape(-1, REPEATS, rewards.shape[1])
        gains = (alike - alike.mean(axis=1, keepdims=True)).reshape(rewards.shape)
        return gains / max(gains.std(), 1e-9), ended


class SameStartRunner(ArrayEnvRunner):
    """The learner sees only what the actions changed. Reported returns are the true ones."""

    @classmethod
    def check_settings(cls, config: Any) -> None:
        super().check_settings(config)
        if config.num_envs_per_env_runner % REPEATS:
            raise ValueError(f"num_envs_per_env_runner must be a multiple of {REPEATS}")

    def new_worlds(self, episodes: int | None = None) -> Worlds:
        if episodes is not None:  # an evaluation
            return super().new_worlds(episodes)
        return _Repeated(self.game, self.num_envs, self.new_seed())
