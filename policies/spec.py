"""`PlayerSpec`: the one way to say who plays."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from covey.core.bots import Bot, RandomBot, built_in_bots
from covey.core.game import Game
from covey.core.options import short_repr, unknown
from covey.envs.wrappers.fixed_opponents import FixedOpponents
from covey.policies.compatibility import is_ordinary, require_same_game
from covey.policies.function_bot import FunctionBot
from covey.policies.search.settings import MODEL_SETTINGS, SearchSettings
from covey.policies.shipped import TRAINED, player_names, shipped_export


@runtime_checkable
class PlayerSource(Protocol):
    """A player that has been read into memory, such as trained networks or a submission."""

    @property
    def kind(self) -> str:
        """What results call this sort of player."""

    def identity(self) -> Any:
        """Plain data that changes when the player does."""

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        """Bots of `game.full`, for every open seat of `game` that it can take."""

    def searches(self, settings: Mapping[str, Any]) -> bool:
        """Whether the setting `search=False` would change how it plays."""


@runtime_checkable
class Learned(PlayerSource, Protocol):
    """A PlayerSource that was trained on a game."""

    game: Game[Any]


@dataclass(frozen=True)
class PlayerSpec:
    """Who plays.

    Args:
        source: a built-in player's name, the path of an export or a checkpoint, a function
            `act(observations, infos)`, a subclass of `Bot`, or a `PlayerSource`. A folder with a
            built-in player's name is `"./name"`.
        settings: how it plays, such as `{"temperature": 0}`.
        name: what results call it. By default it is taken from `source`.
    """

    source: Any
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""

    def __post_init__(self) -> None:
        source = self.source
        if isinstance(source, Bot):
            raise ValueError(f"this {type(source).__name__} is made already; give its class")
        if not (isinstance(source, str | os.PathLike | PlayerSource) or callable(source)):
            raise ValueError(
                f"{short_repr(source)} is not a player; give a built-in name, the path of an "
                "export, a function act(observations, infos) or a subclass of Bot"
            )
        if not isinstance(self.settings, Mapping):
            raise ValueError(f"a player's settings are {short_repr(self.settings)}; give a dict")
        object.__setattr__(self, "settings", dict(self.settings))
        object.__setattr__(self, "name", self.name or _name_of(source))

    @classmethod
    def of(cls, player: Any, /, **settings: Any) -> "PlayerSpec":
        """`player` is a spec, a source, or a pair of a source and its settings."""
        if not isinstance(player, cls):
            player = cls(*player) if isinstance(player, tuple) and len(player) == 2 else cls(player)
        return replace(player, settings={**player.settings, **settings})

    def loaded(self, game: Game[Any], *, checkpoints: bool = True) -> "PlayerSpec":
        """The same player with its files read, so that it can be sent to any machine.

        Whatever can be refused before a game of `game` is refused here. Opening a checkpoint runs
        code from it, so pass `checkpoints=False` unless the user named it as their own.
        """
        spec = self.read(game, checkpoints=checkpoints).checked(game)
        spec.bots(game)
        return spec

    def bots(self, game: Game[Any], team: int | None = None) -> list[Bot]:
        """Bots of `game.full` for every open seat of `game` that it can take, or only `team`'s."""
        spec = self.read(game)
        source = (spec if spec is self else spec.checked(game))._source()
        own, finish = game.full.split_player_settings(self.settings)
        if not (bots := source.bots(game if team is None else _only(game, team), own)):
            raise ValueError(
                f"{self.name}: plays none of these agents; choose options that open its seats"
            )
        return finish(bots)

    @property
    def kind(self) -> str:
        """Once `loaded`: "built-in", "trained", "function", "bot", or a PlayerSource's own."""
        return self._source().kind

    def identity(self) -> list[Any]:
        """Once `loaded`: changes when the player does, so a resumed run cannot mix two of them."""
        return [self.name, self._source().identity(), dict(self.settings)]

    def without_search(self) -> "PlayerSpec | None":
        """Once `loaded`: its network alone, if it searches."""
        if not self._source().searches(self.settings):
            return None
        dropped = {*SearchSettings.model_fields, *MODEL_SETTINGS}
        kept = {name: value for name, value in self.settings.items() if name not in dropped}
        name = f"{self.name.partition('@')[0]}@search=false"
        return replace(self, name=name, settings=kept | {"search": False})

    def _source(self) -> PlayerSource:
        if isinstance(self.source, str):
            return _BuiltIn(self.source)
        return self.source if isinstance(self.source, PlayerSource) else _Code(self.source)

    def read(self, game: Game[Any], *, checkpoints: bool = True) -> "PlayerSpec":
        """With a path replaced by what is there."""
        source = self.source
        if not isinstance(source, str | os.PathLike) or source in game.full.players:
            return self
        path = (source == TRAINED and shipped_export(game)) or Path(source).expanduser()
        if not path.exists():
            if isinstance(source, str) and source.isidentifier():
                raise unknown(f"{game.id} player", source, player_names(game))
            raise FileNotFoundError(f"{source}: no such export or checkpoint; check the path")
        if own := game.read_player(path):
            return replace(self, source=own)
        from covey.policies.export import read_trained  # loads torch and Ray

        return replace(self, source=read_trained(path, checkpoints=checkpoints))

    def checked(self, game: Game[Any]) -> "PlayerSpec":
        """Itself, unless it learned another game than `game` and was not asked to play any."""
        if isinstance(self.source, Learned) and not _flag(self.settings, "any_game"):
            try:
                require_same_game(self.source.game, game)
            except ValueError as error:
                raise ValueError(f"{self.name}: {error}") from None
        return self

    @property
    def learned_ordinary_env(self) -> bool:
        """Once read: whether it was trained on a Gymnasium or PettingZoo environment."""
        return isinstance(self.source, Learned) and is_ordinary(self.source.game)


