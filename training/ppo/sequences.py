"""Each agent's chain of decisions in a rollout, cut into sequences for a network with memory."""

import numpy as np

from covey.core.jit import Array, kernel
from covey.training.rollouts.buffer import OPEN


@kernel
def place_in_sequences(successors: Array, longest: int) -> tuple[Array, Array]:
    """For each row its sequence, or -1 if it is no step to learn from, and its time in that."""
    sequences, times = np.full(len(successors), -1), np.zeros(len(successors), np.int64)
    count = 0
    for row, following in enumerate(successors):  # a row's successor comes after it
        if following == OPEN:
            sequences[row], times[row] = -1, 0
            continue
        if sequences[row] < 0:
            sequences[row], count = count, count + 1
        if following >= 0 and times[row] + 1 < longest:
            sequences[following], times[following] = sequences[row], times[row] + 1
    return sequences, times


def padded_rows(sequences: Array, times: Array, length: int) -> tuple[Array, Array]:
    """The rows (B, `length`) of each sequence, and its length. Its first row is its padding."""
    steps = np.flatnonzero(sequences >= 0)
    rows = np.repeat(steps[times[steps] == 0, None], length, axis=1)
    rows[sequences[steps], times[steps]] = steps
    return rows, np.bincount(sequences[steps])
