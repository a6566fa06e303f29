"""covey against flatland-rl on one core: 50 trains on 50x50, with the same level and actions."""

from common import Timer, Work, side_by_side, timed  # isort: skip

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from flatland_parity import ask_oracle, play_here

from covey.envs import Worlds, make_game, parallel_env

SETTINGS = {
    **{"n_agents": 50, "x_dim": 50, "y_dim": 50, "n_cities": 5},
    **{"max_rail_pairs_in_city": 2, "malfunction_interval": 4500},
}
BATCH = 64


def arrays(level: Path, actions: list[list[int]], count: int, view: str, id: str) -> Work:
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


def pettingzoo(level: Path, actions: list[list[int]], view: str, id: str) -> Work:
    env = parallel_env(id, level=level, malfunctions="file", observation=view)
    joints = [dict(zip(env.possible_agents, joint, strict=True)) for joint in actions]

    def work() -> int:
        env.reset()
        for joint in joints:
            env.step(joint)
        return len(joints)

    return work


def theirs(name: str, **job: Any) -> Timer:
    return lambda: float(ask_oracle([(name, job)])[0]["rate"])


def compare(level: Path, ours: list[list[int]], taken: list[list[int]], id: str) -> None:
    """`taken` is what comes of the actions `ours` in the game `id`."""
    for kind, view in (("no observations", "none"), ("trees", "tree")):
        contenders = {
            "flatland-rl": theirs("time_steps", level=level, actions=taken, trees=view == "tree"),
            f"batch of {BATCH}": timed(arrays(level, ours, BATCH, view, id)),
            "parallel_env": timed(pettingzoo(level, ours, view, id)),
        }
        side_by_side(f"{id.removesuffix('-v0')}, {kind}", "steps", contenders)


def main(level: Path) -> None:
    ask_oracle([("generate", {"path": level, "seed": 0, **SETTINGS})])
    actions = play_here(level, "sensible")[0][1]["actions"]
    compare(level, actions, actions, "Flatland-v0")
    fresh = Worlds(make_game("Flatland-v0", **SETTINGS), 1, seed=0)
    contenders = {
        "flatland-rl": theirs("time_levels", count=5, **SETTINGS),
        "generator": timed(lambda: fresh.reset() or 1),
    }
    side_by_side("Flatland, new levels", "levels", contenders)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "level.pkl"))
