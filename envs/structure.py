"""The checks that a user's game or wrapper passes each time it is made, before any kernel sees it.

`check_game` adds those that need episodes to be played.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.choices import ChoiceLayout
from covey.core.game import Game, Group
from covey.core.options import Options, short_repr
from covey.core.wrapper import GameWrapper

_MOST_DEPTH = 200  # of tuples in a State


def build_checked(kind: type[Game[Any]], options: Options) -> Game[Any]:
    name = kind.__name__
    if issubclass(kind, GameWrapper) and not kind.internal:
        raise ValueError(f"{name} is a wrapper, not a game; pass it as wrappers=[{name}]")
    if missing := sorted(kind.__abstractmethods__):
        raise ValueError(f"{name} lacks {', '.join(missing)}; a game needs each of them")
    _require_call(kind, options, f"{name}.__init__ must take its options alone")
    game = kind(options)  # type: ignore[call-arg, arg-type]
    if "agents" not in vars(game):
        raise ValueError(
            f"{name}.__init__ does not call super().__init__(id, options, agents, groups); add that"
        )
    _require_structure(game, name)
    return game


def wrap_checked(game: Game[Any], wrapper: Any) -> Game[Any]:
    name = getattr(getattr(wrapper, "func", wrapper), "__name__", type(wrapper).__name__)
    if not callable(wrapper) or (isinstance(wrapper, type) and not issubclass(wrapper, Game)):
        raise ValueError(
            f"wrappers has {short_repr(wrapper)}; give subclasses of GameWrapper, not yet made"
        )
    _require_call(wrapper, game, f"give its other arguments as functools.partial({name}, ...)")
    if not isinstance(wrapped := wrapper(game), Game):
        raise ValueError(f"the wrapper {name} returned {short_repr(wrapped)}; return a GameWrapper")
    if isinstance(wrapped, GameWrapper) and "_nested" not in vars(wrapped):
        raise ValueError(f"{name}.__init__ does not call super().__init__(game); add that")
    if wrapped.agents != game.agents:
        raise ValueError(f"the wrapper {name} changes the agents; keep them, and make some ABSENT")
    _require_structure(wrapped, name)
    return wrapped


def _require_call(maker: Callable[..., Any], argument: Any, remedy: str) -> None:
    try:
        inspect.signature(maker).bind(argument)
    except TypeError as error:
        name = getattr(maker, "__name__", short_repr(maker))
        raise ValueError(f"{name} cannot be made ({error}); {remedy}") from None


def _require_structure(game: Game[Any], name: str) -> None:
    for fault in _faults(game):
        raise ValueError(f"{name}: {fault}")


def _faults(game: Game[Any]) -> Iterator[str]:
    if len({*game.agents}) < len(game.agents) or not all(isinstance(a, str) for a in game.agents):
        yield f"the agents are {short_repr(game.agents)}; give each a name of its own, as text"
    if len({group.name for group in game.groups}) < len(game.groups):
        yield "two groups have one name; give each its own"
    for group in game.groups:
        if not isinstance(group.observation_space, spaces.Box):
            yield f"the group {group.name!r} observes {group.observation_space!r}; give a Box"
        if not all(isinstance(n, int | np.integer) and n > 0 for n in (group.choices, group.units)):
            yield f"the group {group.name!r} needs whole numbers above 0 as choices and units"
        if "choices" in group.network and not _layout_fits(group):
            yield (
                f"the layout of {group.name!r} does not fit its choices and observations; give "
                "'context', 'choices' and 'features', and observe context + choices * features "
                "numbers"
            )
    for worlds in (2, 3):  # one size might be right by chance
        state = game.allocate(worlds)
        yield from _state_faults(state, worlds, "the State", 0)
        if type(game).status is Game.status and not hasattr(state, "status"):
            yield "the State has no field 'status'; add one of shape (worlds, agents)"
        status, shape = game.status(state), (worlds, len(game.agents))
        if status.shape != shape or status.dtype.kind not in "iu":
            yield f"status is {status.dtype} of shape {status.shape}; give int8 of shape {shape}"


def _layout_fits(group: Group) -> bool:
    try:
        layout = ChoiceLayout(**group.network["choices"])
    except TypeError:
        return False
    if not all(isinstance(n, int | np.integer) for n in layout) or min(layout[:3]) < 1:
        return False
    alone = group.units == 1 and layout.choices == group.choices
    return layout.shape == group.observation_space.shape and (alone or layout.units > 0)


def _state_faults(part: Any, worlds: int, path: str, depth: int) -> Iterator[str]:
    if isinstance(part, np.ndarray):
        if part.shape[:1] != (worlds,):
            yield (
                f"{path} has shape {part.shape} for {worlds} worlds; make the world the first "
                "axis of every array"
            )
    elif isinstance(part, tuple) and depth < _MOST_DEPTH:
        for field, own in zip(getattr(part, "_fields", range(len(part))), part, strict=True):
            yield from _state_faults(own, worlds, f"state.{field}", depth + 1)
    else:
        yield f"{path} is {type(part).__name__}; allocate only NamedTuples of numpy arrays"
