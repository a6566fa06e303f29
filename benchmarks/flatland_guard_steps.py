"""A guarded step against flatland-rl's unguarded one: 50 trains, and the same moves in both."""

import common  # noqa: F401  # isort: skip

import tempfile
from pathlib import Path

import numpy as np
from flatland_steps import ask_oracle, compare

from covey.envs import Worlds, make_game
from covey.envs.flatland.options import PRESETS

ID = "FlatlandRobust-v1"


def shortest_path_episode(level: Path) -> tuple[list[list[int]], list[list[int]]]:
    """What the player proposed in each step, and what the guard let through."""
    game = make_game(ID, level=level, malfunctions="file", record=True)
    worlds, proposed, actions = Worlds(game, 1), [], game.blank_actions(1)
    bot = game.make_bot("shortest_path", range(len(game.agents)))
    while not game.over(worlds.state)[0]:
        bot.act(None, worlds.state, actions)
        proposed.append(np.ravel(actions).tolist())
        worlds.step(actions)
    return proposed, worlds.state.log[0, : len(proposed)].tolist()


def main(level: Path) -> None:
    settings = PRESETS["Test_03"] | {"max_rail_pairs_in_city": 2}
    ask_oracle([("generate", {"path": level, "seed": 0, **settings})])
    compare(level, *shortest_path_episode(level), ID)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "level.pkl"))
