import itertools
import math
from collections import Counter

import numpy as np
import pytest
from coverage_trials import GAMES, worst_for_ratings
from hypothesis import given
from hypothesis import strategies as st

from covey.evaluation import ratings, schedule
from covey.evaluation.ratings import POINTS, Contest, fit_ratings, rating_gap
from covey.evaluation.timing import Timing


def simulate(rng, logs, games):
    """Gumbel noise on log strengths gives exactly Plackett and Luce's orders."""
    return [
        Contest(round, seating, logs[list(seating)] + rng.gumbel(size=len(seating)))
        for round, seating in schedule.round_robin(len(logs), 4, games)
    ]


def duels(results):
    return [Contest(seed, (0, 1), (result, 0.5)) for seed, result in enumerate(results)]


def chance(fitted):
    return 1 / (1 + 10 ** ((fitted.ratings[1] - fitted.ratings[0]) / 400))


def test_a_record_gives_its_win_rate_in_any_order():
    contests = duels([1] * 120 + [0] * 80)
    fitted = fit_ratings(contests, 2)
    assert chance(fitted) == pytest.approx(0.6, abs=1e-3)
    assert all(map(np.array_equal, fitted, fit_ratings(contests[::-1], 2)))
    textbook = 1.96 * math.sqrt(1 / 120 + 1 / 80) * POINTS
    assert 2 * fitted.intervals[0] == pytest.approx(
        2 * fitted.ratings[0] + np.array([-1, 1]) * textbook, abs=3
    )


def test_a_tie_is_half_a_win_and_ties_alone_part_nobody():
    assert chance(fit_ratings(duels([1] * 200 + [0.5] * 200), 2)) == pytest.approx(0.75, abs=1e-3)
    level = fit_ratings([Contest(seed, range(5), [1] * 5) for seed in range(9)], 5)
    assert level.ratings == pytest.approx(np.zeros(5), abs=1e-3)


def test_a_few_straight_wins_are_not_certainty_and_many_are():
    for wins, apart in ((1, False), (5, False), (6, True), (30, True)):
        fitted = fit_ratings(duels([1] * wins) * 4, 2)  # a seed's games count as one
        _, (low, _) = rating_gap(fitted, 0, 1, np.ones(wins))
        assert (fitted.intervals[0, 0] > 0) == (low > 0) == apart


@given(st.lists(st.lists(st.integers(0, 2), min_size=5, max_size=5), min_size=1, max_size=4))
def test_the_slope_is_that_of_the_loss(results):
    orders = [ratings._finishing_order(Contest(0, range(5), row)) for row in results]
    model, weights = ratings._Model(orders, 5), np.arange(1.0, len(orders) + 1)
    logs = np.random.default_rng(0).normal(size=5)
    nudged = [
        model.loss(logs + h, weights)[0] - model.loss(logs - h, weights)[0]
        for h in np.eye(5) * 1e-6
    ]
    assert model.loss(logs, weights)[1] == pytest.approx(np.array(nudged) / 2e-6, abs=1e-5)


@pytest.mark.parametrize("games", GAMES)
def test_two_players_ratings_are_covered_at_any_odds(games):
    assert worst_for_ratings(games) >= 0.95


def test_a_known_order_is_recovered_and_intervals_cover_the_truth():
    """benchmarks/interval_coverage.py does this at length."""
    rng, logs = np.random.default_rng(0), np.linspace(-1, 1, 6)
    assert (np.diff(fit_ratings(simulate(rng, logs, 300), 6).ratings) > 0).all()
    for games in (2, 8, 40):
        low, high = np.transpose(
            [fit_ratings(simulate(rng, logs[1:5], games), 4).intervals for _ in range(15)],
            (2, 0, 1),
        )
        assert np.mean((low <= logs[1:5] * POINTS) & (logs[1:5] * POINTS <= high)) >= 0.93
    assert np.mean(high - low) < 300


@given(st.integers(1, 9), st.sampled_from([2, 4]), st.integers(1, 3))
def test_every_entry_takes_every_seat_on_every_seed(entries, seats, rounds):
    fixtures = list(schedule.round_robin(entries, seats, rounds * seats))
    taken = Counter((round, *place) for round, seating in fixtures for place in enumerate(seating))
    for key in itertools.product(range(rounds), range(seats), range(entries)):
        assert taken[key] == 1
    assert list(schedule.round_robin(entries, seats, 20))[: len(fixtures)] == fixtures


@pytest.mark.parametrize(("entries", "seats", "games"), [(30, 4, 40), (7, 2, 12), (5, 4, 8)])
def test_everyone_meets_everyone_about_equally(entries, seats, games):
    tables = [sorted(seating) for _, seating in schedule.round_robin(entries, seats, games)]
    met = Counter(pair for table in tables for pair in itertools.combinations(table, 2))
    assert len(met) == math.comb(entries, 2)
    assert max(met.values()) <= 2 * games * (seats - 1) / (entries - 1)


def test_a_challenger_plays_every_game_and_the_pool_takes_turns():
    fixtures = list(schedule.challenge(7, 4, 16))
    assert [seating.index(0) for _, seating in fixtures] == [0, 1, 2, 3] * 4
    assert Counter(e for _, seating in fixtures for e in seating if e) == dict.fromkeys(
        range(1, 7), 8
    )


def test_timings_merge_and_give_quantiles_within_a_percent():
    seconds, timing, other = np.random.default_rng(0).lognormal(-5, 1, 5000), Timing(), Timing()
    for at, value in enumerate(seconds):
        (timing if at % 2 else other).add(value * 3, moves=3)
    timing.merge(Timing.from_data(other.to_data()))
    expected = [seconds.mean(), *np.quantile(seconds, [0.5, 0.99, 1])]
    assert list(timing.summary().values()) == pytest.approx(expected, rel=0.015)
