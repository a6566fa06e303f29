"""Compare every step with flatland-rl: `flatland_exact.py FILE_OR_FOLDER...`.

Each level is played under random actions and under sensible ones. Raw trees are compared at about
five steps of the second episode, unless track runs off the map: flatland-rl's tree raises there.
"""

import sys
from pathlib import Path

import numpy as np

from covey.envs.flatland import load_level
from covey.envs.flatland.formats.sources import list_sources

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import ask_oracle, assert_equal, play_here


def main() -> None:
    steps = trees = 0
    paths = [Path(source) for source in list_sources(sys.argv[1:])]
    for path in paths:
        level = load_level(path)
        rail, every = level.rail, level.horizon // 5 + 1
        runs_off = ((rail.neighbours >= 0).sum(axis=1) < rail.places["exits"]).any()
        episodes = [
            play_here(path, "random"),
            play_here(path, "sensible", views=[] if runs_off else ["raw_tree"], every=every),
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
