"""A flatland-rl ObservationBuilder as an entry of `wrappers`."""

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.flatland import obs_builder_game
from covey.envs.flatland.formats.official_reader import require_known_release
from covey.envs.flatland.observations.arrays import as_array


class ObsBuilder:
    """Trains observe through a flatland-rl builder: `wrappers=[ObsBuilder(builder)]`.

    Args:
        builder: an `ObservationBuilder`, of which each episode gets a copy, or a function that
            makes one.
        to_array: makes an array of what the builder returns for one train. By default trees,
            tuples and dicts are flattened.
    """

    def __init__(self, builder: Any, to_array: Callable[[Any], Any] | None = None) -> None:
        if to_array is not None and not callable(to_array):
            raise ValueError(
                f"to_array is {short_repr(to_array)}; give a function of one observation"
            )
        self._builder = _detached(builder) if _is_builder(builder) else builder
        self._to_array = to_array
        first, second = self.make(), self.make()
        require_known_release()
        self._name = type(first).__name__
        theirs = {id(part) for part in _parts(second)}
        for shared in (part for part in _parts(first) if id(part) in theirs):
            raise ValueError(
                f"all episodes would share one {type(shared).__name__}; give ObsBuilder a function "
                "that makes the builder and all its parts anew in each call"
            )
        trees = (own for own in _parts(first) if hasattr(own, "tree_explored_actions_char"))
        depths = {own.max_depth for own in trees}
        self._depth = depths.pop() if len(depths) == 1 else None
        #: What results and exports say of it. It is the same in every process.
        self.text = _as_call(first)
        if to_array is not None:
            self.text += f", to_array={getattr(to_array, '__name__', type(to_array).__name__)}"
        self.__name__ = f"ObsBuilder({self.text})"

    def __call__(self, game: Game[Any]) -> Game[Any]:
        return obs_builder_game.ObsBuilder(game, self)

    def __repr__(self) -> str:
        return self.__name__

    def make(self) -> Any:
        """A builder that has seen no episode."""
        if _is_builder(self._builder):
            return copy.deepcopy(self._builder)
        if not _takes_nothing(self._builder) or not _is_builder(made := self._builder()):
            raise ValueError(
                f"ObsBuilder was given {short_repr(self._builder)}; give a flatland-rl "
                "ObservationBuilder, or a function of no arguments that makes one"
            )
        return made

    def as_array(self, observation: Any) -> Array:
        given = observation if self._to_array is None else self._to_array(observation)
        try:
            return np.atleast_1d(as_array(given, self._depth))
        except TypeError as error:
            who = self._name if self._to_array is None else "to_array"
            raise ValueError(
                f"{who} returned {error}; give ObsBuilder a to_array function that makes an array "
                "of numbers of each observation"
            ) from None


def _is_a(value: Any, *names: str) -> bool:
    """By name, which needs no import of flatland-rl."""
    return any(kind.__name__ in names for kind in type(value).__mro__)


def _is_builder(value: Any) -> bool:
    return _is_a(value, "ObservationBuilder")


def _is_part(value: Any) -> bool:
    return _is_a(value, "ObservationBuilder", "PredictionBuilder")


def _takes_nothing(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def _parts(builder: Any) -> Iterator[Any]:
    """`builder`, and the builders and predictors that it holds or that its methods close over."""
    found = [builder]
    for part in found:
        yield part
        methods = filter(inspect.isfunction, vars(type(part)).values())
        held = [*vars(part).values()]
        held += [own for f in methods for own in inspect.getclosurevars(f).nonlocals.values()]
        held += [own for many in held if isinstance(many, list | tuple) for own in many]
        found += [own for own in held if _is_part(own) and not any(own is seen for seen in found)]


def _detached(builder: Any) -> Any:
    """A copy without the RailEnv that it may have served, which knows its malfunctions to come."""
    served = {id(env): None for part in _parts(builder) if (env := getattr(part, "env", None))}
    try:
        return copy.deepcopy(builder, served)
    except TypeError as error:
        raise ValueError(
            f"{type(builder).__name__} cannot be copied ({error}); give ObsBuilder a function that "
            "makes one"
        ) from None


def _described(value: Any) -> str | None:
    """None for what is neither plain data nor a builder's part, whose text might be an address."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_described(own) or '...' for own in value)}]"
    if value is None or isinstance(value, str | int | float):
        return repr(value).removesuffix(".0")
    return _as_call(value) if _is_part(value) else None


def _as_call(value: Any) -> str:
    """A builder or a predictor, with the arguments that it keeps under their names."""
    makers = (vars(kind).get("__init__") for kind in type(value).__mro__[:-1])
    names = {name for own in filter(None, makers) for name in inspect.signature(own).parameters}
    kept = {name.lstrip("_"): own for name, own in vars(value).items()}
    texts = {name: _described(kept[name]) for name in sorted(names & kept.keys() - {"env"})}
    shown = ", ".join(f"{name}={text}" for name, text in texts.items() if text)
    return f"{type(value).__name__}({shown})"
