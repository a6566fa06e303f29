"""Scores of guarded players and of the planner on a folder of levels, test by test.

A file's test is its name up to "_Level". Each level is played with its own malfunctions.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from covey.envs import Worlds, make_game
from covey.envs.bots import Lineup, built_in_bots

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import ask_oracle

DONE_COLUMN, DONE = 3, 6


def play(id: str, player: str, path: Path, options: dict, replay: bool) -> dict[str, float]:
    game = make_game(id, level=path, observation="none", record=True, **options).for_evaluation()
    worlds, lineup = Worlds(game, 1, seed=0), Lineup(built_in_bots(game, player))
    state, memory, started = worlds.state, lineup.allocate(1), time.process_time()
    actions = np.zeros((1, len(game.agents), 1), np.int64)
    lineup.reset(memory, state, np.arange(1), np.zeros(1, np.uint64))
    while not game.over(state)[0]:
        lineup.act(memory, state, actions)
        worlds.step(actions)
    row = {name: float(values[0]) for name, values in game.metrics(state).items()}
    row["seconds"] = time.process_time() - started
    if len(state.levels[0].timetable.stops):
        stops = state.levels[0].timetable
        owners = np.repeat(
            np.arange(len(stops.services)),
            stops.services["end_stop"] - stops.services["first_stop"],
        )
        calls = list(zip(owners.tolist(), stops.stops["stop"].tolist(), strict=True))
        served = {call for call, v in zip(calls, state.visits[0], strict=False) if v["stopped"]}
        row["stops"], row["served"] = len(set(calls)), len(served)
    if replay:
        job = {"level": path, "actions": state.log[0, : state.time[0]].tolist()}
        theirs = ask_oracle([("play", job)])[0]
        arrived = (theirs["trace"][-1, :, DONE_COLUMN] == DONE).mean()
        if abs(theirs["score"] - row["normalized_reward"]) > 1e-9 or arrived != row["arrived"]:
            sys.exit(f"{path}: flatland-rl gives {theirs['score']} and {arrived}, covey {row}")
    return row


def report(name: str, rows: list[dict[str, float]]) -> dict[str, float]:
    means = {key: float(np.mean([row.get(key, 0) for row in rows])) for key in rows[0]}
    print(f"{name:<10}", *(f"{key} {value:.4f}" for key, value in means.items()), flush=True)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("player")
    parser.add_argument("levels", nargs="+", type=Path, help="files or folders")
    parser.add_argument("--options", type=json.loads, default={}, help="as JSON")
    parser.add_argument("--replay", action="store_true", help="check each score in flatland-rl")
    args = parser.parse_args()
    tests = defaultdict(list)
    for source in args.levels:
        for path in sorted(source.glob("*.pkl")) if source.is_dir() else [source]:
            tests[path.stem.split("_Level")[0]].append(path)
    means = [
        report(test, [play(args.env, args.player, p, args.options, args.replay) for p in paths])
        for test, paths in tests.items()
    ]
    report("mean", means)


if __name__ == "__main__":
    main()
