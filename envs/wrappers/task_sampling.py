"""A game in which each episode draws one of several sets of options."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covey.core.game import ABSENT, Game
from covey.core.jit import Array
from covey.core.state_ops import put_rows, take_rows
from covey.core.wrapper import Wrapped

_DRAW_STREAM = 8


class TaskSamplingState(NamedTuple):
    task: Array  # (W,)
    parts: tuple[Any, ...]  # a State of each task's game. A world is over in all but its own.


def require_fit(task: Game[Any], game: Game[Any]) -> None:
    """Networks for `game` must be able to play `task`."""
    for whole, part in ((game, task), (game.full, task.full)):
        if extra := [agent for agent in part.agents if agent not in whole.agents]:
            raise ValueError(
                f"it has the agent {extra[0]!r}, which the configured game lacks; configure the "
                "task with the most agents"
            )
        if _shapes(part).items() - _shapes(whole).items() or task.fingerprint != game.fingerprint:
            raise ValueError(
                "its observations or actions differ from the configured game's; vary only options "
                "that keep them"
            )
    if task.experience is not None:
        raise ValueError("its opponent learns across episodes; choose one that does not")


def _shapes(game: Game[Any]) -> dict[str, Any]:
    groups = (game.groups[number] for number in game.group_of)
    return {
        agent: (group.name, group.observation_space.shape, group.units, group.choices)
        for agent, group in zip(game.agents, groups, strict=True)
    }


class TaskSampling(Wrapped[TaskSamplingState]):
    """It has the agents of `game`. Those that an episode's task lacks are absent.

    New episodes draw their task by `shares`, which may be changed in place.
    """

    def __init__(self, game: Game[Any], tasks: Sequence[Game[Any]], shares: Array) -> None:
        super().__init__(game)
        self.tasks, self.shares = tuple(tasks), shares
        number = {agent: at for at, agent in enumerate(game.agents)}
        self._places = [np.array([number[agent] for agent in task.agents]) for task in tasks]

    @cached_property
    def full(self) -> "TaskSampling":
        if all(task.full is task for task in self.tasks):
            return self
        return TaskSampling(self.game.full, [task.full for task in self.tasks], self.shares)

    def full_state(self, state: TaskSamplingState) -> TaskSamplingState:
        parts = zip(self.tasks, state.parts, strict=True)
        return TaskSamplingState(state.task, tuple(task.full_state(part) for task, part in parts))

    def allocate(self, worlds: int) -> TaskSamplingState:
        parts = tuple(task.allocate(worlds) for task in self.tasks)
        return TaskSamplingState(np.zeros(worlds, np.int64), parts)

    def _in_use(self, state: TaskSamplingState) -> Iterator[tuple[Game[Any], Any, Array, Array]]:
        """Each task that has worlds, with its State, those worlds, and where its agents stand."""
        for number in np.flatnonzero(np.bincount(state.task)).tolist():
            rows = np.flatnonzero(state.task == number)
            yield self.tasks[number], state.parts[number], rows, self._places[number]

    def _reset(self, state: TaskSamplingState, rows: Array, seeds: Array) -> None:
        before = state.task[rows]
        state.task[rows] = [
            np.random.default_rng([seed, _DRAW_STREAM]).choice(len(self.tasks), p=self.shares)
            for seed in seeds.tolist()
        ]
        for number, (task, part) in enumerate(zip(self.tasks, state.parts, strict=True)):
            own = state.task[rows] == number
            if (left := (before == number) & ~own).any():  # their episodes may have been cut short
                put_rows(part, rows[left], task.allocate(1))
            if own.any():
                task._reset(part, rows[own], seeds[own])

    def _step(self, state: TaskSamplingState, actions: Array, rewards: Array) -> None:
        for task, part, rows, places in self._in_use(state):
            earned = np.zeros((len(actions), len(places)))
            task._step(part, np.ascontiguousarray(actions[:, places, : task.units]), earned)
            rewards[rows[:, None], places] = earned[rows]

    def status(self, state: TaskSamplingState) -> Array:
        status = np.full((len(state.task), len(self.agents)), ABSENT, np.int8)
        for task, part, rows, places in self._in_use(state):
            status[rows[:, None], places] = task.status(part)[rows]
        return status

    def _legal(self, state: TaskSamplingState, out: Array) -> None:
        out[..., 0] = True
        for task, part, rows, places in self._in_use(state):
            out[rows[:, None], places, : task.units, : task.choices] = task.legal(part)[rows]

    def _observe(self, state: TaskSamplingState, worlds: Array, agents: Array, out: Array) -> None:
        out[...] = 0
        for task, part, rows, places in self._in_use(state):
            own = np.full(len(self.agents), -1)
            own[places] = np.arange(len(places))
            asked = (state.task[worlds] == state.task[rows[0]]) & (own[agents] >= 0)
            if asked.any():
                out[asked] = task.observe(part, worlds[asked], own[agents[asked]])

    def _redraw(self, state: TaskSamplingState, team: str, seeds: Array) -> None:
        for task, part, rows, _ in self._in_use(state):
            if team in task.full.teams:
                put_rows(part, rows, task.redraw(take_rows(part, rows), team, seeds[rows]))

    def seated_moves(self, state: TaskSamplingState) -> tuple[Array, Array] | None:
        if self.full is self:
            return None
        moves = self.full.blank_actions(len(state.task))
        rewards = np.zeros(moves.shape[:2])
        for task, part, rows, _ in self._in_use(state):
            if seated := task.seated_moves(part):
                at = rows[:, None], self.full._places[state.task[rows[0]]]
                moves[(*at, slice(task.full.units))], rewards[at] = (a[rows] for a in seated)
        return moves, rewards

    def finish(self, state: TaskSamplingState, rows: Array) -> None:
        for task, part, own, _ in self._in_use(state):
            if len(ended := np.intersect1d(rows, own)):
                task.finish(part, ended)

    def _by_world(
        self, state: TaskSamplingState, figures: Callable[[Game[Any], Any], dict[str, Array]]
    ) -> dict[str, Array]:
        merged: dict[str, Array] = {}
        for task, part, rows, _ in self._in_use(state):
            for name, values in figures(task, take_rows(part, rows)).items():
                merged.setdefault(name, np.zeros(len(state.task), values.dtype))[rows] = values
        return merged

    def instructive(self, state: TaskSamplingState) -> Array:
        return self._by_world(state, lambda task, part: {"": task.instructive(part)})[""]

    def metrics(self, state: TaskSamplingState) -> dict[str, Array]:
        return self._by_world(state, lambda task, part: task.metrics(part))

    def global_state(self, state: TaskSamplingState) -> Array:
        raise ValueError("tasks differ in their global states; use a critic that observes")

    def render(self, state: TaskSamplingState, world: int) -> Array:
        return self.tasks[state.task[world]].render(state.parts[state.task[world]], world)
