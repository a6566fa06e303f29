"""Synthetic runs, for how often `covey compare`'s intervals and verdicts are right."""

import numpy as np

from covey.training.comparison import statistics

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(2, size),
    "one in ten fails": lambda rng, size: rng.normal(rng.random(size) > 0.1, 0.05),
    "half fail": lambda rng, size: rng.normal(rng.random(size) > 0.5, 0.05),
    "one in three fails": lambda rng, size: rng.normal(rng.random(size) > 1 / 3, 0.05),
}


def coverage(shape, seeds, trials):
    rng = np.random.default_rng(0)
    truth, scores = statistics.iqm(SHAPES[shape](rng, 400_000)), SHAPES[shape](rng, (seeds, trials))
    return np.mean(abs(statistics.iqm(scores) - truth) <= statistics.iqm_margin(scores))


def false_alarms(shape, seeds, trials):
    pairs = SHAPES[shape](np.random.default_rng(0), (trials, 2, seeds))
    return np.mean([statistics.told_apart([statistics.p_value(*pair)]) for pair in pairs])
