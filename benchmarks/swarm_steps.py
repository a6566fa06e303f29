"""Default Battle against MAgent2, with observations."""

from common import Work, side_by_side, timed  # isort: skip

from typing import Any

import numpy as np
from magent2.environments import battle_v4

from covey.core.game import ACTING
from covey.envs import Worlds, make_game, parallel_env

STEPS = 50


def script(agents: int, worlds: int = 1) -> Any:
    return np.random.default_rng(0).integers(0, 21, (STEPS, worlds, agents))


def through_dicts(env: Any) -> Work:
    names = env.possible_agents
    actions = [dict(zip(names, step[0].tolist(), strict=True)) for step in script(len(names))]

    def work() -> int:
        env.reset(seed=1)
        return sum(len(env.step(step)[0]) for step in actions)

    return work


def as_arrays(count: int) -> Work:
    worlds = Worlds(make_game("Battle-v0"), count, seed=0)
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
        "MAgent2": timed(through_dicts(battle_v4.parallel_env())),
        "batch of 8": timed(as_arrays(8)),
        "parallel_env": timed(through_dicts(parallel_env("Battle-v0"))),
    }
    side_by_side("Battle", "agent-steps", contenders)


if __name__ == "__main__":
    main()
