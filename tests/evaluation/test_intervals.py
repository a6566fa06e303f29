"""benchmarks/interval_coverage.py does the simulations at length."""

import numpy as np
import pytest
from coverage_trials import GAMES, SCORES, every_record, leads, simulate_scores, worst_for_wins
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from covey.evaluation import intervals
from covey.evaluation.intervals import excludes_zero, interval, lead_interval, score_limits

VALUES = st.integers(-30, 300).map(lambda number: number / 10)


@pytest.mark.parametrize("games", GAMES)
def test_wins_are_judged_exactly(games):
    found = every_record(games)
    for (wins, ties, losses), (low, high) in found.items():
        assert -1 <= low <= (wins - losses) / games <= high <= 1 and low < high
        assert (low > 0) == (stats.binom.sf(wins - 1, wins + losses, 0.5) <= 0.025)
        assert (high < 0) == (found[losses, ties, wins][0] > 0)
        for better in ((wins + 1, ties - 1, losses), (wins, ties + 1, losses - 1)):
            assert found.get(better, (1,))[0] >= low
    rate, lead, apart = worst_for_wins(games, found, steps=20)
    assert rate >= 0.95 and lead >= 0.95 and apart <= 0.05


def test_a_win_rate_has_clopper_and_pearsons_interval():
    for wins, games in ((0, 1), (4, 4), (3, 10), (150, 200), (10**5, 10**6)):
        exact = stats.binomtest(wins, games).proportion_ci()
        assert interval(leads(wins, games - wins, 0), (0, 1)) == pytest.approx(tuple(exact))


@pytest.mark.parametrize("values", [[0.3, 0.5], [0] * 30 + [0.1, 1], np.linspace(0.2, 1, 50) ** 3])
def test_a_bound_is_the_quantile_of_a_randomly_weighted_mean(values):
    weights = np.random.default_rng(0).dirichlet(np.ones(len(values) + 1), 40_000)
    low, high = interval(values, (0, 1))
    tails = np.mean(weights @ [*values, 0] < low), np.mean(weights @ [*values, 1] > high)
    assert tails == pytest.approx((0.025, 0.025), abs=0.004)


@pytest.mark.parametrize("games", GAMES)
@pytest.mark.parametrize("kind", SCORES)
def test_scores_of_unknown_range_are_covered(kind, games):
    score, lead, apart = simulate_scores(kind, games, 100)
    assert score >= 0.93 and lead >= 0.93 and apart <= 0.055


def test_the_sign_flip_test_is_scipys():
    for count, within in ((9, 1e-12), (40, 0.01)):
        sample = np.random.default_rng(1).normal(0.2, 1, count).round(1)
        settings = {"permutation_type": "samples", "alternative": "greater", "rng": 0}
        expected = stats.permutation_test([sample], np.sum, **settings).pvalue
        assert intervals._sign_flip_p(sample) == pytest.approx(expected, abs=within)


@given(
    st.lists(VALUES, min_size=6, max_size=12), st.integers(1, 10**5), st.sampled_from([1e6, np.inf])
)
def test_a_new_or_larger_win_never_undoes_a_verdict(values, gain, widest):
    def ahead(sample):
        bounds = lead_interval(np.array(sample), widest)
        assert bounds is None or bounds[0] <= np.mean(sample) <= bounds[1]
        return bounds is not None and bounds[0] > 0

    better = [*values, gain / 100], [values[0] + gain, *values[1:]]
    assert all(ahead(sample) >= ahead(values) for sample in better)


def test_seeds_that_agree_leave_room_for_doubt():
    assert interval(np.full(30, 500.0)) is None and lead_interval(np.zeros(30)) is None
    assert interval(np.full(30, 500.0), (0, 500)) == pytest.approx((500 * 0.025 ** (1 / 30), 500))
    assert lead_interval(np.full(5, 3.0)) is None
    low, high = lead_interval(np.full(6, 3.0))
    assert 0 < low < 3 < high


def test_many_small_wins_do_not_outweigh_rare_large_losses():
    assert not excludes_zero(lead_interval(np.array([1.0] * 11 + [-0.9])))
    assert excludes_zero(lead_interval(np.array([1.0] * 11 + [-0.9]), widest=1))


@pytest.mark.parametrize(("games", "wider"), [(100, 1.7), (2000, 1.1)])
def test_many_games_give_about_students_interval(games, wider):
    sample = np.random.default_rng(0).normal(4 / games**0.5, 1, games)
    low, high = lead_interval(sample)
    assert low > 0 and 1 < (high - low) / (2 * 1.96 * stats.sem(sample)) < wider


def test_only_wins_draws_and_losses_suggest_a_range():
    found = [score_limits(seen) for seen in ([0, 1], [1, -1], [0, 0], [0, 1, 2])]
    assert found == [(0, 1), (-1, 1), intervals.UNBOUNDED, intervals.UNBOUNDED]
