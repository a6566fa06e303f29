"""The EnvRunner that plays by search."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.rllib.utils.schedules.scheduler import Scheduler

from covey.core.worlds import Worlds
from covey.policies.search.settings import SearchSettings
from covey.training.mcts.replay import Steps
from covey.training.mcts.self_play import SelfPlay, Table
from covey.training.rollouts.runner import EpisodeStats, WorldsRunner

POLICY = "mcts"


@dataclass
class Played:
    """What `sample` returns in place of a list of episodes."""

    steps: Steps | None  # the episodes that ended, if any did
    tally: EpisodeStats

    def env_steps(self) -> int:
        return self.tally.env_steps

    def agent_steps(self) -> int:
        return int(self.tally.agent_steps.sum())


class SearchEnvRunner(WorldsRunner):
    """`num_envs_per_env_runner` is the number of worlds, which are searched as one batch."""

    _running: Table | None

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self._temperature = Scheduler(fixed_value_or_schedule=config.temperature, framework="torch")
        if self.env is None:  # the local runner only makes targets, but it needs the game for that
            self.make_env()
        self.module[POLICY].game = self.game.full  # a callback may have put another in its place
        self._player = self.module[POLICY]

    def play_with(self, weights: Mapping[str, Any]) -> None:
        """From now on, play with these weights by policy, and not with the learner's."""
        if self._player is self.module[POLICY]:
            self._player = self._player.in_game(self.game.full).to(self._device)
            for bot in self._running.bots if self._running else ():
                (twin,) = self._player.bots(bot.agents.tolist(), bot.settings, 0.0)
                bot.planner = twin.planner
        self._player.set_state(weights[POLICY])

    def _table(self, count: int | None, seed: int, search: SearchSettings | None) -> Table:
        bots = self._player.bots(self.game.seats.tolist(), search, temperature=0.0)
        worlds = Worlds(self.game, min(count or self.num_envs, self.num_envs), seed)
        rules = self.config.self_play_settings()
        if self.config.in_evaluation:
            rules = SelfPlay(max_moves=rules.max_moves)
        return Table(worlds, bots, count, self.new_seed(), self.config.gamma, rules)

    def _play(self, timesteps: int | None, episodes: int | None, explore: bool) -> Played:
        seed, search = self.new_seed(), self.config.search_settings(explore)
        if episodes is not None:
            table = self._table(episodes, seed, search)
        elif self._running and self._running.bots[0].settings == search:
            table = self._running
        else:
            table = self._running = self._table(None, seed, search)
        temperature = self._temperature.update(int(self.num_env_steps_sampled_lifetime))
        for bot in table.bots:
            bot.explore, bot.temperature = explore, float(temperature) if explore else 0.0

        started = time.perf_counter()
        tally = self._run(table, timesteps)
        self.log(tally, started)
        self.metrics.log_value("seconds_per_move", table.seconds / tally.env_steps, window=1)
        self.metrics.log_value("temperature", table.bots[0].temperature, window=1)
        for name, happened in table.events.items():
            self.metrics.log_value(("self_play", name), float(np.mean(happened)), window=1)
        if self.config.in_evaluation:
            self._evaluate_network(episodes or max(sum(map(len, tally.lengths)), 1), seed)
        return Played(table.recorder.take(), tally)

    def _run(self, table: Table, timesteps: int | None) -> EpisodeStats:
        tally, table.seconds = EpisodeStats(self.game), 0.0
        while table.quota.running and self.steps_in(tally) < (timesteps or np.inf):
            table.step(tally, 1 / self.config.target_temperature)
        return tally

    def _evaluate_network(self, episodes: int, seed: int) -> None:
        """The same episodes without search, reported under "network"."""
        table = self._table(episodes, seed, search=None)
        tally = self._run(table, None)
        report = {name: np.concatenate(parts).mean() for name, parts in tally.metrics.items()}
        report["episode_return_mean"] = np.concatenate(tally.returns).sum(axis=1).mean()
        report["seconds_per_move"] = table.seconds / tally.env_steps
        self.metrics.log_dict({k: float(v) for k, v in report.items()}, key="network", window=1)
