"""The share of random lists that a `sorting_programs` export sorts, by length."""

import argparse

import numpy as np

from covey.envs import make_game
from covey.evaluation.matches import Side, episode_seeds, play_back, play_sides
from covey.experiments.sorting import Sorting
from covey.experiments.sorting.programs import LIST
from covey.policies.players import load_bots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("--lengths", type=int, nargs="+", default=[7, 10, 20])
    parser.add_argument("--lists", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    seeds = episode_seeds(args.seed, args.lists)
    for length in args.lengths:
        game, shares = make_game(Sorting, length=length), []
        players = {
            "random": load_bots("random", game),
            "network alone": load_bots(args.export, game, search=False),
            "search": load_bots(args.export, game),
        }
        for name, bots in players.items():
            played = play_sides(game, [Side(bots, np.arange(args.lists))], seeds, recorded=[0])
            first, *_, last = (
                s.tapes[0, 0, LIST:] for s, _ in play_back(game, int(seeds[0]), played.records[0])
            )
            assert not played.scores[0, 0] or last.tolist() == sorted(first)
            shares.append(f"{name} {played.scores.mean():.3f}")
        print(f"length {length:<4}{'  '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
