"""Saving the state of an environment and its wrappers, and loading it into another."""

import io
import itertools
import pickle
import random
from collections import defaultdict, deque
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import wrappers

_ENVS = (gymnasium.Env, AECEnv, ParallelEnv)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CODE = (type, FunctionType, ModuleType)
_BARREN = (int, float, str, type(None), np.ndarray, gymnasium.Space, EnvSpec, *_ENVS, *_CODE)
_DEPTH = 3
_CHECKS = (
    wrappers.OrderEnforcingWrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.TerminateIllegalWrapper,
)
_LINKS = ("env", "aec_env")
#: They do not change in an episode, or they are for drawing, which a copy must not do.
_FIXED = frozenset(
    (
        *("metadata", "possible_agents", "render_mode", "screen", "clock"),
        *("_ezpickle_args", "_ezpickle_kwargs", "_saved_kwargs", "_cached_spec"),
    )
)


def unchecked(env: Any) -> Any:
    """Without PettingZoo's outer checks, which double a step's time and ignore legal moves."""
    while type(env) in _CHECKS:
        env = env.env
    return env


def layers(env: Any) -> list[Any]:
    """`unchecked(env)`, and each environment that it wraps."""
    found = [unchecked(env)]
    for layer in found:
        own = vars(layer)
        found += [own[name] for name in _LINKS if name in own and isinstance(own[name], _ENVS)][:1]
    return found


def keeps_own_state(layer: Any) -> bool:
    return hasattr(type(layer), "get_state") and hasattr(type(layer), "set_state")


def generators_of(env: Any) -> list[Any]:
    """Those among its attributes, and those of the objects that it holds, such as a deck."""
    found: dict[int, Any] = {}
    met: set[int] = set()
    holders = deque((vars(layer), 0) for layer in layers(env))
    while holders:
        holder, depth = holders.popleft()
        for value in holder.values() if isinstance(holder, dict) else holder:
            if isinstance(value, _GENERATORS):
                found[id(value)] = value
            elif depth < _DEPTH and not isinstance(value, _BARREN) and id(value) not in met:
                met.add(id(value))
                inner = value if isinstance(value, dict | list | tuple) else None
                if inner := inner or getattr(value, "__dict__", None):
                    holders.append((inner, depth + 1))
    return list(found.values())


def _is_usual(value: Any) -> bool:
    return type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64


def reseed(env: Any, seed: int) -> None:
    """Give each of the environment's random generators a future that no player could know."""
    for number, generator in enumerate(generators_of(env)):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)([seed, number]).state
        else:
            generator.seed((seed + number) % 2**32)


def _shared(number: int) -> Any:
    """Stands, in a pickle, for an object that is kept by reference."""


def _generator(number: int, state: dict[str, Any]) -> Any:
    """Stands for numpy's usual generator, which costs more to make than most games to step."""


class _Pickler(pickle.Pickler):
    """Several times faster than `deepcopy`. Its bytes never leave the process."""

    def __init__(self, file: io.BytesIO, source: list[Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._layers = {id(layer): number for number, layer in enumerate(source)}
        self.code: list[Any] = []
        self._generators = itertools.count()

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._layers:
            return _shared, (self._layers[id(value)],)
        if _is_usual(value):
            return _generator, (next(self._generators), value.bit_generator.state)
        if isinstance(value, _CODE) and value not in (_shared, _generator):
            self.code.append(value)
            return _shared, (len(self._layers) + len(self.code) - 1,)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    shared: list[Any]
    generators: dict[int, np.random.Generator]

    def find_class(self, module: str, name: str) -> Any:
        if module != __name__:
            return super().find_class(module, name)
        return self.shared.__getitem__ if name == "_shared" else self._refill

    def _refill(self, number: int, state: dict[str, Any]) -> np.random.Generator:
        self.generators[number].bit_generator.state = state
        return self.generators[number]


class Saved(NamedTuple):
    data: bytes
    code: list[Any]


def _freeze(value: Any, source: list[Any]) -> Saved:
    pickler = _Pickler(file := io.BytesIO(), source)
    pickler.dump(value)
    return Saved(file.getvalue(), pickler.code)


def _is_fixed(name: str, value: Any, source: list[Any]) -> bool:
    if name in _FIXED or (name in _LINKS and isinstance(value, _ENVS)):
        return True
    first = next(iter(value.values()), None) if isinstance(value, dict) else value
    if isinstance(first, gymnasium.Space | EnvSpec):
        return True
    try:
        _freeze(value, source)
    except Exception:  # such as a window or a file; if it holds state, the check of copies says so
        return True
    return False


class Copier:
    """Uses `get_state` and `set_state` where there are such, and attributes otherwise.

    It never copies an environment as a whole: with `EzPickle` that gives a new game. All
    that it loads must go into one environment.
    """

    def __init__(self) -> None:
        self._fixed: dict[type, dict[str, bool]] = defaultdict(dict)
        self._generators: dict[int, np.random.Generator] = defaultdict(np.random.default_rng)

    def _changing(self, layer: Any, source: list[Any]) -> dict[str, Any]:
        own, fixed = vars(layer), self._fixed[type(layer)]
        for name in own.keys() - fixed.keys():
            fixed[name] = _is_fixed(name, own[name], source)
        return {name: value for name, value in own.items() if not fixed[name]}

    def save(self, env: Any) -> Saved:
        source, attributes = layers(env), list[dict[str, Any]]()
        for layer in source:
            if keeps_own_state(layer):
                # `get_state` often leaves these out.
                generators = {k: v for k, v in vars(layer).items() if isinstance(v, _GENERATORS)}
                return _freeze(([*attributes, generators], layer.get_state()), source)
            attributes.append(self._changing(layer, source))
        return _freeze((attributes, None), source)

    def load(self, env: Any, saved: Saved) -> None:
        targets, unpickler = layers(env), _Unpickler(io.BytesIO(saved.data))
        unpickler.shared, unpickler.generators = targets + saved.code, self._generators
        attributes, state = unpickler.load()
        for layer, own in zip(targets, attributes, strict=False):
            vars(layer).update(own)
        if keeps_own_state(innermost := targets[len(attributes) - 1]):
            innermost.set_state(state)
