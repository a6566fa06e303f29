"""The global generators of `random` and `numpy.random`, from which an environment may draw."""

import contextlib
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]
_NUMPY: Any = np.random  # whose annotations leave out its bit generator


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """The user's generators are as they were after it. Episodes may use their own within it."""
    python, numpy = random.getstate(), _NUMPY.get_bit_generator()
    try:
        yield
    finally:
        random.setstate(python)
        _NUMPY.set_bit_generator(numpy)


class OwnGenerators:
    """While it is entered, the global generators are an episode's own, which its seed started.

    So an episode is the same whatever is played beside it. Enter it only within `set_aside`.
    """

    def __init__(self) -> None:
        self._numpy = np.random.MT19937(0)
        self._python: Any = None
        self._next_word = -1

    def seed(self, seed: int) -> None:
        random.seed(seed)
        self._python, self._next_word = random.getstate(), random.getrandbits(32)
        with self:
            np.random.seed(seed)

    def __enter__(self) -> None:
        random.setstate(self._python)
        self._outer = _NUMPY.get_bit_generator()
        _NUMPY.set_bit_generator(self._numpy)

    def __exit__(self, *error: Any) -> None:
        _NUMPY.set_bit_generator(self._outer)
        # One word tells whether anything was drawn. Reading the state takes longer than many steps.
        word = random.getrandbits(32)
        if word != self._next_word or _PYTHON.gauss_next != self._python[2]:
            version, (*words, position), gauss = random.getstate()
            self._python, self._next_word = (version, (*words, position - 1), gauss), word

    def mark(self) -> bytes:
        """It changes with each draw."""
        return pickle.dumps((self._python, self._numpy.state))
