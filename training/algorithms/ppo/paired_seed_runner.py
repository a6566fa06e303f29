"""A runner for games whose start decides more of the reward than the actions do."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from covey.core.jit import Array
from covey.core.rng import next_seeds
from covey.core.worlds import Worlds
from covey.training.sampling.actors import NetworkActor
from covey.training.sampling.recorders import AgentRecorder
from covey.training.sampling.runner import ArrayEnvRunner
from covey.training.sampling.sampler import Sampler
from covey.training.sampling.step import Table

REPEATS = 8
_TINY = 1e-4


class _Repeated(Worlds):
    """Each REPEATS worlds in a row play the same episode, and are paid by how they compare."""

    def reset(self, rows: Any = None, seeds: Any = None) -> None:
        rows = np.arange(self.count) if rows is None else rows
        super().reset(rows, next_seeds(self._rng, rows[::REPEATS]).repeat(REPEATS))

    def step(self, actions: Any) -> tuple[Array, Array]:
        rewards, ended = super().step(actions)
        if (np.bincount(ended // REPEATS) % REPEATS).any():
            raise ValueError(
                f"in {self.game.id} the actions change an episode's length; leave out "
                "PairedSeedRunner"
            )
        alike = rewards.reshape(-1, REPEATS, rewards.shape[1])
        gains = (alike - alike.mean(axis=1, keepdims=True)).reshape(rewards.shape)
        if len(ended) == self.count and (self.lengths == 1).all():
            gains /= max(gains.std(), _TINY**2)  # steps of a longer episode keep their weights
        return gains, ended


def shared_noise(views: Array, rows: Array, rng: np.random.Generator) -> Array:
    """A standard normal number for each agent, which is alike for agents that see alike.

    Each world in `rows` tries one random linear rule, such as "fast trains first". Independent
    noise would average out over its agents, and hardly move the team's reward.
    """
    noise = np.empty(len(rows), np.float32)
    for members in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows)) + 1):
        own = views[members].reshape(len(members), -1)
        own = (own - own.mean(axis=0)) / (own.std(axis=0) + _TINY)
        own = np.column_stack([own, np.ones(len(own))])
        noise[members] = own @ rng.standard_normal(own.shape[1]) / np.linalg.norm(own, axis=1)
    return noise


class _PairedActor(NetworkActor):
    def choose(self, policy: str, at: tuple[Array, Array], seen: Array, logits: Array) -> Table:
        if not self.explore or not self.game.continuous:
            return super().choose(policy, at, seen, logits)
        means, log_deviations = np.split(logits, 2, axis=1)
        chosen = means + np.exp(log_deviations) * shared_noise(seen, at[0], self.rng)[:, None]
        kind = self.modules[policy].get_exploration_action_dist_cls()
        logp = kind.from_logits(torch.tensor(logits)).logp(torch.tensor(chosen)).numpy()
        return {Columns.ACTIONS: chosen, Columns.ACTION_LOGP: logp}


class PairedSeedRunner(ArrayEnvRunner):
    """The learner sees only what the actions changed. Reported returns are the true ones."""

    worlds_together = REPEATS

    def completes_episodes(self) -> bool:
        return False  # its worlds begin and end in step

    def new_worlds(self, episodes: int | None = None) -> Worlds:
        if episodes is not None:  # an evaluation
            return super().new_worlds(episodes)
        return _Repeated(self.game, self.num_envs, self.new_seed())

    def new_sampler(self, worlds: Worlds, count: int | None) -> Sampler:
        return Sampler(actor := _PairedActor(self, worlds), AgentRecorder(actor), count)
