"""The global generators of `random` and `numpy.random`, from which an environment may draw."""

import pickle
import random
from typing import Any

import numpy as np


class OwnGenerators:
    """While it is entered, the global generators are an episode's own, which its seed started.

    So an episode is the same whatever is played beside it, and leaves the user's draws alone.
    """

    def __init__(self, seed: int) -> None:
        self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(0)
        with self:
            np.random.seed(seed)

    def __enter__(self) -> None:
        # Swapping numpy's generator takes a hundredth of the time that copying its state does.
        outer = random.getstate(), np.random.get_bit_generator()
        random.setstate(self._python)
        np.random.set_bit_generator(self._numpy)
        self._python, self._numpy = outer  # type: ignore[assignment]

    def __exit__(self, *error: Any) -> None:
        self.__enter__()

    def mark(self) -> bytes:
        """It changes with each draw."""
        return pickle.dumps((self._python, self._numpy.state))
