"""A game in which each episode draws one of several sets of options."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import UnitRewards
from covey.core.game import ABSENT, Game
from covey.core.jit import Array
from covey.core.state_ops import join_rows, leaves, map_leaves, take_rows
from covey.envs.wrappers.packed_rows import PackedRows, Packing, allocate_packed
from covey.envs.wrappers.sampling import TASK_STREAM, SamplingWrapper, draw


class TaskSamplingState(NamedTuple):
    task: Array  # (W,)
    status: Array  # (W, A)
    packed: PackedRows  # each world's State in its own task, but for the part that `full` has
    full: Any  # where bots hold seats, a State of the full game; otherwise ()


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


class _Task:
    """One task's game, and how its agents and its State fit into those of the whole."""

    def __init__(self, number: int, game: Game[Any], agents: Sequence[str], seated: bool) -> None:
        self.number, self.game, self.blank = number, game, game.allocate(1)
        place = {agent: at for at, agent in enumerate(agents)}
        self.places = np.array([place[agent] for agent in game.agents])
        #: Its own number for each of `agents`, or -1.
        self.numbers = np.full(len(agents), -1)
        self.numbers[self.places] = np.arange(len(self.places))
        inner = {id(array) for array in leaves(game.full_state(self.blank))} if seated else set()
        #: Whether each array of its State is packed here, and not in the full game's State.
        self.own = [id(array) not in inner for array in leaves(self.blank)]
        self.packing = Packing(itertools.compress(leaves(self.blank), self.own))


