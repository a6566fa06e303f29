"""An export against `shortest_path` under `reserved` with each priorizer, on unseen Test_03 levels.

Intervals are 95%, of the export's lead, and paired by level.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.envs import make_game
from covey.envs.flatland import save_level
from covey.envs.flatland.robust.priorities import PRIORIZERS
from covey.evaluation.intervals import lead_interval
from covey.evaluation.matches import episode_seeds
from covey.policies.players import load_bots

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import assert_scored_alike
from flatland_stress import play_through

MEASURES = ("normalized_reward", "arrived")


def play(game: Game, bots: list[Bot], seeds: np.ndarray, draws: int, replay: int) -> np.ndarray:
    """Each level's MEASURES (2, levels), as means over `draws` of its malfunctions."""
    results = []
    for draw in range(draws):
        state = play_through(game, bots, seeds, draw)
        metrics = game.metrics(state)
        results.append([metrics[name] for name in MEASURES])
        with tempfile.TemporaryDirectory() as scratch:
            episodes = []
            for row in range(replay if draw == 0 else 0):
                save_level(state.levels[row], path := Path(scratch, f"{row}.pkl"))
                ours = {name: metrics[name][row] for name in MEASURES}
                episodes.append((path, state.log[row, : state.time[row]], ours))
            if episodes:
                assert_scored_alike(episodes)
    return np.mean(results, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("--levels", type=int, default=200)
    parser.add_argument("--draws", type=int, default=1, help="of malfunctions, on each level")
    parser.add_argument("--replay", type=int, default=20, help="export's episodes for flatland-rl")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    game = make_game("Flatland-v0", preset="Test_03", record=True)
    seeds = episode_seeds(args.seed, args.levels)
    learned = play(game, load_bots(args.export, game), seeds, args.draws, args.replay)
    print(f"{'export':<20}reward {learned[0].mean():.4f} arrived {learned[1].mean():.4f}")
    rivals = {
        name: load_bots("shortest_path", game, guard="reserved", priorizer=name)
        for name in PRIORIZERS
    }
    for name, bots in (rivals | {"idle": load_bots("idle", game)}).items():
        theirs = play(game, bots, seeds, args.draws, 0)
        lead = learned - theirs
        low, high = lead_interval(lead[0], widest=1)
        print(
            f"{name:<20}reward {theirs[0].mean():.4f} arrived {theirs[1].mean():.4f}",
            f"lead {lead[0].mean():+.4f} ({low:+.4f} to {high:+.4f})",
            f"and in arrivals {lead[1].mean():+.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
