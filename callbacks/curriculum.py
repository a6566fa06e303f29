"""Raising the difficulty as the learner succeeds."""

import functools
from typing import Any

import numpy as np
from pydantic import Field

from covey.callbacks.base import CallbackSettings, StatefulCallback, swap_games
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import brief, unknown
from covey.core.worlds import Worlds
from covey.envs.registry import make_game
from covey.envs.wrappers.opponent_sampling import OpponentSampling
from covey.envs.wrappers.task_sampling import TaskSampling, require_fit
from covey.evaluation.matches import one_team, play
from covey.policies.trained_bots import trained_bots

SCORE = "score"
_LEAST_WEIGHT = 0.1  # a task that is mastered still comes up, so that it is not forgotten


class CurriculumSettings(CallbackSettings):
    tasks: list[dict[str, Any]] = Field(min_length=1, max_length=100)
    measure: str = SCORE
    goal: float | list[float]
    every: int = Field(5, ge=1)
    episodes: int = Field(50, ge=1, le=100_000)


class Curriculum(StatefulCallback):
    """docs/self-play.md describes the settings."""

    name, Settings = "curriculum", CurriculumSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        tasks, goal = self.settings.tasks, self.settings.goal
        if isinstance(goal, list) and len(goal) != len(tasks):
            raise ValueError(
                f"{len(tasks)} tasks have {len(goal)} goals; give one, or one for each"
            )
        self._goals = np.broadcast_to(goal, len(tasks))
        #: Each task's options, with files read: a runner may not see them.
        self._options: list[dict[str, Any]] = []

    def check(self, config: Any, game: Game[Any]) -> None:
        if getattr(config, "resign_below", None) is not None:
            raise ValueError("resigning does not go with a curriculum; leave out resign_below")
        super().check(config, game)
        figures = [SCORE, *game.metrics(Worlds(self._games(game)[0], 1, seed=0).state)]
        if self.settings.measure not in figures:
            raise unknown("measure", self.settings.measure, figures)

    def _games(self, game: Game[Any]) -> list[Game[Any]]:
        games, base = [], game.options.given()
        for number, options in enumerate(self._options or self.settings.tasks):
            try:
                games.append(make_game(game.source, **(base | options)))
                require_fit(games[-1], game)
            except (ValueError, FileNotFoundError) as error:
                task = brief(self.settings.tasks[number])
                raise ValueError(f"task {number}, {task}: {error}") from None
        # A game may fold one option into another, as Flatland does a horizon into its levels.
        self._options = [
            {
                key: value
                for key, value in task.options.given().items()
                if value is not base.get(key, ...)
            }
            for task in games
        ]
        return games

    # In the algorithm

    def start(self) -> None:
        self._validated = [game.for_evaluation() for game in self._games(self.game)]
        #: The hardest task that is open.
        self.stage = 0
        self._means: list[float] = []
        self._failures: list[float] = []

    def shares(self) -> Array:
        """How likely each task is to be drawn. One that is yet to be validated counts as failed."""
        weights = np.zeros(len(self.settings.tasks))
        weights[: self.stage + 1] = 1 + _LEAST_WEIGHT
        weights[: len(self._failures)] = np.add(self._failures, _LEAST_WEIGHT)
        return weights / weights.sum()

    def share(self) -> None:
        self.on_runners(functools.partial(Curriculum._receive, shares=self.shares()))

    def after_iteration(self, result: dict[str, Any]) -> None:
        if self.is_due(self.settings.every):
            self._validate()
            self.share()
        by_task = {f"task_{number}": mean for number, mean in enumerate(self._means)}
        result[self.name] = {"stage": self.stage, **by_task}

    def _validate(self) -> None:
        settings, trained = self.settings, self.networks.trained(self.weights())
        self._means, self._failures = [], []
        for game, goal in zip(self._validated[: self.stage + 1], self._goals, strict=False):
            bots = one_team(game, trained_bots(trained, game, settings.player))
            played = play(game, bots, self.new_seeds(settings.episodes), self.bounds())
            figures = {SCORE: played.scores, **played.metrics}[settings.measure]
            self._means.append(float(figures.mean()))
            self._failures.append(float((figures < goal).mean()))
        if (self._means >= self._goals[: self.stage + 1]).all():
            self.stage = min(self.stage + 1, len(settings.tasks) - 1)

    def get_state(self) -> dict[str, Any]:
        return {"stage": self.stage, "means": self._means, "failures": self._failures}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["stage"] >= len(self.settings.tasks):
            raise ValueError(f"the checkpoint is at task {state['stage']}; give the same tasks")
        self.stage, self._means, self._failures = state["stage"], state["means"], state["failures"]

    # In each runner

    def on_environment_created(self, *, env_runner: Any, env: Any, **kwargs: Any) -> None:
        if not env_runner.config.in_evaluation:
            self._shares = getattr(self, "_shares", np.eye(len(self.settings.tasks))[0])
            swap_games(env, self._mix)

    def _mix(self, game: Game[Any]) -> Game[Any]:
        if isinstance(game, OpponentSampling):
            tasks = [OpponentSampling(task, game.roster) for task in self._games(game.game)]
            return TaskSampling(game.game, tasks, self._shares)
        return TaskSampling(game, self._games(game), self._shares)

    def _receive(self, shares: Array) -> None:
        self._shares[:] = shares
