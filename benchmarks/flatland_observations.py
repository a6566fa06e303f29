"""Train-steps a second of CPU time, resets included, with each way to observe Flatland.

It runs the wrappers of docs/flatland-observations.md, and the flatland-rl of `make setup`.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from covey.envs import Worlds, make_game
from covey.envs.flatland import ObsBuilder, save_level

ROOT = Path(__file__).parents[1]
sys.path.append(str(next(ROOT.glob(".venv-reference/lib/*/site-packages"))))
from flatland.core.env_observation_builder import DummyObservationBuilder  # noqa: E402
from flatland.envs.observations import GlobalObsForRailEnv, TreeObsForRailEnv  # noqa: E402
from flatland.envs.persistence import RailEnvPersister  # noqa: E402
from flatland.envs.predictions import ShortestPathPredictorForRailEnv  # noqa: E402

BUILDERS = {
    "TreeObsForRailEnv": lambda: TreeObsForRailEnv(2, ShortestPathPredictorForRailEnv(30)),
    "GlobalObsForRailEnv": GlobalObsForRailEnv,
    "DummyObservationBuilder": DummyObservationBuilder,
}
FORWARD = 2


def in_flatland(path: Path, builder: object) -> float:
    env, _ = RailEnvPersister.load_new(path, obs_builder=builder)
    started, done = time.process_time(), {"__all__": False}
    env.reset(regenerate_rail=False, regenerate_schedule=False)
    while not done["__all__"]:
        done = env.step(dict.fromkeys(env.get_agent_handles(), FORWARD))[2]
    return env._elapsed_steps * len(env.agents) / (time.process_time() - started)


def in_covey(path: Path, count: int, **options: object) -> float:
    game = make_game("Flatland-v0", level=path, malfunctions="file", **options)
    worlds, actions = Worlds(game, count, seed=0), game.blank_actions(count) + FORWARD
    worlds.step(actions), worlds.observe()  # which compiles
    started = time.process_time()
    worlds.reset()
    while not worlds.over.any():
        worlds.observe(), worlds.step(actions)
    return np.sum(worlds.lengths) * len(game.agents) / (time.process_time() - started)


def main(folder: Path) -> None:
    page, manual = (ROOT / "docs" / "flatland-observations.md").read_text(encoding="utf-8"), {}
    for snippet in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(snippet, manual)
    path = folder / "level.pkl"
    drawn = Worlds(make_game("Flatland-v0", preset="Test_02"), 1, seed=0)
    save_level(drawn.state.levels[0], path)
    for name, make in BUILDERS.items():
        theirs, ours = in_flatland(path, make()), in_covey(path, 1, wrappers=[ObsBuilder(make)])
        print(f"{name}: {theirs:,.0f} in flatland-rl, {ours:,.0f} in ObsBuilder")
    ways = {name: {"wrappers": [manual[name]], "observation": "none"} for name in ("Ways", "Ahead")}
    for name, options in (ways | {"raw_tree": {"observation": "raw_tree"}}).items():
        one, many = (in_covey(path, count, **options) for count in (1, 64))
        print(f"{name}: {one:,.0f} in one world, {many:,.0f} in 64")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
