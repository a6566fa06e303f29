"""The EnvRunner that plays by search."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.rllib.utils.schedules.scheduler import Scheduler

from covey.envs.bots import Lineup
from covey.envs.game import ACTING
from covey.envs.kernels import Array, next_seeds
from covey.envs.rows import take_rows
from covey.envs.seated import Seated
from covey.envs.worlds import Worlds
from covey.policies.search.bot import SearchBot
from covey.policies.search.models import team_rewards
from covey.policies.search.settings import SearchSettings
from covey.training.mcts.replay import Recorder, Steps
from covey.training.worlds_runner import Quota, Tally, WorldsRunner

POLICY = "mcts"


@dataclass
class Played:
    """What `sample` returns in place of a list of episodes."""

    steps: Steps | None  # the episodes that ended, if any did
    tally: Tally

    def env_steps(self) -> int:
        return self.tally.env_steps

    def agent_steps(self) -> int:
        return int(self.tally.agent_steps.sum())


class Table:
    """Running worlds, with the bots that play them."""

    def __init__(
        self, worlds: Worlds, bots: list[SearchBot], count: int | None, seed: int, gamma: float
    ) -> None:
        self.worlds, self.bots, self.quota = worlds, bots, Quota(worlds, count)
        self.recorder = Recorder(worlds.count, gamma)
        self.seconds = 0.0
        self._lineup = Lineup(bots)
        self._memories = self._lineup.allocate(worlds.count)
        self._rng = np.random.SeedSequence(seed).generate_state(worlds.count, np.uint64)
        self._seat(np.arange(worlds.count))

    def _seat(self, rows: Array) -> None:
        state = self.worlds.game.full_state(self.worlds.state)
        self._lineup.reset(self._memories, state, rows, next_seeds(self._rng, rows))

    def step(self, tally: Tally, sharpness: float) -> None:
        worlds, game, full = self.worlds, self.worlds.game, self.worlds.game.full
        state, rows = game.full_state(worlds.state), np.flatnonzero(~game.over(worlds.state))
        actions = np.zeros((worlds.count, len(full.agents), full.units), np.int64)
        policy = np.zeros((*actions.shape, full.choices), np.float32)
        began = time.perf_counter()
        for bot, memory in zip(self.bots, self._memories, strict=True):
            bot.act(memory, state, actions, policy)
        self.seconds += time.perf_counter() - began
        policy = sharpened(policy, sharpness)

        before, acting = take_rows(state, rows), full.status(state) == ACTING
        own_rewards, ended = worlds.step(actions[:, game.seats, : game.units])
        if isinstance(game, Seated):  # the model of a seated opponent learns what it really did
            seated = game.lineup.agents
            actions[:, seated] = worlds.state.moves[:, seated]
            policy[:, seated] = actions[:, seated, :, None] == np.arange(full.choices)
        policy[~acting], actions[~acting] = 0, 0
        rewards = np.zeros(actions.shape[:2])
        rewards[:, game.seats] = own_rewards
        reward = team_rewards(full, rewards[rows])
        self.recorder.move(rows, before, actions[rows], policy[rows], reward)

        tally.env_steps += len(rows)
        tally.agent_steps += acting[:, game.seats].sum(axis=0)
        if len(ended):
            self.recorder.end(ended, take_rows(state, ended))
            tally.add_episodes(worlds, ended)
            self._seat(self.quota.restart(ended))


def sharpened(policy: Array, sharpness: float) -> Array:
    powers = (policy / policy.max(axis=-1, keepdims=True).clip(min=1e-30)) ** sharpness
    return powers / powers.sum(axis=-1, keepdims=True).clip(min=1)


class SearchEnvRunner(WorldsRunner):
    """`num_envs_per_env_runner` is the number of worlds, which are searched as one batch."""

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self._running: Table | None = None
        self._temperature = Scheduler(fixed_value_or_schedule=config.temperature, framework="torch")

    def _table(self, count: int | None, seed: int, search: SearchSettings | None) -> Table:
        bots = self.module[POLICY].bots(self.game.seats.tolist(), search, temperature=0.0)
        worlds = Worlds(self.game, min(count or self.num_envs, self.num_envs), seed)
        return Table(worlds, bots, count, self.new_seed(), self.config.gamma)

    def _sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> list[Played]:
        if random_actions:
            raise ValueError("the search runner does not take random_actions")
        if self.mapping_changed() or force_reset:
            self._running = None
        if num_episodes == 0 or num_timesteps == 0:
            return []
        seed, search = self.new_seed(), self.config.search_settings(explore)
        if num_episodes is not None:
            table = self._table(num_episodes, seed, search)
        elif self._running and self._running.bots[0].settings == search:
            table = self._running
        else:
            table = self._running = self._table(None, seed, search)
        temperature = self._temperature.update(int(self.num_env_steps_sampled_lifetime))
        for bot in table.bots:
            bot.explore, bot.temperature = explore, float(temperature) if explore else 0.0

        started = time.perf_counter()
        tally = self._play(table, num_timesteps)
        self.log(tally, started)
        self.metrics.log_value("seconds_per_move", table.seconds / tally.env_steps, window=1)
        self.metrics.log_value("temperature", table.bots[0].temperature, window=1)
        if self.config.in_evaluation:
            self._evaluate_network(num_episodes or max(sum(map(len, tally.lengths)), 1), seed)
        return [Played(table.recorder.take(), tally)]

    def _play(self, table: Table, timesteps: int | None) -> Tally:
        tally, table.seconds = Tally(self.game), 0.0
        while table.quota.running and self.steps_in(tally) < (timesteps or np.inf):
            table.step(tally, 1 / self.config.target_temperature)
        return tally

    def _evaluate_network(self, episodes: int, seed: int) -> None:
        """The same episodes without search, reported under "network"."""
        table = self._table(episodes, seed, search=None)
        tally = self._play(table, None)
        report = {name: np.concatenate(parts).mean() for name, parts in tally.metrics.items()}
        report["episode_return_mean"] = np.concatenate(tally.returns).sum(axis=1).mean()
        report["seconds_per_move"] = table.seconds / tally.env_steps
        self.metrics.log_dict({k: float(v) for k, v in report.items()}, key="network", window=1)
