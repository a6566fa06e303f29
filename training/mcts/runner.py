"""The EnvRunner that plays by search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils import metrics as keys
from ray.rllib.utils.schedules.scheduler import Scheduler

from covey.callbacks.metrics import GAME_RESULTS
from covey.core.worlds import Worlds
from covey.policies.search.settings import SearchSettings
from covey.training.mcts.replay import Steps
from covey.training.mcts.self_play import SelfPlay, SelfPlayEpisodes
from covey.training.rollouts.episodes import RETURNS, Figures, SampleStats, joined
from covey.training.rollouts.results import known_values
from covey.training.rollouts.runner import WorldsRunner

POLICY = "mcts"


@dataclass
class SearchRollout:
    """What `sample` returns in place of a list of episodes."""

    steps: Steps | None  # the episodes that ended, if any did
    env_step_count: int
    agent_step_count: int

    def env_steps(self) -> int:
        return self.env_step_count

    def agent_steps(self) -> int:
        return self.agent_step_count


class SearchEnvRunner(WorldsRunner):
    """`num_envs_per_env_runner` is the number of worlds, which are searched as one batch."""

    previews_at_once = False  # nothing is learned before an episode ends, and search is dear
    running: SelfPlayEpisodes | None

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self._schedule = Scheduler(fixed_value_or_schedule=config.temperature, framework="torch")
        self.module[POLICY].game = self.game.full  # a callback may have put another in its place
        self._player = self.module[POLICY]
        self._temperature = 0.0
        self._rounds: list[tuple[int, int]] = []  # the episodes and seed of each, in this sample

    def play_with(self, weights: Mapping[str, Any] | None) -> None:
        """From now on, play with these weights by policy, or with None the learner's."""
        before, learner = self._player, self.module[POLICY]
        if weights is None:
            self._player = learner
        else:
            if before is learner:
                self._player = learner.in_game(self.game.full).to(self.device)
            self._player.set_state(weights[POLICY])
        for bot in self.running.bots if self.running and self._player is not before else ():
            (twin,) = self._player.bots(bot.agents.tolist(), bot.settings, 0.0)
            bot.planner = twin.planner

    def collect(self, *, explore: bool, **request: Any) -> list[Any]:
        if self.running and self.running.bots[0].settings != self.config.search_settings(explore):
            self.running = None
        temperature = self._schedule.update(int(self.num_env_steps_sampled_lifetime))
        self._temperature, self._rounds = float(temperature) if explore else 0.0, []
        return super().collect(explore=explore, **request)

    def new_worlds(self, episodes: int | None = None) -> Worlds:
        self._rounds.append((episodes or self.num_envs, self.new_seed()))
        return self._worlds(*self._rounds[-1])

    def _worlds(self, episodes: int, seed: int) -> Worlds:
        return Worlds(self.game, min(episodes, self.num_envs), seed)

    def begin(self, worlds: Worlds, count: int | None, explore: bool) -> SelfPlayEpisodes:
        return self._episodes(worlds, count, self.config.search_settings(explore))

    def _episodes(
        self, worlds: Worlds, count: int | None, search: SearchSettings | None
    ) -> SelfPlayEpisodes:
        bots = self._player.bots(self.game.seats.tolist(), search, temperature=0.0)
        rules = self.config.self_play_settings()
        if self.config.in_evaluation:
            rules = SelfPlay(max_moves=rules.max_moves)
        return SelfPlayEpisodes(worlds, bots, count, self.new_seed(), self.config.gamma, rules)

    def advance(self, episodes: SelfPlayEpisodes, explore: bool, stats: SampleStats) -> None:
        for bot in episodes.bots:
            bot.explore, bot.temperature = explore, self._temperature
        rules = episodes.rules
        episodes.taught = explore and self.num_env_steps_sampled_lifetime < rules.teacher_steps
        episodes.step(stats, 1 / self.config.target_temperature)

    def take(self, episodes: SelfPlayEpisodes, env_steps: int, agent_steps: int) -> SearchRollout:
        return SearchRollout(episodes.recorder.take(), env_steps, agent_steps)

    def log(self, stats: SampleStats, figures: Figures) -> None:
        super().log(stats, figures)
        self.metrics.log_value("seconds_per_move", _seconds_per_move(stats), window=1)
        self.metrics.log_value("temperature", self._temperature, window=1)
        if self.config.in_evaluation:
            self._evaluate_network()

    def _evaluate_network(self) -> None:
        """The same episodes without search, reported under "network"."""
        stats, rounds = SampleStats(len(self.game.agents)), []
        for count, seed in self._rounds:
            episodes = self._episodes(self._worlds(count, seed), count, search=None)
            while episodes.running:
                episodes.step(stats, 1.0)
            rounds.append(episodes.take_settled())
        figures = joined(rounds)
        columns: Figures = {
            ("network", k[1]): v for k, v in figures.items() if k[0] == GAME_RESULTS
        }
        columns["network", keys.EPISODE_RETURN_MEAN] = figures[RETURNS].sum(axis=1)
        self.log_means(known_values(columns))
        self.metrics.log_value(("network", "seconds_per_move"), _seconds_per_move(stats), window=1)


def _seconds_per_move(stats: SampleStats) -> float:
    return sum(stats.seconds[(keys.RLMODULE_INFERENCE_TIMER,)]) / stats.env_steps
