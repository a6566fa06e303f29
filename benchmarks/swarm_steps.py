"""Default Battle against MAgent2, with observations, and then with ten times the agents."""

from common import side_by_side  # isort: skip

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from magent2.environments import battle_v4

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.game import ACTING

STEPS, LARGE_MAP = 50, 145


def script(agents: int, worlds: int = 1) -> Any:
    return np.random.default_rng(0).integers(0, 21, (STEPS, worlds, agents))


def through_dicts(env: Any) -> Callable[[], float]:
    names = env.possible_agents
    actions = [dict(zip(names, step[0].tolist(), strict=True)) for step in script(len(names))]

    def work() -> int:
        env.reset(seed=1)
        return sum(len(env.step(step)[0]) for step in actions)

    return work


def as_arrays(count: int, **options: int) -> Callable[[], float]:
    worlds = Worlds(make_game("Battle-v0", **options), count, seed=0)
    actions = script(len(worlds.game.agents), count)

    def work() -> int:
        worlds.reset()
        done = 0
        for step in actions:
            done += np.count_nonzero(worlds.status() == ACTING)
            worlds.step(step)
            worlds.observe()
        return done

    return work


def main() -> None:
    contenders = {
        "MAgent2": through_dicts(battle_v4.parallel_env()),
        "PettingZoo face": through_dicts(parallel_env("Battle-v0")),
        "arrays, one world": as_arrays(1),
        "arrays, 8 worlds": as_arrays(8),
        f"PettingZoo face, map {LARGE_MAP}": through_dicts(
            parallel_env("Battle-v0", map_size=LARGE_MAP)
        ),
        f"arrays, one world, map {LARGE_MAP}": as_arrays(1, map_size=LARGE_MAP),
    }
    side_by_side(contenders, "agent-steps/s", 1.5)
    for size in (45, LARGE_MAP):
        tracemalloc.start()
        env = parallel_env("Battle-v0", map_size=size)
        env.reset(seed=0)
        env.step({})
        agents, peak = len(env.possible_agents), tracemalloc.get_traced_memory()[1]
        print(f"{agents:,} agents: at most {peak / agents:,.0f} bytes each")
        tracemalloc.stop()


if __name__ == "__main__":
    main()
