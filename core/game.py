"""The Game contract: a game's rules over a batch of worlds, which every face builds on.

Shapes use W for worlds, A for agents, U for the units of an agent (the actions that it takes in
one step) and K for the choices of a unit. U and K are the largest over the game's groups.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from gymnasium import spaces

from covey.core import serialization
from covey.core.checks import (
    checked_indices,
    checked_seeds,
    first_out_of_range,
    in_unit_range,
    one_group,
)
from covey.core.jit import Array, kernel
from covey.core.options import Options, unknown
from covey.core.state_ops import count_rows, map_leaves

if TYPE_CHECKING:
    from covey.core.bots import Bot, Experience
    from covey.core.shared_levels import SharedLevel

S = TypeVar("S")

# An agent's status. A world is over when none of its agents is ACTING or WAITING.
ABSENT = 0  # not in this episode, or not yet
ACTING = 1
WAITING = 2  # alive, but its action in the coming step is ignored
TERMINATED = 3
TRUNCATED = 4  # cut off from outside the rules, so its value is bootstrapped


def is_live(status: Array) -> Array:
    return (status == ACTING) | (status == WAITING)


class UnitActions(spaces.MultiDiscrete):
    """Also samples under a mask that is one array (U, K): a tuple of U arrays is slow to make."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if not isinstance(mask, np.ndarray):
            return super().sample(mask, probability)
        if mask.shape != (shape := (len(self.nvec), int(self.nvec[0]))):
            raise ValueError(f"the mask has shape {mask.shape}; give {shape}")
        return (self.np_random.random(shape) + (mask != 0)).argmax(axis=1)


@dataclass(frozen=True)
class Group:
    """Agents with equal spaces, which can share one policy."""

    name: str
    agents: tuple[int, ...]
    observation_space: spaces.Box
    choices: int
    units: int = 1
    #: The settings of a network that fits the observation (see `covey.policies.networks.encoders`).
    network: Mapping[str, Any] = field(default_factory=dict)
    #: Whether each unit takes a number in [0, 1]. `choices` is then 1. All groups must agree.
    continuous: bool = False
    #: Whether exactly one of these agents acts at a time. If the game has no others, a search
    #: judges each position by that one's view alone.
    in_turns: bool = False

    def action_space(self) -> spaces.Discrete | spaces.MultiDiscrete | spaces.Box:
        if self.continuous:
            return spaces.Box(0, 1, (self.units,), np.float32)
        if self.units == 1:
            return spaces.Discrete(self.choices)
        return UnitActions([self.choices] * self.units)


