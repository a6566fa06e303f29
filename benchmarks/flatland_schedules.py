"""A player's scores on level files, test by test, each replayed in flatland-rl.

A file's test is its name up to "_Level". Each level is played with its own malfunctions.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from covey.envs import make_game
from covey.envs.flatland.state import State
from covey.evaluation.matches import episode_seeds
from covey.policies.players import load_bots

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import assert_scored_alike
from flatland_stress import play_through


def count_stops(state: State) -> dict[str, int]:
    timetable, stopped = state.levels[0].timetable, state.visits[0]["stopped"]
    calls = [
        ((number, timetable.stops["stop"][row]), stopped[row])
        for number, service in enumerate(timetable.services)
        for row in range(service["first_stop"], service["end_stop"])
    ]
    served = {call for call, stood in calls if stood}
    return {"stops": len({call for call, _ in calls}), "served": len(served)} if calls else {}


def play(path: Path, args: argparse.Namespace) -> tuple[Path, np.ndarray, dict[str, Any]]:
    game = make_game(args.env, level=path, record=True, **args.options).for_evaluation()
    bots, started = load_bots(args.player, game, **args.settings), time.process_time()
    state = play_through(game, bots, episode_seeds(args.seed, 1))
    row = {name: float(values[0]) for name, values in game.metrics(state).items()}
    row |= count_stops(state) | {"seconds": time.process_time() - started}
    return path, state.log[0, : state.time[0]], row


def report(name: str, rows: list[dict[str, float]]) -> dict[str, float]:
    means = {key: float(np.mean([row.get(key, 0) for row in rows])) for key in rows[0]}
    print(f"{name:<10}", *(f"{key} {value:.4f}" for key, value in means.items()), flush=True)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("player")
    parser.add_argument("levels", nargs="+", type=Path, help="files or folders")
    parser.add_argument("--options", type=json.loads, default={}, help="the env's, as JSON")
    parser.add_argument("--settings", type=json.loads, default={}, help="the player's, as JSON")
    parser.add_argument("--seed", type=int, default=0, help="the player's")
    parser.add_argument("--no-replay", action="store_true")
    args, tests, means = parser.parse_args(), defaultdict(list), []
    for source in args.levels:
        for path in sorted(source.glob("*.pkl")) if source.is_dir() else [source]:
            tests[path.stem.split("_Level")[0]].append(path)
    for test, paths in tests.items():
        episodes = [play(path, args) for path in paths]
        if not args.no_replay:
            assert_scored_alike(episodes)
        means.append(report(test, [row for *_, row in episodes]))
    report("mean", means)


if __name__ == "__main__":
    main()
