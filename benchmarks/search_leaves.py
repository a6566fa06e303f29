"""A Connect Four export with several leaves a round, against itself with one, in equal time.

One leaf has 800 simulations a move. The other side has as many as fit in the time that those take
in one tree. The games are then played side by side, from random openings, each from both seats.
"""

import argparse
import time

import numpy as np

from covey.core.bots import Lineup
from covey.envs import Worlds, make_game
from covey.evaluation.head_to_head import team_scores
from covey.evaluation.intervals import interval
from covey.evaluation.matches import Bounds, episode_seeds
from covey.policies import PlayerSpec

SIMULATIONS = 800


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("--games", type=int, default=60)
    args = parser.parse_args()
    game = make_game("classic/connect_four_v3")

    def bots(**settings: int) -> list:
        return PlayerSpec(args.export, settings).bots(game)

    def seconds(**settings: int) -> float:
        lineup, state = Lineup(bots(simulations=SIMULATIONS, **settings)), Worlds(game, 1, 0).state
        memories, taken = lineup.start(state, 0), []
        for _ in range(7):
            began = time.process_time()
            lineup.act(memories, state, actions := game.blank_actions(1))
            taken.append(time.process_time() - began)
            game.step(state, actions)
        return float(np.median(taken))

    ratio = seconds(leaves=1) / seconds()
    seat, seeds = np.arange(args.games) % 2, episode_seeds(0, args.games // 2).repeat(2)
    players = bots(simulations=int(ratio * SIMULATIONS)), bots(simulations=SIMULATIONS, leaves=1)
    scores = team_scores(game, players, np.c_[seat, 1 - seat], seeds, Bounds(opening_moves=4))
    own = (scores[np.arange(args.games), seat] + 1) / 2
    low, high = interval(own.reshape(-1, 2).mean(axis=1), (0, 1))
    print(f"{ratio:.1f} times the simulations score {own.mean():.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