def _flag(settings: Mapping[str, Any], name: str) -> bool:
    if not isinstance(value := settings.get(name, False), bool):
        raise ValueError(f"player setting {name!r}: give true or false (got {short_repr(value)})")
    return value


def _name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, PlayerSource):
        return source.kind
    return getattr(_bare(source), "__name__", type(source).__name__)


def _bare(code: Any) -> Any:
    return code.func if isinstance(code, functools.partial) else code


def _only(game: Game[Any], team: int) -> Game[Any]:
    """`game` with no seat open but those of `team`."""
    others = np.setdiff1d(np.arange(len(game.full.agents)), game.seats[game.team_of == team])
    if not len(others):
        return game
    return FixedOpponents(game.full, [RandomBot(game.full, others.tolist())], game.options)


def _with_settings(bots: list[Bot], settings: Mapping[str, Any], name: str) -> list[Bot]:
    try:
        return [bot.with_settings(settings) for bot in bots] if settings else bots
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@dataclass(frozen=True)
class _BuiltIn:
    name: str
    kind = "built-in"

    def identity(self) -> str:
        return self.name

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        return _with_settings(built_in_bots(game, self.name), settings, self.name)

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False


@dataclass(frozen=True)
class _Code:
    """A function, or a subclass of Bot."""

    code: Callable[..., Any]

    @property
    def kind(self) -> str:
        bare = _bare(self.code)
        return "bot" if isinstance(bare, type) and issubclass(bare, Bot) else "function"

    def identity(self) -> str:
        import ray.cloudpickle

        bare = _bare(self.code)
        try:
            text = inspect.getsource(bare if hasattr(bare, "__name__") else type(bare)).encode()
        except (OSError, TypeError):  # typed at a prompt
            text = ray.cloudpickle.dumps(bare)
        bound = getattr(self.code, "args", ()), getattr(self.code, "keywords", {})
        return hashlib.sha256(text + ray.cloudpickle.dumps(bound)).hexdigest()

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        name, full = _name_of(self.code), game.full
        # No bot gets the seats of two teams, or it would know what both know.
        parts = game.team_of
        if self.kind == "function":
            make = functools.partial(FunctionBot, function=self.code, name=name)
        elif inspect.isabstract(_bare(self.code)):
            raise ValueError(f"{name} is abstract; define act(self, memory, state, actions)")
        else:
            make, parts = self.code, parts * len(game.groups) + game.group_of  # type: ignore[assignment]
        bots: list[Bot] = [make(full, game.seats[parts == p].tolist()) for p in np.unique(parts)]
        return _with_settings(bots, settings, name)

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False
