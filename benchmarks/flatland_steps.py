"""covey against flatland-rl on one core: 50 trains on 50x50, with the same level and actions."""

import common  # noqa: F401  # isort: skip

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from covey.envs import Worlds, make_game, parallel_env

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_parity import ask_oracle, play_here

SETTINGS = {
    **{"n_agents": 50, "x_dim": 50, "y_dim": 50, "n_cities": 5},
    **{"max_rail_pairs_in_city": 2, "malfunction_interval": 4500},
}
ROUNDS, SECONDS, BATCH = 3, 1.0, 64


def rate(work: Callable[[], int]) -> float:
    done, started = 0, time.process_time()
    while (elapsed := time.process_time() - started) < SECONDS:
        done += work()
    return done / elapsed


def arrays(
    level: Path, actions: list[list[int]], count: int, view: str, id: str = "Flatland-v0"
) -> Callable[[], int]:
    """Whole episodes, each with its reset."""
    game = make_game(id, level=level, malfunctions="file", observation=view)
    worlds, joints = Worlds(game, count), np.repeat(np.array(actions)[:, None], count, axis=1)

    def work() -> int:
        worlds.reset()
        for joint in joints:
            worlds.step(joint)
            if view != "none":
                worlds.observe()
        return count * len(joints)

    return work


def face(
    level: Path, actions: list[list[int]], view: str, id: str = "Flatland-v0"
) -> Callable[[], int]:
    env = parallel_env(id, level=level, malfunctions="file", observation=view)
    joints = [dict(zip(env.possible_agents, joint, strict=True)) for joint in actions]

    def work() -> int:
        env.reset()
        for joint in joints:
            env.step(joint)
        return len(joints)

    return work


def compare(title: str, job: tuple[str, dict], ours: dict[str, Callable[[], int]]) -> None:
    """The contenders take turns, and each one's median counts."""
    rates: dict[str, list[float]] = {name: [] for name in ("flatland-rl", *ours)}
    for work in ours.values():
        work()
    for _ in range(ROUNDS):
        rates["flatland-rl"].append(float(ask_oracle([job])[0]["rate"]))
        for name, work in ours.items():
            rates[name].append(rate(work))
    print(title)
    for name, values in rates.items():
        median = statistics.median(values)
        ratio = median / statistics.median(rates["flatland-rl"])
        print(f"  {name:<24}{median:>12,.1f}/s{ratio:>9.1f}x", flush=True)


def main(level: Path) -> None:
    ask_oracle([("generate", {"path": level, "seed": 0, **SETTINGS})])
    actions = play_here(level, "sensible")[0][1]["actions"]
    for title, view in (("Steps, no observations", "none"), ("Steps, depth-2 trees", "tree")):
        ours = {
            f"batch of {BATCH}": arrays(level, actions, BATCH, view),
            "batch of 1": arrays(level, actions, 1, view),
            "PettingZoo face": face(level, actions, view),
        }
        job = {"level": level, "actions": actions, "trees": view == "tree"}
        compare(title, ("time_steps", job), ours)
    fresh = Worlds(make_game("Flatland-v0", **SETTINGS), 1, seed=0)
    job = {"count": 5, **SETTINGS}
    compare("New levels", ("time_levels", job), {"covey": lambda: fresh.reset() or 1})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "level.pkl"))
