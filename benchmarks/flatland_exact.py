"""Compare every step with flatland-rl.

Each level is played under random, sensible and planned actions. Raw trees are compared at about
five steps of the second episode, unless track runs off the map: flatland-rl's tree raises there.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from covey.envs.flatland import load_level
from covey.envs.flatland.formats.sources import list_sources

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import ask_oracle, assert_equal, play_here


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="+", help="files or folders")
    parser.add_argument("--rewards", default="DefaultRewards", help="flatland-rl's class")
    args, steps, trees = parser.parse_args(), 0, 0
    rules = {"rewards": args.rewards}
    paths = [Path(source) for source in list_sources(args.levels)]
    for path in paths:
        level = load_level(path)
        rail, every = level.rail, level.horizon // 5 + 1
        runs_off = ((rail.neighbours >= 0).sum(axis=1) < rail.places["exits"]).any()
        episodes = [
            play_here(path, "random", 0, rules),
            play_here(path, "sensible", 0, rules, [] if runs_off else ["raw_tree"], every),
            play_here(path, "planned", 0, rules),
        ]
        answers = ask_oracle([job for job, _ in episodes])
        for (_, ours), theirs in zip(episodes, answers, strict=True):
            assert_equal(ours, theirs, path.name)
            steps += np.prod(theirs["trace"].shape[:2])
        trees += 0 if runs_off else np.prod(answers[1]["raw_tree"].shape[:2])
        print(f"{path.name}: equal ({steps:,} train-steps and {trees:,} trees so far)", flush=True)
    print(f"All {len(paths)} levels are equal.")


if __name__ == "__main__":
    main()
