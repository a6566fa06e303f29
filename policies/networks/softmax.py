"""Softmax over a few choices, compiled. Over so short an axis torch's is several times slower."""

import numpy as np

from covey.core.jit import Array, helper, kernel

_NEGLIGIBLE = np.float32(-80)  # below this logarithm a float32 is nearly denormal, and slow


def softmax(logits: Array) -> tuple[Array, Array]:
    """The probabilities (n, K) in float32, and their logarithms."""
    logp = _below_most(np.ascontiguousarray(logits, np.float32))
    chances = np.exp(np.maximum(logp, _NEGLIGIBLE))  # numpy takes many at a time, and numba one
    _normalise(logp, chances)
    return chances, logp


def log_softmax(logits: Array) -> Array:
    return softmax(logits)[1]


def draw_categorical(logits: Array, uniform: Array) -> tuple[Array, Array]:
    """A choice for each row, by its `uniform` number, and the logarithm of its probability."""
    return _draw(*softmax(logits), uniform)


@kernel
def _below_most(logits: Array) -> Array:
    gaps = np.empty_like(logits)
    for row in range(len(logits)):
        most = _largest(logits[row])
        for choice in range(logits.shape[1]):
            gaps[row, choice] = logits[row, choice] - most
    return gaps


@helper
def _largest(values: Array) -> np.float32:
    most = values[0]
    for value in values:
        most = value if value > most else most
    return most


@kernel
def _normalise(logp: Array, chances: Array) -> None:
    for row in range(len(logp)):
        total = np.float32(0)
        for choice in range(logp.shape[1]):
            total += chances[row, choice]
        shift, scale = np.log(total), np.float32(1) / total
        for choice in range(logp.shape[1]):
            negligible = logp[row, choice] <= _NEGLIGIBLE
            chances[row, choice] = np.float32(0) if negligible else chances[row, choice] * scale
            logp[row, choice] -= shift


@kernel
def _draw(chances: Array, logp: Array, uniform: Array) -> tuple[Array, Array]:
    chosen, taken = np.zeros(len(chances), np.int64), np.empty(len(chances), np.float32)
    for row in range(len(chances)):
        below, last = np.float32(0), 0
        for choice in range(chances.shape[1]):
            # The last possible choice that the number reaches, however the sum is rounded.
            last = choice if (below <= uniform[row]) & (chances[row, choice] > 0) else last
            below += chances[row, choice]
        chosen[row], taken[row] = last, logp[row, last]
    return chosen, taken