class TaskSampling(SamplingWrapper[TaskSamplingState]):
    """It has the agents of `game`. Those that an episode's task lacks are absent.

    New episodes draw their task by `shares`, which may be changed in place. A world holds the
    State of its own task alone, and each task is stepped on its own worlds alone.
    """

    experience = None

    def __init__(self, game: Game[Any], tasks: Sequence[Game[Any]], shares: Array) -> None:
        super().__init__(game)
        self.tasks, self.shares = tuple(tasks), shares
        self._seated = any(own.full is not own for own in (game, *tasks))
        self._tasks = [_Task(n, task, self.agents, self._seated) for n, task in enumerate(tasks)]

    @cached_property
    def full(self) -> "TaskSampling":
        if not self._seated:
            return self
        return TaskSampling(self.game.full, [task.full for task in self.tasks], self.shares)

    def full_state(self, state: TaskSamplingState) -> TaskSamplingState:
        return state.full if self._seated else state

    def inner(self, state: TaskSamplingState) -> Any:
        raise ValueError("under a curriculum the worlds are of several games; use `parts`")

    # Packing

    def allocate(self, worlds: int) -> TaskSamplingState:
        state = TaskSamplingState(
            np.zeros(worlds, np.int64),
            np.zeros((worlds, len(self.agents)), np.int8),
            allocate_packed([task.packing for task in self._tasks], worlds),
            self.full.allocate(worlds) if self._seated else (),
        )
        self.put(state, 0, np.arange(worlds), self.tasks[0].allocate(worlds))
        return state

    def put(self, state: TaskSamplingState, number: int, rows: Array, part: Any) -> None:
        """Make `rows` the worlds of `part`, which is a State of the task `number`."""
        task = self._tasks[number]
        state.task[rows], state.status[rows] = number, ABSENT
        state.status[rows[:, None], task.places] = task.game.status(part)
        task.packing.put(state.packed, rows, itertools.compress(leaves(part), task.own))
        if self._seated:
            self.full.put(state.full, number, rows, task.game.full_state(part))

    def _take(self, state: TaskSamplingState, task: _Task, rows: Array) -> Any:
        own = inner = iter(task.packing.take(state.packed, rows))
        if self._seated:
            inner = iter(self.full._tasks[task.number].packing.take(state.full.packed, rows))
        sources = (own if here else inner for here in task.own)
        return map_leaves(lambda _: next(next(sources)), task.blank)

    def parts(
        self, state: TaskSamplingState, rows: Any = None
    ) -> Iterator[tuple[_Task, Array, Any]]:
        """Each task among `rows` (default: all), with its rows and a copy of them as its State."""
        rows = np.arange(len(state.task)) if rows is None else np.asarray(rows)
        drawn = state.task[rows]
        for number in np.flatnonzero(np.bincount(drawn)).tolist():
            task, own = self._tasks[number], rows[drawn == number]
            yield task, own, self._take(state, task, own)

    def _changing(
        self, state: TaskSamplingState, rows: Any = None
    ) -> Iterator[tuple[_Task, Array, Any]]:
        """`parts`, each of which is written back."""
        for task, own, part in self.parts(state, rows):
            yield task, own, part
            self.put(state, task.number, own, part)

    # Playing

    def _reset(self, state: TaskSamplingState, rows: Array, seeds: Array) -> None:
        drawn = draw(seeds, TASK_STREAM, self.shares)
        for number in np.unique(drawn).tolist():
            game, own = self.tasks[number], np.flatnonzero(drawn == number)
            game._run_reset(part := game.allocate(len(own)), np.arange(len(own)), seeds[own])
            self.put(state, number, rows[own], part)

    def _step(self, state: TaskSamplingState, actions: Array, rewards: Array) -> None:
        for task, rows, part in self._changing(state):
            at, earned = (rows[:, None], task.places), np.zeros((len(rows), len(task.places)))
            task.game._run_step(part, actions[(*at, slice(task.game.units))].copy(), earned)
            rewards[at] = earned

    def status(self, state: TaskSamplingState) -> Array:
        return state.status

    def _legal(self, state: TaskSamplingState, out: Array) -> None:
        out[..., 0] = True
        for task, rows, part in self.parts(state):
            game = task.game
            out[rows[:, None], task.places, : game.units, : game.choices] = game.legal(part)

    def _observe(self, state: TaskSamplingState, worlds: Array, agents: Array, out: Array) -> None:
        drawn = state.task[worlds]
        for task, rows, part in self.parts(state, np.unique(worlds)):
            here, numbers = drawn == task.number, task.numbers[agents]
            out[here & (numbers < 0)] = 0
            if (asked := here & (numbers >= 0)).any():
                out[asked] = task.game.observe(
                    part, np.searchsorted(rows, worlds[asked]), numbers[asked]
                )

    def require_searchable(self) -> None:
        for task in self.tasks:
            task.require_searchable()

    def _redraw(self, state: TaskSamplingState, team: str, seeds: Array) -> None:
        for task, rows, part in self.parts(state):
            if team in task.game.full.teams:
                self.put(state, task.number, rows, task.game.redraw(part, team, seeds[rows]))

    def forfeit(self, state: TaskSamplingState, world: int, player: int, reason: str) -> None:
        for task, _, part in self._changing(state, [world]):
            if task.numbers[player] >= 0:
                task.game.forfeit(part, 0, int(task.numbers[player]), reason)

    def finish(self, state: TaskSamplingState, rows: Array) -> None:
        for task, own, part in self._changing(state, rows):
            task.game.finish(part, np.arange(len(own)))

    def seated_moves(self, state: TaskSamplingState) -> tuple[Array, Array] | None:
        if not self._seated:
            return None
        moves = self.full.blank_actions(len(state.task))
        rewards = np.zeros(moves.shape[:2])
        for task, rows, part in self.parts(state):
            if seated := task.game.seated_moves(part):
                at = rows[:, None], self.full._tasks[task.number].places
                moves[(*at, slice(task.game.full.units))], rewards[at] = seated
        return moves, rewards

    # Reporting

    def scores(self, state: TaskSamplingState, returns: Array) -> Array:
        """An agent that the task lacks has its team's score, or 0 if the whole team is absent."""
        scores, teams = np.zeros(returns.shape), np.arange(len(self.teams))
        for task, rows, part in self.parts(state):
            own = task.game.scores(part, returns[rows[:, None], task.places])
            members = self.team_of[task.places, None] == teams
            scores[rows] = (own @ members / members.sum(axis=0).clip(min=1))[:, self.team_of]
            scores[rows[:, None], task.places] = own
        return scores

    def unit_rewards(
        self, before: Any, after: Any, worlds: Array, agents: Array, actions: Array
    ) -> UnitRewards:
        asked, found = [], []
        for task, rows, part in self.parts(after, np.unique(worlds)):
            asked.append(own := np.flatnonzero(after.task[worlds] == task.number))
            at = np.searchsorted(rows, worlds[own]), task.numbers[agents[own]]
            earlier = self._take(before, task, rows)
            found.append(task.game.unit_rewards(earlier, part, *at, actions[own]))
        return take_rows(join_rows(found), np.argsort(np.concatenate(asked)))

    def metrics(self, state: TaskSamplingState) -> dict[str, Array]:
        """NaN where an episode's task has no such figure."""
        merged: dict[str, Array] = {}
        for task, rows, part in self.parts(state):
            for name, values in task.game.metrics(part).items():
                merged.setdefault(name, np.full(len(state.task), np.nan))[rows] = values
        return merged

    def infos(self, state: TaskSamplingState) -> dict[str, Array]:
        """Zeros where an episode's task has no such agent or value."""
        found: dict[str, list[tuple[Any, Array]]] = {}
        for task, rows, part in self.parts(state):
            for name, values in task.game.infos(part).items():
                found.setdefault(name, []).append(((rows[:, None], task.places), values))
        merged = {}
        for name, pieces in found.items():
            largest = np.max([values.shape[2:] for _, values in pieces], axis=0).astype(int)
            kind = np.result_type(*(values for _, values in pieces))
            merged[name] = np.zeros((*state.status.shape, *largest), kind)
            for at, values in pieces:
                merged[name][(*at, *map(slice, values.shape[2:]))] = values
        return merged

    def instructive(self, state: TaskSamplingState) -> Array:
        return self._by_world(state, lambda game, part: game.instructive(part), (), np.bool_)

    def global_state(self, state: TaskSamplingState) -> Array:
        """A smaller task's lies in the first corner, with zeros around it."""
        space = self.state_space
        for number, task in enumerate(self.tasks):
            shape = task.state_space.shape
            if len(shape) != len(space.shape) or np.greater(shape, space.shape).any():
                raise ValueError(
                    f"task {number} has a global state of shape {shape}, which does not fit into "
                    f"{space.shape}; configure the largest task"
                )
        return self._by_world(state, lambda g, part: g.global_state(part), space.shape, space.dtype)

    def _by_world(
        self, state: TaskSamplingState, ask: Callable[..., Array], shape: Any, kind: Any
    ) -> Array:
        out = np.zeros((len(state.task), *shape), kind)
        for task, rows, part in self.parts(state):
            values = ask(task.game, part)
            corner: Any = (rows, *map(slice, values.shape[1:]))
            out[corner] = values
        return out

    def render(self, state: TaskSamplingState, world: int) -> Array:
        ((task, _, part),) = self.parts(state, [world])
        return task.game.render(part, 0)


def tasks_of(game: Game[Any]) -> Sequence[Game[Any]]:
    """The games whose episodes `game` plays."""
    return game.tasks if isinstance(game, TaskSampling) else (game,)
