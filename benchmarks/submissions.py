"""Four trivial Kaggle bots: a game here against Kaggle's `env.run`, and memory over 1,000 games."""

import common  # noqa: F401  # isort: skip

import itertools
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from covey.evaluation.scoring import Entrant, evaluate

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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (bot := Path(folder, "bot.py")).write_text(BOT)

        def play(games: int, progress: Callable[[int, int], None], **options: int) -> None:
            players = [Entrant("bot", str(bot), {})] * 4
            results = evaluate("Halite-v0", options, players, games, progress=progress)
            assert not any(player["failures"] for player in results["players"])

        marks: list[float] = []
        play(12, lambda *_: marks.append(time.perf_counter()))
        ours = statistics.median(b - a for a, b in itertools.pairwise(marks))
        run = subprocess.run([REFERENCE, "-c", KAGGLE, bot], capture_output=True, check=True)
        steps, theirs = map(float, run.stdout.split()[-2:])
        print(f"A game of {steps:.0f} steps: {ours:.3f} s here, {theirs:.2f} s in env.run")
        print(f"That is {theirs / ours:.1f}x")

        def watch(done: int, total: int) -> None:
            if done in (100, 500, 1000):
                print(f"{megabytes():.1f} MB after {done:,} games")

        play(1000, watch, episode_steps=20)


if __name__ == "__main__":
    main()
