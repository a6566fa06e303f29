"""What covey's EnvRunners share: a batch of worlds in place of RLlib's list of environments."""

import copy
import functools
import math
import operator
from typing import Any, ClassVar

import numpy as np
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GAME_RESULTS, GameMetrics, smoothing_window
from covey.callbacks.runner import GameEnvRunner
from covey.core import ray_compat
from covey.core.game import Game
from covey.core.worlds import Worlds
from covey.policies.mapping import fixed_mapping
from covey.training.rollouts import results
from covey.training.rollouts.episodes import (
    AGENT_STEPS,
    LENGTH,
    Figures,
    Key,
    RunningEpisodes,
    SampleStats,
    count_of,
    joined,
    latest,
)
from covey.training.rollouts.settings import check_runner_settings

_GROWTH = 3  # a round of whole episodes has at most this many for each whose length is known
_PREVIEW_TICKS = 2000  # a preview is given up at an episode this long, which may never end


class WorldsRunner(ray_compat.SampleHook, GameEnvRunner):
    """Keeps RLlib's modules and checkpoints. A subclass has `begin`, `advance` and `take`."""

    one_env = True
    game: Game[Any]
    #: Whether the first sample has means even if none of its episodes has ended.
    previews_at_once: ClassVar[bool] = True

    @classmethod
    def check_settings(cls, config: Any) -> None:
        check_runner_settings(config)

    @classmethod
    def check_config(cls, config: Any, game: Game[Any]) -> None:
        """Find, before any runner is made, all that one would refuse."""
        cls.check_settings(config)
        fixed_mapping(config, game)
        if game.continuous and not config.normalize_actions:
            raise ValueError(
                f"covey reads {game.id}'s actions as normalised; set normalize_actions"
            )

    def __init__(self, config: Any, **kwargs: Any) -> None:
        self.check_settings(config)
        super().__init__(config, **kwargs)
        runner = (self.worker_index or 0, int(config.in_evaluation))
        self.rng = np.random.default_rng(np.random.SeedSequence(config.seed, spawn_key=runner))
        self.device = ray_compat.device_of(self)
        self._by_agents = config.count_steps_by == "agent_steps"
        self._mapped_by: Any = None
        self.policy_of: list[str] = []
        #: The episodes under way, which go on from one sample to the next.
        self.running: Any = None
        self._recent: Figures = {}  # the smoothing window
        self._previewed = False
        self._last_whole: Figures = {}  # the last sample of whole episodes
        self._is_batch = False  # whether the sample under way is of the size that the config gives
        self._weights: dict[Key, int] = {}

    def begin(self, worlds: Worlds, count: int | None, explore: bool) -> Any:
        """RunningEpisodes in `worlds`, `count` of them or with no end."""
        raise NotImplementedError

    def advance(self, episodes: Any, explore: bool, stats: SampleStats) -> None:
        """Take one step in all worlds."""
        raise NotImplementedError

    def take(self, episodes: Any, env_steps: int, agent_steps: int) -> Any:
        """The steps since the last call, in place of a list of RLlib's episodes."""
        raise NotImplementedError

    def new_seed(self) -> int:
        # With the weights' version, so that a resumed or restarted runner repeats no episode.
        entropy = (int(self.rng.integers(2**63)), int(ray_compat.weights_version(self)))
        return int(np.random.default_rng(entropy).integers(2**63))

    def new_worlds(self, episodes: int | None = None) -> Worlds:
        return Worlds(self.game, min(episodes or self.num_envs, self.num_envs), self.new_seed())

    def sample(self, *, num_timesteps: Any = None, num_episodes: Any = None, **more: Any) -> Any:
        self._is_batch = num_timesteps is None and num_episodes is None
        return super().sample(num_timesteps=num_timesteps, num_episodes=num_episodes, **more)

    def collect(
        self,
        *,
        explore: bool,
        num_timesteps: float | None = None,
        num_episodes: int | None = None,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> list[Any]:
        if random_actions:
            raise ValueError(f"{type(self).__name__} does not take random_actions")
        if self._mapping_changed() or force_reset:
            self.running = None
        if num_episodes == 0 or num_timesteps == 0:
            return []
        config, stats = self.config, SampleStats(len(self.game.agents))
        if self._is_batch and not config.in_evaluation:
            pieces, figures = self._batch(num_timesteps, explore, stats)
        elif num_timesteps is None:
            pieces, figures = self.play_whole(num_episodes or 1, explore, stats)
        elif config.in_evaluation or self._is_evaluation(num_timesteps):
            steps = config.rollout_fragment_length if self._is_batch else num_timesteps
            pieces, figures = self._whole_episodes(steps, explore, stats)
        else:
            pieces, figures = self._fragment(num_timesteps, explore, stats)
        self.log(stats, figures)
        return pieces

    def _is_evaluation(self, steps: float) -> bool:
        """With no runner for evaluation, `Algorithm.evaluate` asks this of a training runner."""
        config = self.config
        return (steps, "timesteps") == (config.evaluation_duration, config.evaluation_duration_unit)

    def _batch(self, steps: float | None, explore: bool, stats: SampleStats) -> tuple[Any, Figures]:
        """What the algorithm learns from. `steps` is None under "complete_episodes"."""
        config, window = self.config, smoothing_window(self.config)
        if steps is None:
            share = math.ceil(config.total_train_batch_size / (config.num_env_runners or 1))
            fragment = config.rollout_fragment_length
            steps = share if fragment == "auto" else fragment * self.num_envs
        if self.completes_episodes():
            pieces, figures = self._whole_episodes(steps, explore, stats)
            self._recent = latest([self._recent, figures], window)
            return pieces, self._recent
        pieces, _ = self._fragment(steps, explore, stats)
        if not (self._recent or self._previewed) and (self.previews_at_once or stats.episodes):
            self._previewed, self._recent = True, self._preview(steps, explore)
        return pieces, self._recent

    def completes_episodes(self) -> bool:
        return self.config.batch_mode == "complete_episodes"

    def _fragment(self, steps: float, explore: bool, stats: SampleStats) -> tuple[Any, Figures]:
        if self.running is None:
            with stats.timed(keys.ENV_RESET_TIMER):
                self.running = self.begin(self.new_worlds(), None, explore)
        while self._steps_in(stats) < steps:
            self.advance(self.running, explore, stats)
        settled = self.running.take_settled(self._recent)
        self._recent = latest([self._recent, settled], smoothing_window(self.config))
        return [
            self.take(self.running, stats.env_steps, int(stats.agent_steps.sum()))
        ], self._recent

    def play_whole(self, count: int, explore: bool, stats: SampleStats) -> tuple[Any, Figures]:
        """`count` episodes, each to its end."""
        before = stats.env_steps, int(stats.agent_steps.sum())
        episodes = self.begin(self.new_worlds(count), count, explore)
        while episodes.running:
            self.advance(episodes, explore, stats)
        steps = stats.env_steps - before[0], int(stats.agent_steps.sum()) - before[1]
        return [self.take(episodes, *steps)], episodes.take_settled()

    def _whole_episodes(self, steps: float, explore: bool, stats: SampleStats) -> tuple[Any, Any]:
        """Rounds of whole episodes, each sized by the lengths so far, until they have `steps`."""
        pieces: list[Any] = []
        figures: Figures = {}
        while (left := steps - self._steps_in(stats)) > 0:
            count = self._round_size(left, joined([self._last_whole, figures]))
            more, ended = self.play_whole(count, explore, stats)
            pieces, figures = pieces + more, joined([figures, ended])
        self._last_whole = figures
        return pieces, figures

    def _round_size(self, steps: float, known: Figures) -> int:
        """As many episodes as should fall short of `steps` by one standard deviation."""
        if not known:
            return 1
        sizes = known[AGENT_STEPS].sum(axis=1) if self._by_agents else known[LENGTH]
        mean = max(sizes.mean(), 1)
        fitting = steps / mean - math.sqrt(steps / mean) * sizes.std() / mean
        return max(1, min(round(fitting), _GROWTH * len(sizes)))

    def _preview(self, steps: float, explore: bool) -> Figures:
        """A batch's worth of whole episodes, for the means until the first long ones end.

        Nothing learns from them or counts them.
        """
        stats, figures = SampleStats(len(self.game.agents)), joined([])
        window = smoothing_window(self.config)
        while (left := steps - self._steps_in(stats)) > 0 and stats.episodes < window:
            count = min(self._round_size(left, figures), window - stats.episodes)
            worlds = self.new_worlds(count)
            worlds.game = copy.copy(worlds.game)
            vars(worlds.game)["finish"] = lambda state, rows: None
            episodes: RunningEpisodes = self.begin(worlds, count, explore)
            while episodes.running:
                self.advance(episodes, explore, stats)
                if worlds.lengths.max() > _PREVIEW_TICKS:
                    return {}
            figures = joined([figures, episodes.take_settled()])
        return figures

    def _mapping_changed(self) -> bool:
        """Bring `policy_of` up to date, for `Algorithm.add_module` can replace the mapping."""
        if self._mapped_by is self.config.policy_mapping_fn:
            return False
        self._mapped_by = self.config.policy_mapping_fn
        before, self.policy_of = self.policy_of, fixed_mapping(self.config, self.game)
        return self.policy_of != before

    def _steps_in(self, stats: SampleStats) -> int:
        return int(stats.agent_steps.sum()) if self._by_agents else stats.env_steps

    def log(self, stats: SampleStats, figures: Figures) -> None:
        """Report a sample, with the means of the episodes in `figures`."""
        results.log_steps(self.metrics, stats, self.game.agents, self.policy_of)
        if not count_of(figures):
            return
        columns = results.episode_columns(figures, stats, self.game.agents, self.policy_of)
        results.log_extremes(self.metrics, columns)
        self.log_means({key: column for key, column in columns.items() if key[0] != GAME_RESULTS})
        of_game = {key: column for key, column in columns.items() if key[0] == GAME_RESULTS}
        for callback in ray_compat.callbacks_of(self):
            if isinstance(callback, GameMetrics):
                metrics = {key[1]: column for key, column in of_game.items()}
                callback.on_episodes_end(
                    env_runner=self, metrics_logger=self.metrics, metrics=metrics
                )
        self._weights |= {key: len(of) for key, of in of_game.items() if key in self.metrics}

    def log_means(self, columns: Figures) -> None:
        for key, column in columns.items():
            self.metrics.log_value(key, float(column.mean()), reduce="mean")
            self._weights[key] = len(column)

    def get_metrics(self) -> dict[str, Any]:
        reduced = super().get_metrics()
        # RLlib averages the means of runners and rounds. In an evaluation their sizes differ.
        for key, episodes in self._weights.items() if self.config.in_evaluation else ():
            mean: Any = functools.reduce(operator.getitem, key, reduced)
            mean.values = list(mean.values) * episodes
        self._weights = {}
        return reduced
