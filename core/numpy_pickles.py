"""Lets numpy 1, which flatland-rl needs, open the checkpoints that were written under numpy 2.

RLlib unpickles them itself, so the names that they use have to be mended in numpy.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def install() -> None:
    if not np.__version__.startswith("1."):
        return
    sys.modules["numpy._core.numeric"] = importlib.import_module("numpy.core.numeric")
    makers = importlib.import_module("numpy.random._pickle")
    for name, make in (
        ("__bit_generator_ctor", _bit_generator),
        ("__generator_ctor", np.random.Generator),
        ("__randomstate_ctor", np.random.RandomState),
    ):
        setattr(makers, name, _either(getattr(makers, name), make))


def _either(by_name: Callable[..., Any], by_object: Callable[[Any], Any]) -> Callable[..., Any]:
    """numpy 1 pickles a bit generator's name, where numpy 2 pickles its class or itself."""

    @functools.wraps(by_name)
    def make(source: Any, *more: Any) -> Any:
        return by_name(source, *more) if isinstance(source, str) else by_object(source)

    return make


def _bit_generator(kind: type) -> Any:
    def without_seed_sequence(self: Any, stored: tuple[Any, Any]) -> None:
        self.state = stored[0]

    return type(kind.__name__, (kind,), {"__setstate__": without_seed_sequence})()
