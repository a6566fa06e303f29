"""How true a ladder's ranking is after one resubmission, beside that of playing all again.

python benchmarks/ladder.py [TRIALS]
"""

import sys

import common  # noqa: F401 (one core, and the simulation of the tests)
import numpy as np
from ladder_trials import trial

PLAYERS, GAMES = 30, 40

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 100
    for seats in (2, 4):
        rng = np.random.default_rng(seats)
        found = np.array([trial(PLAYERS, seats, GAMES, rng) for _ in range(trials)], float)
        means, errors = found.mean(axis=0), found.std(axis=0) / np.sqrt(trials)
        print(f"{seats} seats: the update plays {means[0]:.1%} of the first games")
        for name, at in (("ladder", 1), ("all again", 5)):
            print(
                f"  {name:<10} places off: resubmitted {means[at]:.2f} ± {errors[at]:.2f}, all "
                f"{means[at + 1]:.2f} ± {errors[at + 1]:.2f}; covered: resubmitted "
                f"{means[at + 2]:.1%}, all {means[at + 3]:.1%}",
                flush=True,
            )
