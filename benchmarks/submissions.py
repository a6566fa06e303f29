"""Four trivial Kaggle bots: a game's CPU time at each level of confinement, and memory."""

import common  # noqa: F401  # isort: skip

import contextlib
import ctypes
import itertools
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from covey.evaluation.scoring import evaluate
from covey.evaluation.submissions.process import Limits
from covey.policies import PlayerSpec

LEVELS = {"default": None, "--no-sandbox": False, "--sandbox": True}
PR_SET_CHILD_SUBREAPER = 36
REFERENCE = Path(__file__).parents[1] / ".venv-reference" / "bin" / "python"
BOT = """
def agent(obs):
    return {ship: "NORTH" for ship in obs.players[obs.player][2]}
"""
KAGGLE = """
import sys, time
from kaggle_environments import make
for _ in range(2):
    env, began = make("halite"), time.process_time()
    env.run([sys.argv[1]] * 4)
print(len(env.steps), time.process_time() - began)
"""


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def cpu_seconds() -> float:
    """Of this process and of all that it started, which must be ending."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def play(
    bot: PlayerSpec,
    games: int,
    progress: Callable[[int, int], None],
    limits: Limits,
    **options: Any,
) -> None:
    results = evaluate("Halite-v0", options, [bot] * 4, games, progress=progress, limits=limits)
    assert not any(player["failures"] for player in results["players"])


def seconds_a_game(bot: PlayerSpec, limits: Limits) -> float:
    marks: list[float] = []
    play(bot, 5, lambda *_: marks.append(cpu_seconds()), limits)
    return statistics.median(b - a for a, b in itertools.pairwise(marks))


def main() -> None:
    # A warden outlives its parent. Only as this process's child is its time counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder:
        (bot := Path(folder, "bot.py")).write_text(BOT)
        for level, sandbox in LEVELS.items():
            ours, named = (
                seconds_a_game(PlayerSpec(bot, {"python": python}), Limits(sandbox=sandbox))
                for python in (None, str(REFERENCE))
            )
            print(f"{level}: {ours:.3f} s of CPU a game, {named:.3f} s with --python")
        run = subprocess.run([REFERENCE, "-c", KAGGLE, bot], capture_output=True, check=True)
        steps, theirs = map(float, run.stdout.split()[-2:])
        print(f"Kaggle's env.run: {theirs:.2f} s for the same {steps:.0f} steps")

        def watch(done: int, total: int) -> None:
            cpu_seconds()  # reaps the wardens
            if done in (100, 500, 1000):
                print(f"{megabytes():.1f} MB after {done:,} games")

        play(PlayerSpec(bot), 1000, watch, Limits(), episode_steps=20)


if __name__ == "__main__":
    main()
