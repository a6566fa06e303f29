"""Pursuit's batch against its PettingZoo environment, both with observations, masks and resets."""

from common import side_by_side, timed  # isort: skip

import numpy as np

from covey.envs import Worlds, make_game, parallel_env

STEPS, WORLDS = 100, 1024


def main() -> None:
    env = parallel_env("Pursuit-v0", scenario="grid7")
    env.reset(seed=0)
    worlds = Worlds(make_game("Pursuit-v0", scenario="grid7"), WORLDS, seed=0)
    agents = env.possible_agents
    actions = np.random.default_rng(0).integers(0, 4, (STEPS, WORLDS, len(agents)))
    by_agent = [dict(zip(agents, step[0].tolist(), strict=True)) for step in actions]

    def pettingzoo() -> int:
        for step in by_agent:
            env.step(step)
            if not env.agents:
                env.reset()
        return STEPS * len(agents)

    def batch() -> int:
        for step in actions:
            _, ended = worlds.step(step)
            worlds.reset(ended)
            worlds.observe()
            worlds.legal()
        return actions.size

    contenders = {"covey's parallel_env": timed(pettingzoo), f"batch of {WORLDS:,}": timed(batch)}
    side_by_side("Pursuit", "agent-steps", contenders)


if __name__ == "__main__":
    main()
