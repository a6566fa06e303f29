"""GameWrapper: a Game around a Game, which forwards all that its subclass leaves alone."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

from covey.core.agents import Structure
from covey.core.bots import Bot, RandomBot
from covey.core.choices import ChoiceLayout, UnitRewards
from covey.core.game import Game, Group, is_live
from covey.core.jit import Array
from covey.core.overrides import checked_result, checked_rewards, flattened

S = TypeVar("S")

#: What a wrapper takes over from its game, unless its class says otherwise. Teams are forwarded
#: only when they are read, since an ordinary environment may have to be played to tell them.
_FACTS = (
    *("id", "options", "agents", "group_of", "units", "choices", "_limits"),
    *("continuous", "masked", "simultaneous", "default_action", "perfect_information"),
    *("allows_illegal", "teams_vary", "any_level", "variant", "training_options", "baseline"),
    *("score_name", "score_range", "scored_alone", "view_options", "players", "source"),
)
#: A wrapper that overrides none of these leaves alone what a player sees.
SEEING = ("observation", "observation_space", "observe", "_observe", "legal", "_legal")


class WrapperState(NamedTuple):
    """The State of a wrapper with arrays of its own. It has the inner State's attributes too."""

    inner: Any
    memory: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)


class GameWrapper(Game[S]):
    """Changes a part of `game`. Override `rewards`, `observation`, or any other member.

    Unless it has `allocate_memory`, its State is that of `self.game`. See docs/wrappers.md.
    """

    #: For covey's own wrappers, which are part of a game as built, and shape no reward.
    internal: ClassVar[bool] = False
    #: For one that changes observations: whether they still show all that the game's do.
    hides_nothing: bool = False

    def __init__(self, game: Game[Any]) -> None:
        if not isinstance(game, Game):
            raise ValueError(
                f"{type(self).__name__} wraps a Game, not {type(game).__name__}; pass the class "
                f"as wrappers=[{type(self).__name__}]"
            )
        shapes = not self.internal and self._overrides("rewards", "step", "_step")
        self.game: Any = _UnshapedScores(game) if shapes else game
        self._nested = self._overrides("allocate_memory", "inner")
        self._shapes = self._overrides("rewards")
        self._sees = self._overrides("observation", "observation_space")
        self._steps_unchecked = self.internal or not self._overrides("_step")
        self._masks = self._overrides("_legal")
        for name in _FACTS:
            if not self._overrides(name) and name not in vars(self):
                setattr(self, name, getattr(game, name))
        self.wrappers = game.wrappers if self.internal else (*game.wrappers, type(self))
        self.groups = tuple(map(self._regrouped, game.groups))

    def _overrides(self, *names: str) -> bool:
        below = [base for base in type(self).__mro__ if base not in GameWrapper.__mro__]
        return any(name in vars(base) for base in below for name in names)

    def _regrouped(self, group: Group) -> Group:
        if (space := self.observation_space(group)) is group.observation_space:
            changes = self._overrides("observation") and group.structure is not None
            return dataclasses.replace(group, structure=None) if changes else group
        if isinstance(space, spaces.Dict) and space.is_np_flattenable:
            flat = spaces.Box(-np.inf, np.inf, (width := spaces.flatdim(space),), np.float32)
            structure = Structure(space, width)
            return dataclasses.replace(
                group, observation_space=flat, network={}, structure=structure
            )
        if not isinstance(space, spaces.Box):
            name = type(self).__name__
            raise ValueError(
                f"{name}.observation_space returned {space!r}; return a Box or a Dict of such"
            )
        # The game's own network knows where each feature lies.
        network = group.network if space.shape == group.observation_space.shape else {}
        return dataclasses.replace(group, observation_space=space, network=network, structure=None)

    # What a subclass usually overrides

    def rewards(self, state: S, rewards: Array) -> Array:
        """What is paid (W, A) for the step that led to `state`, given the game's `rewards`."""
        return rewards

    def observation(self, state: S, worlds: Array, agents: Array, observations: Array) -> Any:
        """What `agents[i]` sees in `worlds[i]`, given the game's `observations[i]`.

        Under a Dict space it is a dict of such arrays.
        """
        return observations

    def observation_space(self, group: Group) -> spaces.Box | spaces.Dict:
        """The space of `observation` for the agents of `group`."""
        return group.observation_space

    def allocate_memory(self, worlds: int) -> Any:
        """An array, or a tuple of them, with a row for each world. It is `state.memory`."""

    def on_reset(self, state: S, rows: Array, seeds: Array) -> None:
        """Fill `state.memory` for the episodes that just began in `rows`, from `seeds`."""

    def get_state(self) -> dict[str, Any]:
        """What it holds outside the State, as plain data. Training checkpoints it."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Take up what `get_state` or `merge_states` gave."""

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """One state for all runners to go on from, given the `states` that they have reached."""
        return states[0]

    # Forwarding

    def inner(self, state: S) -> Any:
        """The part of `state` that is a State of `self.game`, not copied."""
        return state.inner if self._nested else state  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "game":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        found = getattr(self.game, name)
        if self._nested and callable(found) and _takes_state(found):
            return functools.update_wrapper(
                lambda state, *more, **named: found(self.inner(state), *more, **named), found
            )
        return found

    def allocate(self, worlds: int) -> Any:
        state = self.game.allocate(worlds)
        return WrapperState(state, self.allocate_memory(worlds)) if self._nested else state

    def _reset(self, state: S, rows: Array, seeds: Array) -> None:
        self.game._run_reset(self.inner(state), rows, seeds)
        self.on_reset(state, rows, seeds)

    def _step(self, state: S, actions: Array, rewards: Array) -> None:
        inner = self.inner(state) if self._nested else state
        live = is_live(self.game.status(inner)) if self._shapes else None
        if self._steps_unchecked:
            self.game._run_step(inner, actions, rewards)
        else:
            rewards[...] = self._step_changed_actions(inner, actions)
        if live is not None:
            shaped = checked_rewards(self, "rewards", self.rewards(state, rewards), rewards.shape)
            # An agent earns nothing before it enters, or after the step that ends it.
            rewards[...] = shaped * (live | is_live(self.game.status(inner)))

    def _step_changed_actions(self, inner: Any, actions: Array) -> Array:
        try:
            actions = self.game.checked_actions(inner, actions)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__}._step: {error}") from None
        return self.game.step(inner, actions)

    def _observe(self, state: S, worlds: Array, agents: Array, out: Array) -> None:
        inner = self.inner(state) if self._nested else state
        if not self._sees:
            self.game._run_observe(inner, worlds, agents, out)
            return
        given = self.game.observe(inner, worlds, agents)
        layout = (group := self.groups[self.group_of[agents[0]]]).network.get("choices")
        # The headers of a table of units hold indices and not features, so they stay as they are.
        headers = given[..., : ChoiceLayout(**layout).header].copy() if layout else None
        seen = self.observation(state, worlds, agents, given)
        if group.structure is not None:
            seen = flattened(self, "observation", seen, group.structure.space, len(agents))
        out[...] = checked_result(self, "observation", seen, out.shape)
        if headers is not None:
            out[..., : headers.shape[-1]] = headers

    def legal(self, state: S) -> Array:
        return super().legal(state) if self._masks else self.game.legal(self.inner(state))

    def _legal(self, state: S, out: Array) -> None:
        out[...] = self.game.legal(self.inner(state))

    def status(self, state: S) -> Array:
        return self.game.status(self.inner(state) if self._nested else state)

    @property
    def notes(self) -> list[str]:
        return self.game.notes

    def read_player(self, path: Path) -> Any:
        return self.game.read_player(path)

    def scores(self, state: S, returns: Array) -> Array:
        return self.game.scores(self.inner(state), returns)

    def metrics(self, state: S) -> dict[str, Array]:
        return self.game.metrics(self.inner(state))

    def infos(self, state: S) -> dict[str, Array]:
        return self.game.infos(self.inner(state) if self._nested else state)

    def unit_rewards(
        self, before: S, after: S, worlds: Array, agents: Array, actions: Array
    ) -> UnitRewards:
        return self.game.unit_rewards(
            self.inner(before), self.inner(after), worlds, agents, actions
        )

    def forfeit(self, state: S, world: int, player: int, reason: str) -> None:
        self.game.forfeit(self.inner(state), world, player, reason)

    @functools.cached_property
    def state_space(self) -> spaces.Box:
        return self.game.state_space

    def global_state(self, state: S) -> Array:
        return self.game.global_state(self.inner(state))

    def render(self, state: S, world: int) -> Array:
        return self.game.render(self.inner(state), world)

    def require_searchable(self) -> None:
        if self._overrides("perfect_information") and self.perfect_information:
            return
        sees = self._overrides("observation", "observe", "_observe")
        if sees and not (self.internal or self.hides_nothing or self._overrides("_redraw")):
            raise ValueError(
                f"a search would see past the wrapper {type(self).__name__}; set hides_nothing = "
                "True on it if its observations show all that the game's do, or implement _redraw"
            )
        self.game.require_searchable()

    def _redraw(self, state: S, team: str, seeds: Array) -> None:
        self.game._redraw(self.inner(state), team, seeds)

    def instructive(self, state: S) -> Array:
        return self.game.instructive(self.inner(state))

    @property
    def experience(self) -> Any:
        return self.game.experience

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        bot = self.game.make_bot(name, agents)
        if type(bot) is RandomBot:  # it must obey this wrapper's masks
            return RandomBot(self, agents)
        return _InnerBot(self, bot) if self._nested else bot

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        adopted = self.game.adopt(bots)
        if not self._nested:
            return adopted
        if _depth(bots[0].game) < _depth(self):
            return [_InnerBot(self, bot) for bot in adopted]
        if adopted != list(bots):
            raise ValueError(
                f"the player was trained under wrappers with another form of action; give "
                f"{self.id} the options that it was trained with"
            )
        return adopted

    def split_player_settings(self, settings: Mapping[str, Any]) -> Any:
        return self.game.split_player_settings(settings)

    @property
    def full(self) -> Game[Any]:
        return self if self.game.full is self.game else self.game.full

    @property
    def seats(self) -> Array:
        return self.game.seats

    def full_state(self, state: S) -> Any:
        return state if self.full is self else self.game.full_state(self.inner(state))

    def seated_moves(self, state: S) -> tuple[Array, Array] | None:
        return self.game.seated_moves(self.inner(state))

    def finish(self, state: S, rows: Array) -> None:
        self.game.finish(self.inner(state), rows)

    @property
    def unwrapped(self) -> Game[Any]:
        return self.game.unwrapped

    def unwrapped_state(self, state: S) -> Any:
        return self.game.unwrapped_state(self.inner(state))

    def for_evaluation(self) -> Game[Any]:
        if (game := self.game.for_evaluation()) is self.game:
            return self
        wrapper = copy.copy(self)
        wrapper.game, wrapper.options = game, game.options
        return wrapper

    @property
    def fingerprint(self) -> str:
        return self.game.fingerprint

    def shared_level_from(self, data: Any) -> Any:
        return self.game.shared_level_from(data)

    def _valid(self, state: S) -> bool:
        return self.game._valid(self.inner(state))


