"""A Game: its `GameRules`, and the optional parts, each of which has a default that works."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

from covey.core import serialization
from covey.core.agents import ABSENT, ACTING, TERMINATED, TRUNCATED, WAITING, Group, is_live
from covey.core.bots import Bot, Experience, RandomBot
from covey.core.checks import checked_seeds, within
from covey.core.choices import UnitRewards
from covey.core.jit import Array
from covey.core.options import unknown
from covey.core.overrides import check_results
from covey.core.rng import streams
from covey.core.rules import GameRules
from covey.core.shared_levels import SharedLevel
from covey.core.state_ops import count_rows, map_leaves

__all__ = ["ABSENT", "ACTING", "TERMINATED", "TRUNCATED", "WAITING", "Game", "Group", "is_live"]

S = TypeVar("S")

_PICTURE_SIDE = 320


class Scoring(GameRules[S]):
    """What an episode is worth, and what is said about it."""

    #: The name of the game's own measure, which `scores` gives.
    score_name: str = "return"
    #: The least and the most that a score can be.
    score_range: tuple[float, float] = (-np.inf, np.inf)
    #: Whether players are compared by their scores alone, even if several teams are open.
    scored_alone: bool = False

    @property
    def notes(self) -> list[str]:
        """Sentences that belong beside any result, such as which places were drawn at random."""
        return []

    def scores(self, state: S, returns: Array) -> Array:
        """Each agent's result (W, A) in finished episodes, given `returns`: its team's total."""
        totals = returns @ (self.team_of[:, None] == np.arange(len(self.teams)))
        return totals[:, self.team_of]

    def metrics(self, state: S) -> dict[str, Array]:
        """Figures (W,) that describe finished episodes."""
        return {}

    def infos(self, state: S) -> dict[str, Array]:
        """Values (W, A) or arrays (W, A, ...) for each agent's info."""
        return {}

    def unit_rewards(
        self, before: S, after: S, worlds: Array, agents: Array, actions: Array
    ) -> UnitRewards:
        """If agents observe a table of units: what a step brought to the units of `agents[i]` in
        `worlds[i]`, whose actions were `actions[i]`."""
        raise ValueError(f"{self.id} does not pay its units; implement unit_rewards")

    def forfeit(self, state: S, world: int, player: int, reason: str) -> None:
        """Note that the agent `player` failed to act, if the rules have a say in that."""


class Drawing(GameRules[S]):
    """Whole worlds, as a central critic and as a person see them."""

    @cached_property
    def state_space(self) -> spaces.Box:
        """The space of `global_state`."""
        size = sum(len(g.agents) * g.observation_space.low.size for g in self.groups)
        return spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def global_state(self, state: S) -> Array:
        """Each world as one array (W, *state_space.shape). By default, all observations."""
        worlds = np.arange(count_rows(state))
        seen = (self.observe(state, worlds, worlds * 0 + a) for a in range(len(self.agents)))
        return np.concatenate([own.reshape(len(worlds), -1) for own in seen], 1, dtype=np.float32)

    def render(self, state: S, world: int) -> Array:
        """A picture (height, width, 3) of uint8. By default, the first agent's view in grey."""
        from PIL import Image

        view = np.atleast_3d(np.nan_to_num(self.observe(state, [world], [0])[0]).astype(float))
        view = view.reshape(*view.shape[:2], -1)
        shades = view @ np.arange(1, view.shape[2] + 1)
        shades = (255 * (shades - shades.min()) / (np.ptp(shades) or 1)).astype(np.uint8)
        size, nearest = (_PICTURE_SIDE, _PICTURE_SIDE), Image.Resampling.NEAREST
        return np.array(Image.fromarray(shades).resize(size, nearest).convert("RGB"))


class Kernels(NamedTuple):
    """A game's `_step`, `_legal` and `_observe`, as partials of numba functions."""

    step: partial[None]
    legal: partial[None]
    observe: partial[None]


class Searching(GameRules[S]):
    """What a search may know. A game declares `perfect_information` or implements `_redraw`."""

    #: Whether the State hides nothing from any agent, but for the chance to come in `state.rng`.
    perfect_information: bool = False
    #: Whether an ABSENT agent never enters the episode, and so is no part of its team's mean.
    teams_vary: bool = False
    #: A team that gets this reward as the game ends has won, and could have done no better.
    win_reward: float = np.inf
    #: For each symmetry that `_transform` applies, the choice (K,) that each choice turns into.
    symmetries: Sequence[Sequence[int]] = ()

    @property
    def kernels(self) -> Kernels | None:
        """With these, a search runs the game and a small network in one compiled loop."""
        return None

    def _transform(self, state: S, rows: Array, symmetry: int) -> None:
        """Turn the positions in `rows` into their images under `symmetries[symmetry]`."""
        raise ValueError(f"{self.id} declares symmetries; implement _transform")

    @property
    def planning_game(self) -> "Game[Any] | None":
        """Where one agent makes a plan in a set number of steps: a form of the game, on the same
        States, that leaves out chance and pays each step by the plan so far. Searches take it."""
        return None

    def require_searchable(self) -> None:
        if not self.perfect_information and type(self)._redraw is Searching._redraw:
            raise ValueError(
                f"a search of {self.id} could see what its players cannot; set "
                f"perfect_information = True on {type(self).__name__} if it hides nothing, or "
                "implement _redraw"
            )

    def _redraw(self, state: S, team: str, seeds: Array) -> None:
        """Draw afresh, from `seeds`, all that `team` cannot know."""
        self.require_searchable()
        if (rng := getattr(state, "rng", None)) is not None:
            for number, generators in enumerate(rng.reshape(len(seeds), -1).T):
                generators[:] = streams(seeds, number)

    def instructive(self, state: S) -> Array:
        """Where self-play explores and learns (W,). It plays greedily elsewhere, and drops an
        episode that ends there."""
        return np.ones(count_rows(state), np.bool_)


