"""A ladder between simulated players of known strength, of whom the first resubmits."""

import numpy as np

from covey.evaluation import schedule
from covey.evaluation.ratings import POINTS, Contest, fit_ratings

SPREAD = 1.2  # of the log strengths: about 200 points


def play(fixtures, logs, rng, first_seed=0):
    return [
        Contest(first_seed + seed, seating, logs[[*seating]] + rng.gumbel(size=len(seating)))
        for seed, seating in fixtures
    ]


def errors(fitted, logs):
    """In places, for the resubmitted and on average, and whose intervals hold their rating."""
    count, ranks = len(logs), lambda values: np.argsort(np.argsort(values))
    middle = fitted.ratings[:count].mean()
    off, truth = abs(ranks(fitted.ratings[:count]) - ranks(logs)), (logs - logs.mean()) * POINTS
    low, high = (fitted.intervals[:count] - middle).T
    covered = (low <= truth) & (truth <= high)
    return off[0], off.mean(), covered[0], covered.mean()


def trial(players, seats, games, rng):
    """The update's share of the first games, its `errors`, and those of playing all again."""
    own_seeds = seats > 2
    fixtures = list(schedule.round_robin(players, seats, games))
    fixtures = [(n if own_seeds else f.round, f.seating) for n, f in enumerate(fixtures)]
    logs = rng.normal(0, SPREAD, players + 1)  # the last is the first player's old version
    old = [(seed, tuple(own or players for own in seating)) for seed, seating in fixtures]
    contests, wanted = (
        play(old, logs, rng),
        schedule.games_on_a_ladder(players, seats, games, own_seeds),
    )
    while True:
        met, fitted = np.zeros((players + 1,) * 2), fit_ratings(contests, players + 1)
        for contest in contests:
            met[np.ix_(contest.players, contest.players)] += 1
        if not (wave := [*schedule.ladder_wave(fitted, met[:-1, :-1], seats, wanted, own_seeds)]):
            break
        contests += play(wave, logs, rng, first_seed=len(contests))
    again = fit_ratings(play(fixtures, logs, rng), players)
    return len(contests) / len(old) - 1, *errors(fitted, logs[:-1]), *errors(again, logs[:-1])