def layers(game: Game[Any]) -> Iterator[GameWrapper[Any]]:
    """The wrappers that `game` is made of, outermost first."""
    while isinstance(game, GameWrapper):
        yield game
        game = game.game


def _depth(game: Game[Any]) -> int:
    return sum(layer._nested for layer in layers(game))


def _takes_state(method: Callable[..., Any]) -> bool:
    named = inspect.isroutine(method) and not inspect.isbuiltin(method)
    return named and next(iter(inspect.signature(method).parameters), "") == "state"


class _UnshapedScores(GameWrapper[WrapperState]):
    """Lies under each wrapper that can change rewards, and scores the game's own."""

    internal = True

    def allocate_memory(self, worlds: int) -> Array:
        return np.zeros((worlds, len(self.agents)))

    def on_reset(self, state: WrapperState, rows: Array, seeds: Array) -> None:
        state.memory[rows] = 0

    def _step(self, state: WrapperState, actions: Array, rewards: Array) -> None:
        self.game._run_step(state.inner, actions, rewards)
        state.memory[...] += rewards

    def scores(self, state: WrapperState, returns: Array) -> Array:
        return self.game.scores(state.inner, state.memory)


class _InnerBot(Bot):
    """A bot of the wrapped game, which is shown its part of the wrapper's State."""

    def __init__(self, wrapper: GameWrapper[Any], bot: Bot) -> None:
        super().__init__(wrapper, bot.agents.tolist())
        self.bot, self.experience = bot, bot.experience

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "bot":
            raise AttributeError(name)
        return getattr(self.bot, name)

    def with_settings(self, settings: Mapping[str, Any]) -> Bot:
        return _InnerBot(self.game, self.bot.with_settings(settings))

    def allocate(self, worlds: int) -> Any:
        return self.bot.allocate(worlds)

    def reset(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        self.bot.reset(memory, self.game.inner(state), rows, seeds)

    def redraw(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        self.bot.redraw(memory, self.game.inner(state), rows, seeds)

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        self.bot.act(memory, self.game.inner(state), actions)

    def finish(self, memory: Any, state: Any, rows: Array) -> None:
        self.bot.finish(memory, self.game.inner(state), rows)

    def valid(self, memory: Any) -> bool:
        return self.bot.valid(memory)