class Playing(GameRules[S]):
    """Built-in players, and the seats that they hold."""

    #: The options that a trained policy takes with it: what it observes, and how it acts.
    view_options: ClassVar[tuple[str, ...]] = ()
    #: Whether a policy of this game plays it under any fingerprint, and with any number of choices.
    any_level: bool = False
    #: Names a form of the game that has policies of its own, `trained` among them.
    variant: str = ""
    #: The options that say how a learner is paid or whom it meets, and not which game it is.
    training_options: tuple[str, ...] = ()
    #: Of `players`, the one that policies are measured against, where several teams are open.
    baseline: str = "random"

    @property
    def experience(self) -> Experience | None:
        """What seated players carry from one episode to the next, if anything."""
        return None

    @cached_property
    def players(self) -> Mapping[str, tuple[str, ...]]:
        """Built-in players, each with the names of the groups that it can play."""
        return {"random": tuple(group.name for group in self.groups)}

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        """The player `name` of `players`, for `agents` of one group that it can play."""
        return RandomBot(self, agents)

    def read_player(self, path: Path) -> Any:
        """A `PlayerSource`, if `path` is a player in a format of this game's own, or else None."""

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        """`bots`, made for these rules with another form of action, as bots of this game."""
        return list(bots)

    def split_player_settings(
        self, settings: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Callable[[list[Bot]], list[Bot]]]:
        """A player's own `settings`, and what applies those that are this game's to its bots."""
        return dict(settings), list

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

    def finish(self, state: S, rows: Array) -> None:
        """Note that `rows` ended real episodes, as opposed to ones imagined by a search."""


class Storing(GameRules[S]):
    """States as plain data."""

    @property
    def fingerprint(self) -> str:
        """Equal for games in which the same snapshots and trained policies make sense."""
        return self.id

    def snapshot(self, state: S) -> dict[str, Any]:
        """A copy of `state` as plain data, for `restore` here or in another process."""
        return serialization.snapshot(self, state)

    def restore(self, snapshot: Any) -> S:
        """A new State from a `snapshot`, checked so that no kernel can read out of bounds."""
        return serialization.restore(self, snapshot)

    def shared_level_from(self, data: Any) -> SharedLevel:
        """In a game whose State names shared levels: one of them from its plain data, checked."""
        raise ValueError("the state does not fit this environment; use the same options")

    def _valid(self, state: S) -> bool:
        """Whether every value that a kernel uses as an index is in range."""
        return within(self.status(state), ABSENT, TRUNCATED + 1)


class Game(Scoring[S], Drawing[S], Searching[S], Playing[S], Storing[S]):
    """Rules over a State: nested named tuples of arrays whose first axis is the world.

    A State holds all that changes in an episode, its random state too, so copying a row copies a
    world. A game implements `allocate`, `_reset`, `_step` and `_observe`: see docs/games.md.
    """

    #: The users' wrappers that it was built with, innermost first.
    wrappers: tuple[Callable[..., Any], ...] = ()

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if not cls.__module__.startswith("covey."):
            check_results(cls)
            if "masked" not in vars(cls) and vars(cls).keys() & {"legal", "_legal"}:
                cls.masked = True

    @cached_property
    def source(self) -> Any:
        """What `make_game` takes to build it again, on any machine. `make_game` sets it."""
        return self.id

    @property
    def full(self) -> "Game[Any]":
        """This game with every seat open. Bots and search work on the full game."""
        return self

    @property
    def unwrapped(self) -> "Game[Any]":
        """The game inside all wrappers."""
        return self

    def unwrapped_state(self, state: S) -> Any:
        """The part of `state` that is a State of `unwrapped`, not copied."""
        return state

    def for_evaluation(self) -> "Game[Any]":
        """The game on which players are scored, where its defaults differ from training's."""
        return self

    def redraw(self, state: S, team: str, seeds: Any) -> S:
        """A copy in which all that `team` cannot know is drawn afresh, true to its history."""
        if team not in self.full.teams:
            raise unknown("team", team, self.full.teams)
        copy = map_leaves(np.copy, state)
        self._redraw(copy, team, checked_seeds(seeds, count_rows(state)))
        return copy
