"""How often the ratings' 95% intervals hold the truth, in tournaments with known strengths."""

import numpy as np

from covey.evaluation.ratings import POINTS, Contest, fit_ratings
from covey.evaluation.schedule import round_robin

TOURNAMENTS = 200
#: Players, seats, games for each, and the share of the luck that a seed's games have in common.
CASES = ((2, 2, 200, 0), (4, 4, 40, 0), (8, 4, 100, 0), (8, 4, 100, 0.5))


def main() -> None:
    rng = np.random.default_rng(0)
    for players, seats, games, shared in CASES:
        logs, fixtures = np.linspace(-1, 1, players), list(round_robin(players, seats, games))
        covered, ordered = [], []
        for _ in range(TOURNAMENTS):
            # Gumbel noise on log strengths gives exactly Plackett and Luce's orders.
            by_seed, contests = rng.gumbel(size=(games, players)), []
            for round, seating in fixtures:
                own = list(seating)
                luck = by_seed[round, own] if rng.random() < shared else rng.gumbel(size=seats)
                contests.append(Contest(round, seating, logs[own] + luck))
            fit = fit_ratings(contests, players)
            covered.append(abs(fit.ratings - logs * POINTS) <= fit.margins)
            ordered.append(
                np.sign(fit.ratings[:, None] - fit.ratings) == np.sign(logs[:, None] - logs)
            )
        right = np.mean(ordered, axis=0)[np.triu_indices(players, 1)].mean()
        print(
            f"{players} players, {games} games each, shared luck {shared}: "
            f"covered {np.mean(covered):.1%}, pairs in their true order {right:.1%}"
        )


if __name__ == "__main__":
    main()
