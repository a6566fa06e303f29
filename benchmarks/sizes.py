"""Time and memory of each game at its usual size and at about ten times that."""

from common import keep, timed  # isort: skip

import statistics
import tracemalloc
from typing import Any

import numpy as np

from covey.core.bots import built_in_bots
from covey.envs import Worlds, make_game

STEPS = 200
_GRID = {"scenario": "random_grid", "side_probability": 1}
_RAIL = {"max_rail_pairs_in_city": 2, "regenerate_rail": False, "regenerate_schedule": False}
#: For each game: the built-in player, the worlds in a batch, and options by size.
GAMES: dict[str, tuple[str, int, dict[str, dict[str, Any]]]] = {
    "Pursuit-v0": (
        "random",
        64,
        {
            "49 nodes, 4 defenders": _GRID | {"grid_size": 7, "num_defenders": 4},
            "484 nodes, 4 defenders": _GRID | {"grid_size": 22, "num_defenders": 4},
        },
    ),
    "Flatland-v0": (
        "shortest_path",
        1,
        {
            "50 trains, 50×50": _RAIL | {"n_agents": 50, "x_dim": 50, "y_dim": 50, "n_cities": 5},
            "500 trains, 158×158": _RAIL
            | {"n_agents": 500, "x_dim": 158, "y_dim": 158, "n_cities": 50},
        },
    ),
    "Halite-v0": (
        "miner",
        4,
        {"21×21": {}, "64×64": {"size": 64, "starting_halite": 223_000}},
    ),
    "Battle-v0": ("random", 1, {"162 agents": {}, "1,682 agents": {"map_size": 145}}),
}


def play(worlds: Worlds, actions: np.ndarray) -> None:
    worlds.reset(worlds.step(actions)[1])
    worlds.observe()
    worlds.legal()


def script(id: str, player: str, count: int, options: dict[str, Any]) -> list[np.ndarray]:
    """The actions of `player` in the first steps, so that choosing them is not timed."""
    game = make_game(id, **options)
    worlds, rows, steps = Worlds(game, count, seed=0), np.arange(count), []
    bots = built_in_bots(game, player)
    memories = [bot.allocate(count) for bot in bots]
    for bot, memory in zip(bots, memories, strict=True):
        bot.reset(memory, game.full_state(worlds.state), rows, rows.astype(np.uint64))
    for _ in range(STEPS):
        actions = game.full.blank_actions(count)
        for bot, memory in zip(bots, memories, strict=True):
            bot.act(memory, game.full_state(worlds.state), actions)
        steps.append(actions[:, game.seats])
        play(worlds, steps[-1])
    return steps


def measure(id: str, player: str, count: int, options: dict[str, Any]) -> tuple[float, float]:
    """Seconds for one world's step, and the peak bytes of the game with its batch."""
    steps = script(id, player, count, options)

    def work() -> int:
        worlds = Worlds(game, count, seed=0)
        for actions in steps:
            play(worlds, actions)
        return count * STEPS

    tracemalloc.start()
    game = make_game(id, **options)
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    rate = timed(work, 1)
    return 1 / statistics.median(rate() for _ in range(3)), peak


def main() -> None:
    for id, (player, count, sizes) in GAMES.items():
        for size, options in sizes.items():
            seconds, peak = measure(id, player, count, options)
            print(f"{id:<14}{size:<26}{seconds * 1e6:>10.1f} µs a step{peak / 2**20:>8.1f} MB")
            keep("size", game=id, size=size, worlds=count, seconds=seconds, peak=peak)


if __name__ == "__main__":
    main()
