"""What covey's EnvRunners share: a batch of worlds in place of RLlib's list of environments."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GameMetrics, smoothing_window
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.policies.mapping import env_config_of, fixed_mapping
from covey.training.rollouts.settings import check_runner_settings


class EpisodeStats:
    """The steps and the finished episodes of one call of `sample`."""

    def __init__(self, game: Game[Any]) -> None:
        self.env_steps = 0
        self.agent_steps = np.zeros(len(game.agents), np.int64)
        self.returns: list[Array] = []
        self.lengths: list[Array] = []
        self.metrics: dict[str, list[Array]] = defaultdict(list)

    def add_episodes(self, worlds: Worlds, rows: Array) -> None:
        self.returns.append(worlds.returns[rows])
        self.lengths.append(worlds.lengths[rows])
        for name, values in worlds.game.metrics(take_rows(worlds.state, rows)).items():
            self.metrics[name].append(values)


class WorldsRunner(MultiAgentEnvRunner):
    """Keeps RLlib's modules, state and checkpoints. A subclass implements `_play`.

    It makes one ordinary environment, for its spaces and its game.
    """

    config: Any

    @classmethod
    def check_settings(cls, config: Any) -> None:
        check_runner_settings(config)

    def __init__(self, config: Any, **kwargs: Any) -> None:
        self.check_settings(config)
        super().__init__(config, **kwargs)
        for name, module in self.module.items():
            if module.is_stateful():
                raise ValueError(f"policy {name!r} has memory, which needs arrays=False")
        runner = (self.worker_index or 0, int(config.in_evaluation))
        self._seeds = np.random.default_rng(np.random.SeedSequence(config.seed, spawn_key=runner))
        self._mapped_by: Any = None
        self.policy_of: list[str] = []
        #: The episodes under way, which go on from one sample to the next.
        self._running: Any = None

    def _sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> list[Any]:
        if random_actions:
            raise ValueError(f"{type(self).__name__} does not take random_actions")
        if self._mapping_changed() or force_reset:
            self._running = None
        if num_episodes == 0 or num_timesteps == 0:
            return []
        return [self._play(num_timesteps, num_episodes, explore)]

    def _play(self, timesteps: int | None, episodes: int | None, explore: bool) -> Any:
        """What stands in for RLlib's list of episodes. It has `env_steps` and `agent_steps`."""
        raise NotImplementedError

    def make_env(self) -> None:
        config = self.config
        self.config = config.copy(copy_frozen=False)
        self.config.env, self.config.env_config = GameMultiAgentEnv, env_config_of(config)
        self.config.num_envs_per_env_runner = 1
        super().make_env()
        self.config, self.num_envs = config, config.num_envs_per_env_runner
        self.game = self.env.envs[0].unwrapped.game

    def new_seed(self) -> int:
        return int(self._seeds.integers(2**63))

    def new_worlds(self, episodes: int | None = None) -> Worlds:
        return Worlds(self.game, min(episodes or self.num_envs, self.num_envs), self.new_seed())

    def _mapping_changed(self) -> bool:
        """Bring `policy_of` up to date, for `Algorithm.add_module` can replace the mapping."""
        if self._mapped_by is self.config.policy_mapping_fn:
            return False
        self._mapped_by = self.config.policy_mapping_fn
        before, self.policy_of = self.policy_of, fixed_mapping(self.config, self.game)
        return self.policy_of != before

    def steps_in(self, tally: EpisodeStats) -> int:
        by_agents = self.config.count_steps_by == "agent_steps"
        return int(tally.agent_steps.sum()) if by_agents else tally.env_steps

    def log(self, tally: EpisodeStats, started: float) -> None:
        """Report under the keys that RLlib's own runner uses."""
        self._count((keys.NUM_ENV_STEPS_SAMPLED,), tally.env_steps, with_throughput=True)
        for agent, steps in zip(self.game.agents, tally.agent_steps.tolist(), strict=True):
            self._count((keys.NUM_AGENT_STEPS_SAMPLED, agent), steps)
        for policy, total in self._by_policy(tally.agent_steps).items():
            self._count((keys.NUM_MODULE_STEPS_SAMPLED, policy), int(total))
        if not tally.returns:
            return
        window = smoothing_window(self.config)
        self._count((keys.NUM_EPISODES,), sum(map(len, tally.lengths)))
        returns, lengths = (np.concatenate(x)[-window:] for x in (tally.returns, tally.lengths))
        totals, by_agent = returns.sum(axis=1), returns.mean(axis=0)
        step_seconds = (time.perf_counter() - started) * self.num_envs / tally.env_steps
        means = {
            keys.EPISODE_RETURN_MEAN: totals.mean(),
            keys.EPISODE_LEN_MEAN: lengths.mean(),
            keys.EPISODE_DURATION_SEC_MEAN: lengths.mean() * step_seconds,
            keys.EPISODE_AGENT_RETURN_MEAN: dict(zip(self.game.agents, by_agent, strict=True)),
            keys.EPISODE_MODULE_RETURN_MEAN: self._by_policy(by_agent),
        }
        lows = {keys.EPISODE_RETURN_MIN: totals.min(), keys.EPISODE_LEN_MIN: lengths.min()}
        highs = {keys.EPISODE_RETURN_MAX: totals.max(), keys.EPISODE_LEN_MAX: lengths.max()}
        for reduce, values in (("mean", means), ("min", lows), ("max", highs)):
            self.metrics.log_dict(values, reduce=reduce, window=window)
        metrics = {name: np.concatenate(parts) for name, parts in tally.metrics.items()}
        for callback in self._callbacks:
            if isinstance(callback, GameMetrics):
                callback.on_episodes_end(
                    env_runner=self, metrics_logger=self.metrics, metrics=metrics
                )

    def _count(self, key: tuple[str, ...], amount: int, **lifetime_options: Any) -> None:
        self.metrics.log_value(key, amount, reduce="sum")
        lifetime = (f"{key[0]}_lifetime", *key[1:])
        self.metrics.log_value(lifetime, amount, reduce="lifetime_sum", **lifetime_options)

    def _by_policy(self, by_agent: Array) -> Mapping[str, float]:
        totals: dict[str, float] = {}
        for policy, value in zip(self.policy_of, by_agent.tolist(), strict=True):
            totals[policy] = totals.get(policy, 0) + value
        return totals


class Quota:
    """Restarts finished worlds: for ever, or until a number of episodes has been started.

    Taking the first episodes to finish instead would favour short ones.
    """

    def __init__(self, worlds: Worlds, episodes: int | None) -> None:
        self.worlds = worlds
        self.unstarted = None if episodes is None else episodes - worlds.count
        self.running = worlds.count

    def restart(self, ended: Array) -> Array:
        """Returns the rows that did restart."""
        again = ended[: self.unstarted]
        if self.unstarted is not None:
            self.unstarted -= len(again)
        self.running -= len(ended) - len(again)
        self.worlds.reset(again)
        return again
