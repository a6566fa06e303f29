"""How often intervals hold the truth, by enumeration and by seeded simulation."""

import itertools
import math

import numpy as np
from scipy import special, stats

from covey.evaluation.intervals import excludes_zero, interval, lead_interval
from covey.evaluation.ratings import POINTS, Contest, fit_ratings

GAMES = (2, 4, 8, 40)
#: Scores without a known range: how to draw them, and their mean.
SCORES = {
    "normal": (lambda rng, n: rng.normal(size=n), 0),
    "exponential": (lambda rng, n: rng.exponential(size=n), 1),
    "log-normal": (lambda rng, n: rng.lognormal(size=n), math.exp(0.5)),
    "90% tied": (lambda rng, n: (rng.random(n) < 0.1) * rng.exponential(10, n), 1),
}


def holds(bounds, truth):
    return bounds is None or bounds[0] <= truth <= bounds[1]


def leads(wins, ties, losses):
    return np.repeat([1.0, 0, -1], [wins, ties, losses])


def every_record(games):
    """The interval of the lead for each (wins, ties, losses)."""
    records = (
        (w, games - w - lost, lost) for w in range(games + 1) for lost in range(games + 1 - w)
    )
    return {record: lead_interval(leads(*record), 1) for record in records}


def worst_for_wins(games, intervals, steps=50):
    """Over a grid of true chances: the least coverage of a win rate and of a lead, and how often
    equal players are told apart at most."""
    chances, counts = np.arange(steps + 1) / steps, np.arange(games + 1)
    low, high = np.array([interval(leads(w, games - w, 0), (0, 1)) for w in counts]).T
    rate = min(stats.binom.pmf(counts, games, p) @ ((low <= p) & (p <= high)) for p in chances)
    wins, ties, losses = np.array(list(intervals)).T
    low, high = np.array(list(intervals.values())).T
    lead, apart = 1, 0
    for w, lost in itertools.combinations_with_replacement(range(steps + 1), 2):
        if 0 < w + lost <= steps:
            odds = stats.binom.pmf(games - ties, games, (w + lost) / steps)
            odds *= stats.binom.pmf(wins, wins + losses, w / (w + lost))
            covered = odds @ ((low <= (w - lost) / steps) & ((w - lost) / steps <= high))
            lead, apart = min(lead, covered), max(apart, (1 - covered) * (w == lost))
    return rate, lead, apart


def simulate_scores(kind, games, trials):
    """Coverage of a score and of a lopsided lead, and how often equal players are told apart."""
    (draw, mean), rng, found = SCORES[kind], np.random.default_rng(games), []
    for _ in range(trials):
        own, other = draw(rng, games), draw(rng, games)
        score, lead = interval(own), lead_interval(3 * own - other)
        apart = excludes_zero(lead_interval(own - other))
        found.append((holds(score, mean), holds(lead, 2 * mean), apart))
    return tuple(np.mean(found, axis=0))


def worst_for_ratings(games):
    """The least coverage of the rating of one of two players, up to odds of 50 to 1."""
    counts, gaps = np.arange(games + 1), np.linspace(-4, 4, 161)
    records = ([Contest(n, (0, 1), (n < wins, 0.5)) for n in range(games)] for wins in counts)
    low, high = np.array([fit_ratings(own, 2).intervals[0] for own in records]).T * 2 / POINTS
    chances = stats.binom.pmf(counts, games, special.expit(gaps[:, None]))
    return (chances * ((low <= gaps[:, None]) & (gaps[:, None] <= high))).sum(axis=1).min()
