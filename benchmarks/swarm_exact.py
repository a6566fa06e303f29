"""Whole episodes of all six games at their default sizes, compared with MAgent2 at every step."""

import itertools
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from swarm_parity import MODULES, compare


def main() -> None:
    for id in MODULES:
        steps = deaths = 0
        for seed, (minimap, extra) in enumerate(itertools.product((False, True), repeat=2), 1):
            counts = compare(id, seed, 1000, minimap_mode=minimap, extra_features=extra)
            steps, deaths = steps + counts[0], deaths + counts[1]
        print(f"{id}: equal in {steps:,} agent-steps, with {deaths:,} deaths", flush=True)


if __name__ == "__main__":
    main()
