"""95% intervals for a mean score, and for one player's mean lead over another.

Where a score's range is known, each end of its interval is Gaffke's bound as published: add that
end of the range to the sample, weight all values at random, and take a quantile of their mean. For
wins and losses that is Clopper and Pearson's interval.

The rest is covey's own, with constants that were chosen by simulation and prove nothing: the value
that stands in for an unknown end (`_extremes`), and what makes a lead sure (`_sure_lead`).
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy import optimize, special

from covey.core.jit import Array

#: Low and high. None in its place means that the games do not bound the figure.
Interval = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

GAFFKE, EXTRAPOLATED = "Gaffke", "extrapolated"

#: The chance that each end may be wrong.
TAIL = 0.025
#: With fewer, even a clean sweep could be chance.
FEWEST_DECISIVE = math.ceil(-math.log2(TAIL))

_SIGN_PATTERNS = 2**13
_ROWS_AT_ONCE = 256


def score_limits(scores: Iterable[float], declared: Interval = UNBOUNDED) -> Interval:
    """Without a `declared` range, scores of 1, 0 and -1 alone are wins, draws and losses."""
    seen = set(scores)
    if tuple(declared) == UNBOUNDED and len(seen) > 1 and seen <= {-1, 0, 1}:
        return float(min(seen)), float(max(seen))
    return declared


def method(within: Interval) -> str:
    """The name of what `interval` gives for scores `within` that range."""
    return GAFFKE if math.isfinite(within[1] - within[0]) else EXTRAPOLATED


def interval(scores: Array, within: Interval = UNBOUNDED) -> Interval | None:
    """For the mean of independent `scores`, which cannot leave the range `within`."""
    scores = np.asarray(scores, float)
    if extremes := _extremes(scores, within, np.ptp(scores)):
        return _lower_bound(scores, extremes[0]), 0.0 - _lower_bound(-scores, -extremes[1])
    return None


def lead_interval(leads: Array, widest: float = math.inf) -> Interval | None:
    """For the mean of independent `leads`, each one player's score less another's on one seed.

    `widest` is the largest lead that there can be. The interval is the test: the players are told
    apart when it excludes 0, and neither a new win nor a larger one can undo that.
    """
    leads = np.asarray(leads, float)
    sure = [_sure_lead(side * leads, widest) for side in (1, -1)]
    spread = np.ptp(leads) or abs(leads[0]) * any(sure)
    if not (extremes := _extremes(leads, (-widest, widest), spread)):
        return None
    ends = _lower_bound(leads, extremes[0]), _lower_bound(-leads, -extremes[1])
    low, high = (max(end, own) if own else min(end, 0) for end, own in zip(ends, sure, strict=True))
    return float(low), 0.0 - high


def excludes_zero(bounds: Interval | None) -> bool:
    return bounds is not None and (bounds[0] > 0 or bounds[1] < 0)


def _sure_lead(leads: Array, widest: float) -> float:
    """A part of the mean lead that is beyond doubt, or 0.

    The sign-flip test is exact for equal players, but takes many small wins for a lead even if
    rare, large losses cancel them. So the lead must also outlast one loss larger than any seen.
    """
    decided, wins = leads[leads != 0], np.count_nonzero(leads > 0)
    if wins < FEWEST_DECISIVE:
        return 0.0
    bound = _lower_bound(decided, max(min(decided.min(), 0) * (1 + (24 / wins) ** 2), -widest))
    if bound <= 0 or _sign_flip_p(decided) > TAIL:
        return 0.0
    # The test shows that there is a lead, and little of its size: the other bound must show that.
    return bound * len(decided) / len(leads) / 10


def _sign_flip_p(leads: Array) -> float:
    """How often equal players would give a total as high, with leads of these sizes."""
    if np.ptp(abs(leads)) == 0:
        return float(special.bdtr(np.count_nonzero(leads < 0), len(leads), 0.5))
    # Every pattern of the largest leads' signs, each with random signs for the rest.
    leads, exact = leads[np.argsort(-abs(leads), kind="stable")], _SIGN_PATTERNS.bit_length() - 1
    flipped = leads[:exact] @ (
        np.arange(_SIGN_PATTERNS) >> np.arange(len(leads[:exact]))[:, None] & 1
    )
    rng = np.random.default_rng(0)
    for start in range(exact, len(leads), _ROWS_AT_ONCE):
        part = leads[start : start + _ROWS_AT_ONCE]
        flipped += part @ np.unpackbits(
            rng.integers(256, size=(len(part), _SIGN_PATTERNS // 8), dtype=np.uint8), axis=1
        )
    return float(np.mean(flipped <= 1e-12 * abs(leads[0])))


def _extremes(values: Array, within: Interval, spread: float) -> Interval | None:
    """How far values not yet seen may lie. Repeats of the commonest value say nothing of that."""
    telling = len(values) + 1 - np.unique(values, return_counts=True)[1].max()
    beyond = spread * (0.5 + (12 / telling) ** 2) or math.inf
    low = within[0] if math.isfinite(within[0]) else values.min() - beyond
    high = within[1] if math.isfinite(within[1]) else values.max() + beyond
    return (low, high) if math.isfinite(high - low) else None


def _lower_bound(values: Array, extreme: float) -> float:
    """The TAIL quantile of the mean of `values` and `extreme`, under uniform Dirichlet weights."""
    levels, counts = np.unique(np.append(values, extreme), return_counts=True)
    least, span = levels[0], levels[-1] - levels[0]
    if len(levels) <= 2:
        return float(least + span * special.betaincinv(counts[-1], counts[0], TAIL))
    heights = (levels - least) / span

    # The saddlepoint approximation, with the mean tilted towards a pole `depth` below the least.
    def tilted(log_depth: float) -> tuple[float, float]:
        """The mean, and how many standard deviations it lies below the middle."""
        distances = heights + math.exp(log_depth)
        weights = counts / distances
        mean = heights @ weights / weights.sum()
        ratios = distances / (mean + math.exp(log_depth))
        root = math.sqrt(2 * counts @ np.log(ratios))
        return mean, root + math.log(math.sqrt(counts @ (1 - 1 / ratios) ** 2) / root) / root

    spread = math.sqrt(counts @ (heights - heights @ counts / counts.sum()) ** 2)
    found = optimize.brentq(
        lambda log_depth: tilted(log_depth)[1] + special.ndtri(TAIL),
        -60,
        math.log(2 * spread),
        xtol=1e-8,
    )
    return float(least + span * tilted(found)[0])
