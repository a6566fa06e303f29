"""Raising the difficulty as the learner succeeds."""

import functools
from typing import Any

import numpy as np
from pydantic import Field

from covey.callbacks.base import CallbackSettings, StatefulCallback
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import short_repr, unknown
from covey.core.worlds import Worlds
from covey.envs.registry import make_game
from covey.envs.unused import stored_options
from covey.envs.wrappers.task_sampling import TaskSampling, require_fit
from covey.evaluation.matches import play
from covey.policies.snapshots import learning_teams

SCORE = "score"
_LEAST_WEIGHT = 0.1  # a task that is mastered still comes up, so that it is not forgotten


class CurriculumSettings(CallbackSettings):
    tasks: list[dict[str, Any]] = Field(min_length=1, max_length=100)
    measure: str = SCORE
    goal: float | list[float]
    every: int = Field(5, ge=1)
    episodes: int = Field(50, ge=1, le=100_000)


class Curriculum(StatefulCallback):
    """Opens the next of its `tasks` when all open ones reach their `goal`.

    docs/self-play.md describes the settings.
    """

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
        for number, task in enumerate(self._games(game)):
            if not learning_teams(config, task):
                raise ValueError(f"task {number} has no agent that learns; leave it out")
            if (measure := self.settings.measure) != SCORE and measure not in (
                figures := task.metrics(Worlds(task, 1, seed=0).state)
            ):
                raise ValueError(f"task {number}: {unknown('measure', measure, [SCORE, *figures])}")

    def _games(self, game: Game[Any]) -> list[Game[Any]]:
        games, read = [], []
        for number, options in enumerate(self._options or self.settings.tasks):
            try:
                with stored_options():  # a task may leave one of the game's options unused
                    games.append(task := make_game(game.source, **(game.options.given() | options)))
                require_fit(task, game)
            except (ValueError, FileNotFoundError) as error:
                given = short_repr(self.settings.tasks[number])
                raise ValueError(f"task {number}, {given}: {error}") from None
            resolved = task.options.given()
            read.append({name: resolved.get(name, value) for name, value in options.items()})
        self._options[:] = read  # in place, since a check may be made on a copy of the config
        return games

    # In the algorithm

    def start(self) -> None:
        self._validated = self._games(self.game)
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
        self.on_runners(functools.partial(_receive, self.shares()))

    def after_iteration(self, result: dict[str, Any]) -> None:
        if self.is_due(self.settings.every):
            self._validate()
            self.share()
        by_task = {f"task_{number}": mean for number, mean in enumerate(self._means)}
        result[self.name] = {"stage": self.stage, **by_task}

    def _validate(self) -> None:
        settings, player = self.settings, self.networks.player(self.weights(), self.settings.player)
        self._means, self._failures = [], []
        for task, goal in zip(self._validated[: self.stage + 1], self._goals, strict=False):
            game, seeds = self.up_to_date(task), self.new_seeds(settings.episodes)
            team = learning_teams(self.algorithm.config, game)[0]
            played = play(game, player.bots(game, team), seeds, self.bounds())
            measure = settings.measure
            figures = played.scores if measure == SCORE else played.metrics[measure]
            self._means.append(float(figures.mean()))
            self._failures.append(float(np.mean(~(figures >= goal))))
        if (self._means >= self._goals[: self.stage + 1]).all():
            self.stage = min(self.stage + 1, len(settings.tasks) - 1)

    def get_state(self) -> dict[str, Any]:
        return {"stage": self.stage, "means": self._means, "failures": self._failures}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["stage"] >= len(self.settings.tasks):
            raise ValueError(f"the checkpoint is at task {state['stage']}; give the same tasks")
        self.stage, self._means, self._failures = state["stage"], state["means"], state["failures"]

    # In each runner

    def wrap(self, game: Game[Any]) -> Game[Any]:
        tasks = self._games(game)
        return TaskSampling(game, tasks, np.eye(len(tasks))[0])


def _receive(shares: Array, _: Curriculum, runner: Any) -> None:
    runner.game.shares[:] = shares
