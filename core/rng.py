"""Random numbers whose generators live in a State, one for each world."""

import numpy as np

from covey.core.jit import Array, inline, kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def stream(seed: np.uint64, purpose: int | np.int64) -> np.uint64:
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
