"""The one loop that steps worlds for training, and the contracts of its actor and recorder."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from ray.rllib.utils import metrics as keys

from covey.core.game import ACTING, TERMINATED, TRUNCATED, Game
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.training.sampling.episodes import EpisodeColumns, EpisodeLog, SampleStats
from covey.training.sampling.step import Decisions, Step

_LONGEST_STAGGER = 2000


class Actor(ABC):
    """Chooses for a batch of worlds: by a network, a search or a teacher.

    Args:
        runner: the EnvRunner, which has the `config`, the `module` and `policy_of` each agent.
        worlds: the worlds that it plays.
    """

    #: Whether the sample under way is to be learned from, and so draws its actions.
    explore = True
    #: Of the sample under way. `with stats.timed(key)` reports a time in the results.
    stats: SampleStats

    def __init__(self, runner: Any, worlds: Worlds) -> None:
        self.runner, self.worlds, self.game = runner, worlds, worlds.game
        self.rng = np.random.default_rng(runner.new_seed())

    @abstractmethod
    def act(self, actions: Array) -> list[Decisions]:
        """Write into `actions` (W, A, U) for all who must act, and return what to record."""

    def reset(self, rows: Array) -> None:  # noqa: B027
        """New episodes begin in the worlds `rows`."""

    def review(self, step: Step) -> Step:
        """The step as the recorder gets it. An actor may end episodes here, as by resigning."""
        return step

    def events(self, ended: Array) -> EpisodeColumns:
        """For keys of the results, a number for each of the episodes that `ended`."""
        return {}


class Recorder(ABC):
    """Turns steps into what an algorithm learns from.

    Args:
        actor: the one whose steps it gets.
    """

    #: Whether it reads `Step.before`, which costs a copy of the State.
    needs_states: ClassVar[bool] = False
    #: Whether worlds should be spread over the stages of an episode.
    staggers: ClassVar[bool] = False

    def __init__(self, actor: Any) -> None:
        self.actor, self.worlds, self.game = actor, actor.worlds, actor.game

    @abstractmethod
    def record(self, step: Step) -> None: ...

    @abstractmethod
    def take(self) -> dict[str, Any]:
        """By policy, all that is new since the last call."""


class Sampler:
    """Plays `count` episodes, or with None goes on for ever."""

    def __init__(self, actor: Actor, recorder: Recorder, count: int | None) -> None:
        self.actor, self.recorder, self.worlds = actor, recorder, actor.worlds
        self.episodes = EpisodeLog(self.worlds, count)
        self._rows = rows = np.arange(self.worlds.count)
        length = _idle_length(actor.game) if recorder.staggers and count is None else 0
        #: When each world gives up its first episode, or 0 for never.
        self._restarts = rows * length // len(rows)
        actor.reset(rows)

    def step(self, explore: bool, stats: SampleStats) -> None:
        worlds, actor, time = self.worlds, self.actor, self.episodes.time
        actor.explore, actor.stats = explore, stats
        asked = (worlds.status() == ACTING) & ~worlds.over[:, None]
        decisions = actor.act(actions := worlds.game.blank_actions(worlds.count))
        with stats.timed(keys.ENV_STEP_TIMER):
            before = take_rows(worlds.state, self._rows) if self.recorder.needs_states else None
            rewards, ended = worlds.step(actions)
        status = worlds.status().copy()
        step = actor.review(Step(time, asked, actions, rewards, status, ended, decisions, before))
        self.episodes.count_step(stats, asked)

        given_up = self._due_to_restart(step)
        self.recorder.record(step)
        if len(step.ended):
            self._restart(self.episodes.end(stats, step.ended, actor.events(step.ended)), stats)
        if len(given_up):
            self._restart(given_up, stats)

    def play_out(self, explore: bool, stats: SampleStats) -> EpisodeColumns:
        """All `count` episodes, each to its end."""
        while self.episodes.running:
            self.step(explore, stats)
        return self.episodes.take_settled()

    def _due_to_restart(self, step: Step) -> Array:
        """Truncate the first episodes whose time has come. They count in no mean."""
        time, worlds = self.episodes.time, self.worlds
        if time > self._restarts[-1]:
            return step.ended[:0]
        due = (self._restarts == time) & (worlds.lengths == time) & ~worlds.over
        step.status[due[:, None] & (step.status != TERMINATED)] = TRUNCATED
        return np.flatnonzero(due)

    def _restart(self, rows: Array, stats: SampleStats) -> None:
        with stats.timed(keys.ENV_RESET_TIMER):
            self.worlds.reset(rows)
        self.episodes.begin(rows)
        self.actor.reset(rows)


def _idle_length(game: Game[Any]) -> int:
    """How long an episode lasts in which nobody acts."""
    game = game.full.unwrapped
    state, actions = game.allocate(1), game.blank_actions(1)
    game.reset(state, [0], [0])
    for length in range(_LONGEST_STAGGER):
        if game.over(state)[0]:
            return length
        game.step(state, actions)
    return _LONGEST_STAGGER
