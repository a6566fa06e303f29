"""What an empty GameWrapper costs, in a batch and through PettingZoo, with observations."""

from common import Work, keep  # isort: skip

import statistics
import time
from typing import Any

import numpy as np

from covey.envs import GameWrapper, Worlds, make_game, parallel_env

#: The worlds in a batch, as in each game's own benchmark.
GAMES = {"Pursuit-v0": 1024, "Flatland-v0": 64, "Halite-v0": 64, "Battle-v0": 8}
STEPS, SECONDS = 5, 2


def batch(id: str, wrappers: list[Any]) -> Work:
    worlds = Worlds(make_game(id, wrappers=wrappers), GAMES[id], seed=0)
    actions = worlds.game.blank_actions(worlds.count)

    def work() -> int:
        for _ in range(STEPS):
            worlds.reset(worlds.step(actions)[1])
            worlds.observe()
            worlds.legal()
        return STEPS

    return work


def pettingzoo(id: str, wrappers: list[Any]) -> Work:
    env = parallel_env(id, wrappers=wrappers)
    env.reset(seed=0)
    action = 0 if env.game.units == 1 else np.zeros(env.game.units, np.int64)

    def work() -> int:
        for _ in range(STEPS):
            env.step(dict.fromkeys(env.agents, action))
            if not env.agents:
                env.reset()
        return STEPS

    return work


def extra_time(plain: Work, wrapped: Work) -> float:
    """The median over many short turns, in which both play the same steps."""
    ratios, stop = list[float](), time.process_time() + SECONDS
    while time.process_time() < stop or len(ratios) < 20:
        seconds = {}
        for work in (plain, wrapped)[:: 1 if len(ratios) % 2 else -1]:
            started = time.process_time()
            work()
            seconds[work] = time.process_time() - started
        ratios.append(seconds[wrapped] / seconds[plain])
    return statistics.median(ratios) - 1


def main() -> None:
    for id in GAMES:
        costs = {
            way.__name__: extra_time(way(id, []), way(id, [GameWrapper]))
            for way in (batch, pettingzoo)
        }
        print(f"{id:<14}", *(f"{name} {cost:+.1%}" for name, cost in costs.items()), flush=True)
        keep("wrapper", game=id, **costs)


if __name__ == "__main__":
    main()
