"""Simulations a second in real games, beside another commit's: python search_games.py COMMIT.

Both trees of code take turns, each in a process of its own.
"""

from common import ROOT, Timer, Work, side_by_side, timed  # isort: skip

import io
import os
import subprocess
import sys
import tarfile
from typing import Any

import numpy as np

from covey.envs import Worlds, make_game
from covey.policies import MCTSModule
from covey.policies.search.settings import SearchSettings


def episodes(game: Any, config: dict[str, Any], count: int, search: dict[str, Any]) -> Work:
    """A move in each of `count` worlds, by an untrained network."""
    spaces = game.groups[0].observation_space, game.groups[0].action_space()
    config["game"] = game.source, game.options.given()
    module = MCTSModule(observation_space=spaces[0], action_space=spaces[1], model_config=config)
    bots = module.bots(game.seats.tolist(), SearchSettings().changed(**search), 1.0, explore=True)
    worlds, memory = Worlds(game, count, seed=0), (np.arange(count, dtype=np.uint64),)
    actions = np.zeros((count, len(game.full.agents), 1), np.int64)

    def work() -> float:
        for bot in bots:
            bot.act(memory, game.full_state(worlds.state), actions)
        worlds.reset(worlds.step(actions[:, game.seats])[1])
        return count * search["simulations"]

    return work


def in_pursuit(count: int, **search: Any) -> Work:
    """grid7, with the network of the experiment `pursuit_nsgzero`."""
    config = {"fcnet_hiddens": [96, 64], "mcts": {"teams": ["defenders"], "opponents": "model"}}
    return episodes(make_game("Pursuit-v0", scenario="grid7", signals=2), config, count, search)


def in_connect_four(count: int, **search: Any) -> Work:
    """With the network of the experiment `connect_four_alphazero`."""
    game = make_game("classic/connect_four_v3")
    config = {"conv_filters": [[32, 3, 1]] * 3, "fcnet_hiddens": [64]}
    return episodes(game, config | {"mcts": {"teams": list(game.teams)}}, count, search)


CASES = {
    "grid7, 256 trees of 16": lambda: in_pursuit(256, root="gumbel", simulations=16),
    "grid7, one tree of 800": lambda: in_pursuit(1, simulations=800),
    "Connect Four, one tree of 800": lambda: in_connect_four(1, simulations=800),
}


def in_a_process(case: str, path: str) -> Timer:
    def rate() -> float:
        command, env = [sys.executable, __file__, case], os.environ | {"PYTHONPATH": path}
        return float(
            subprocess.run(command, env=env, capture_output=True, check=True).stdout.split()[-1]
        )

    return rate


def main(argument: str) -> None:
    if argument in CASES:
        print(timed(CASES[argument](), 4)())
        return
    folder = ROOT / "build" / "commits" / argument
    archive = subprocess.run(
        ["git", "archive", argument], cwd=ROOT, capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "covey", filter="data")
    for case in CASES:
        pair = {argument: in_a_process(case, str(folder)), "now": in_a_process(case, "")}
        side_by_side(case, "simulations", pair)


if __name__ == "__main__":
    main(sys.argv[1])
