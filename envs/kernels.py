"""The one way that covey compiles a function, and random numbers that live in a State."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from covey.envs.compile_cache import cached

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    Kernels are serial: numba's thread pool changes torch's thread count, and runners already
    use the other cores.
    """
    settings: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
    return cached(numba.njit(**settings)(function))


def helper(function: F) -> F:
    """A part of a kernel that neither makes nor returns an array.

    It counts no references and has no entry from Python, so it compiles and runs much faster when
    it takes many arrays.
    """
    return register_jitable(error_model="numpy", _nrt=False)(function)


def inline(function: F) -> F:
    """A small helper for inner loops, where a call would pay to count references to arrays."""
    return cached(numba.njit(error_model="numpy", inline="always")(function))


@kernel
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def stream(seed: np.uint64, purpose: int) -> np.uint64:
    """A generator state for one purpose, unrelated to those of other seeds and purposes."""
    return _scramble(_scramble(np.uint64(seed) + _STRIDE) + np.uint64(purpose) * _STRIDE)


@kernel
def streams(seeds: Array, purpose: int) -> Array:
    """`stream` for each of `seeds`."""
    states = np.empty(len(seeds), np.uint64)
    for i in range(len(seeds)):
        states[i] = stream(seeds[i], purpose)
    return states


@inline
def random_bits(rng: Array, row: int) -> np.uint64:
    """Advance `rng[row]`, a SplitMix64 state, and return 64 random bits."""
    rng[row] += _STRIDE
    return _scramble(rng[row])


@inline
def uniform(rng: Array, row: int) -> float:
    """A number in [0, 1)."""
    return float(random_bits(rng, row) >> np.uint64(11)) * 2.0**-53


@inline
def below(rng: Array, row: int, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(rng, row) * limit)


@inline
def weighted(rng: Array, row: int, weights: Array) -> int:
    """An index drawn in proportion to `weights`, of which one at least is positive."""
    left = uniform(rng, row) * weights.sum()
    chosen = 0
    for index in range(len(weights)):
        if weights[index] > 0:
            chosen = index
            left -= weights[index]
            if left < 0:
                break
    return chosen


@kernel
def next_seeds(rng: Array, rows: Array) -> Array:
    """One fresh seed from the generator of each of `rows`."""
    seeds = np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        seeds[i] = random_bits(rng, rows[i])
    return seeds