class Game(ABC, Generic[S]):
    """Rules over a State: nested named tuples of arrays whose first axis is the world.

    A State holds all that changes in an episode, its random state too, so copying a row copies a
    world. Public methods check what they are given; a game implements the underscored ones.
    """

    #: Whether some actions are illegal at times. The faces then hand out masks.
    masked: bool = False
    #: What an agent does when a face is given no action for it: one number, or one for each agent
    #: (A, 1). None makes a missing action an error.
    default_action: Any = None
    #: The name of the game's own measure, which `scores` gives.
    score_name: str = "return"
    #: Whether players are compared by their scores alone, even if several teams are open.
    scored_alone: bool = False
    #: The options that a trained policy takes with it: what it observes, and how it acts.
    view_options: ClassVar[tuple[str, ...]] = ()
    #: Built-in players, each with the names of the groups that it can play.
    players: Mapping[str, tuple[str, ...]]
    #: A subclass names its own kind of options here.
    options: Options
    #: The space of `global_state`.
    state_space: spaces.Box

    def __init__(
        self,
        id: str,
        options: Options,
        agents: Sequence[str],
        groups: Sequence[Group],
        teams: Mapping[str, Sequence[int]],
    ) -> None:
        """`options` must rebuild the game on any machine, so they hold data and not file names."""
        self.id = id
        self.options = options
        self.agents = tuple(agents)
        self.groups = tuple(groups)
        self.teams = tuple(teams)
        self.group_of = _index_of([group.agents for group in groups], len(agents))
        self.team_of = _index_of(list(teams.values()), len(agents))
        self.units = max(group.units for group in groups)
        self.choices = max(group.choices for group in groups)
        self.continuous = groups[0].continuous
        self._limits = np.array([groups[group].choices for group in self.group_of], np.int64)
        self.players = {"random": tuple(group.name for group in groups)}

    @cached_property
    def source(self) -> Any:
        """What `make_game` takes to build it again. It sets this for a user's own game."""
        return self.id

    # Playing

    @abstractmethod
    def allocate(self, worlds: int) -> S:
        """A State of `worlds` rows, all over until they are reset."""

    def blank_actions(self, worlds: int) -> Array:
        """Zeros (W, A, U) of the type that `step` takes, for bots to write into."""
        kind = np.float64 if self.continuous else np.int64
        return np.zeros((worlds, len(self.agents), self.units), kind)

    def reset(self, state: S, rows: Any, seeds: Any) -> None:
        """Start an episode in each of `rows`. The episode depends on its seed alone."""
        rows = checked_indices(rows, count_rows(state), "row")
        self._reset(state, rows, checked_seeds(seeds, len(rows)))

    def step(self, state: S, actions: Any) -> Array:
        """Advance every world by `actions` (W, A, U) or (W, A), and return rewards (W, A).

        An action in range is always safe: each game says what an illegal one means. Worlds that
        are over stay over, and an agent earns nothing after the step that ends it.
        """
        actions = self.checked_actions(state, actions)
        rewards = np.zeros(actions.shape[:2])
        self._step(state, actions, rewards)
        return rewards

    def checked_actions(self, state: S, actions: Any) -> Array:
        """`actions` as kernels take them: (W, A, U) like `blank_actions`, all in range."""
        actions = np.asarray(actions)
        shape = (count_rows(state), len(self.agents), self.units)
        if actions.shape != shape and (*actions.shape, 1) != shape:
            raise ValueError(f"actions have shape {actions.shape}; give {shape}")
        if self.continuous:
            if actions.dtype.kind not in "iuf" or not in_unit_range(actions):
                raise ValueError("actions are out of range or NaN; give numbers from 0 to 1")
            return np.ascontiguousarray(actions, np.float64).reshape(shape)
        if actions.dtype.kind not in "iu":
            raise ValueError(f"actions are {actions.dtype}; give integers")
        actions = np.ascontiguousarray(actions, np.int64).reshape(shape)
        world, agent, unit = first_out_of_range(actions, self._limits)
        if world >= 0:
            raise ValueError(
                f"action {actions[world, agent, unit]} for {self.agents[agent]} is out of range; "
                f"give 0 to {self._limits[agent] - 1}"
            )
        return actions

    def status(self, state: S) -> Array:
        """Each agent's status (W, A). It may be a view, so copy it to keep it over a step."""
        return state.status  # type: ignore[attr-defined]

    def over(self, state: S) -> Array:
        """Whether each world's episode has ended (W,)."""
        return _none_live(self.status(state))

    def legal(self, state: S) -> Array:
        """The legal choices (W, A, U, K). Every unit has one at least, acting or not."""
        out = np.zeros((count_rows(state), len(self.agents), self.units, self.choices), np.bool_)
        self._legal(state, out)
        return out

    def observe(self, state: S, worlds: Any, agents: Any, out: Array | None = None) -> Array:
        """What `agents[i]` sees in `worlds[i]`, for agents of one group: (len(agents), *shape)."""
        worlds = checked_indices(worlds, count_rows(state), "world")
        agents = checked_indices(agents, len(self.agents), "agent")
        if len(agents) != len(worlds) or not one_group(agents, self.group_of):
            raise ValueError("observe takes one world for each agent, and agents of one group")
        space = self.groups[self.group_of[agents[0]]].observation_space
        shape = (len(agents), *space.shape)
        if out is None:
            out = np.empty(shape, space.dtype)
        elif out.shape != shape or out.dtype != space.dtype or not out.flags.carray:
            raise ValueError(f"out must be a contiguous {space.dtype} array of shape {shape}")
        self._observe(state, worlds, agents, out)
        return out

    def redraw(self, state: S, team: str, seeds: Any) -> S:
        """A copy in which all that `team` cannot know is drawn afresh, true to its history."""
        if team not in self.full.teams:
            raise unknown("team", team, self.full.teams)
        copy = map_leaves(np.copy, state)
        self._redraw(copy, team, checked_seeds(seeds, count_rows(state)))
        return copy

    @abstractmethod
    def _reset(self, state: S, rows: Array, seeds: Array) -> None: ...

    @abstractmethod
    def _step(self, state: S, actions: Array, rewards: Array) -> None:
        """`rewards` arrives as zeros."""

    def _legal(self, state: S, out: Array) -> None:
        """`out` arrives as all False."""
        for group in self.groups:
            out[:, group.agents, : group.units, : group.choices] = True
            out[:, group.agents, group.units :, 0] = True

    @abstractmethod
    def _observe(self, state: S, worlds: Array, agents: Array, out: Array) -> None:
        """`out` arrives uninitialised."""

    @abstractmethod
    def _redraw(self, state: S, team: str, seeds: Array) -> None: ...

    # Reporting

    @abstractmethod
    def global_state(self, state: S) -> Array:
        """Each world as a centralised critic sees it: (W, *state_space.shape)."""

    @abstractmethod
    def render(self, state: S, world: int) -> Array:
        """A picture of one world: (height, width, 3) of uint8."""

    def infos(self, state: S) -> dict[str, Array]:
        """Values (W, A) or arrays (W, A, ...) for the faces to put in each agent's info."""
        return {}

    def metrics(self, state: S) -> dict[str, Array]:
        """Figures (W,) that describe finished episodes."""
        return {}

    def scores(self, state: S, returns: Array) -> Array:
        """Each agent's result (W, A) in finished episodes, given its return: its team's total."""
        totals = returns @ (self.team_of[:, None] == np.arange(len(self.teams)))
        return totals[:, self.team_of]

    def forfeit(self, state: S, world: int, player: int, reason: str) -> None:
        """Note that the agent `player` failed to act, if the rules have a say in that."""

    def for_evaluation(self) -> Game[Any]:
        """The game on which players are scored, where its defaults differ from training's."""
        return self

    # Built-in players

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        """The player `name` of `players`, for `agents` of one group that it can play."""
        from covey.core.bots import RandomBot

        return RandomBot(self, agents)

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        """`bots`, made for these rules with another form of action, as bots of this game."""
        return list(bots)

    @property
    def full(self) -> Game[Any]:
        """This game with every seat open. Bots and search work on the full game."""
        return self

    @property
    def seats(self) -> Array:
        """Where each of `agents` stands among the agents of `full`."""
        return np.arange(len(self.agents))

    def full_state(self, state: S) -> Any:
        """The part of `state` that is a State of `full`, not copied."""
        return state

    def seated_moves(self, state: S) -> tuple[Array, Array] | None:
        """If bots hold seats: the last step's actions (W, A, U) and rewards (W, A) in `full`."""
        return None

    def instructive(self, state: S) -> Array:
        """Where self-play explores and learns (W,). It plays greedily elsewhere, and drops an
        episode that ends there."""
        return np.ones(count_rows(state), np.bool_)

    #: What seated players carry from one episode to the next, if anything.
    experience: Experience | None = None

    def finish(self, state: S, rows: Array) -> None:
        """Note that `rows` ended real episodes, as opposed to ones imagined by a search."""

    # Storing

    @property
    def fingerprint(self) -> str:
        """Equal for games in which the same snapshots and trained policies make sense."""
        return self.id

    def snapshot(self, state: S) -> dict[str, Any]:
        """A copy of `state` as plain data, for `restore` here or in another process."""
        return serialization.snapshot(self, state)

    def shared_level_from(self, data: Any) -> SharedLevel:
        """In a game whose State names pooled levels: one of them from its plain data, checked."""
        raise ValueError("the state does not fit this environment; use the same options")

    def restore(self, snapshot: Any) -> S:
        """A new State from a `snapshot`, checked so that no kernel can read out of bounds."""
        return serialization.restore(self, snapshot)

    @abstractmethod
    def _valid(self, state: S) -> bool:
        """Whether every value that a kernel uses as an index is in range."""


def _index_of(parts: Sequence[Sequence[int]], size: int) -> Array:
    if sorted(member for part in parts for member in part) != list(range(size)):
        raise ValueError("each agent must be in exactly one group and one team")
    index = np.empty(size, np.int64)
    for number, part in enumerate(parts):
        index[list(part)] = number
    return index


@kernel
def _none_live(status: Array) -> Array:
    over = np.ones(len(status), np.bool_)
    for world in range(len(status)):
        for agent in range(status.shape[1]):
            if status[world, agent] == ACTING or status[world, agent] == WAITING:
                over[world] = False
                break
    return over
