"""95% intervals for a mean score."""

import numpy as np
from scipy import stats

from covey.core.jit import Array


def interval(scores: Array, binary: bool = True) -> tuple[float, float] | None:
    """Wilson's for wins and losses, which holds near 0 and 1, and Student's otherwise."""
    if binary and np.isin(scores, (0, 1)).all():
        low, high = stats.binomtest(int(scores.sum()), len(scores)).proportion_ci(method="wilson")
        return float(low), float(high)
    if len(scores) < 2:
        return None
    half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)
    return float(scores.mean() - half), float(scores.mean() + half)
