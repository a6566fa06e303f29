"""How often 95% intervals hold the truth, and how often a true lead is found."""

import itertools
import sys
from pathlib import Path

import numpy as np
from scipy import stats

from covey.evaluation.intervals import excludes_zero, lead_interval
from covey.evaluation.ratings import POINTS, Contest, fit_ratings
from covey.evaluation.schedule import round_robin

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from coverage_trials import (
    GAMES,
    SCORES,
    every_record,
    simulate_scores,
    worst_for_ratings,
    worst_for_wins,
)

TRIALS, TOURNAMENTS = 1000, 200
#: Games, and the true lead in standard deviations.
LEADS = ((12, 1.5), (40, 0.5), (100, 0.3), (200, 0.2), (2000, 0.07))
#: Players, seats, games for each, and the share of the luck that a seed's games have in common.
RATED = ((4, 4, 8, 1), (4, 4, 40, 0), (8, 4, 100, 0), (8, 4, 100, 0.5))


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells), "|")


def students(kind: str, games: int) -> float:
    """How often Student's interval covers the score, which is why covey does not use it."""
    (draw, mean), rng = SCORES[kind], np.random.default_rng(games)
    samples = draw(rng, (TRIALS, games))
    margin = stats.t.ppf(0.975, games - 1) * stats.sem(samples, axis=1)
    return float(np.mean(abs(samples.mean(axis=1) - mean) <= margin))


def ratings(players: int, seats: int, games: int, shared: float) -> float:
    rng, logs = np.random.default_rng(0), np.linspace(-1, 1, players) * (players - 1) / players
    fixtures, covered = list(round_robin(players, seats, games)), []
    for _ in range(TOURNAMENTS):
        # Gumbel noise on log strengths gives exactly Plackett and Luce's orders.
        by_seed, contests = rng.gumbel(size=(games, players)), []
        for round, seating in fixtures:
            own = list(seating)
            luck = by_seed[round, own] if rng.random() < shared else rng.gumbel(size=seats)
            contests.append(Contest(round, seating, logs[own] + luck))
        low, high = fit_ratings(contests, players).intervals.T
        covered.append((low <= logs * POINTS) & (logs * POINTS <= high))
    return float(np.mean(covered))


def main() -> None:
    covered = "Score covered", "Lead covered", "Equal players told apart"
    row("Scores", "Games", *covered, "Score covered by Student's interval")
    for games in GAMES:
        row(
            "wins, at the worst chances",
            games,
            *map(float, worst_for_wins(games, every_record(games))),
            "",
        )
    for kind, games in itertools.product(SCORES, GAMES):
        row(kind, games, *simulate_scores(kind, games, TRIALS), students(kind, games))
    row("Games", "True lead", "Found", "Found by Student's test")
    for games, lead in LEADS:
        samples = np.random.default_rng(0).normal(lead, 1, (TRIALS // 5, games))
        found = np.mean([excludes_zero(lead_interval(sample)) for sample in samples])
        row(games, f"{lead} σ", found, np.mean(stats.ttest_1samp(samples, 0, 1).pvalue < 0.05))
    row("Players", "Games each", "Luck shared in a seed", "Rating covered")
    for games in GAMES:
        row("2, at the worst odds", games, "", worst_for_ratings(games))
    for players, seats, games, shared in RATED:
        row(players, games, f"{shared:.0%}", ratings(players, seats, games, shared))


if __name__ == "__main__":
    main()
