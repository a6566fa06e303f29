"""`CoveyPolicy` in flatland-rl itself, which scores it by the ECML 2026 rewards.

It uses the flatland-rl on PYTHONPATH, or else that of `make setup`. The first episode on a level
has the file's own malfunctions, and each later one has others.
"""

import argparse
import importlib.metadata
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from covey.policies.flatland import CoveyPolicy

sys.path.append(str(next(Path(__file__).parents[1].glob(".venv-reference/lib/*/site-packages"))))
from flatland.envs.observations import FullEnvObservation
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rewards import ECML2026Rewards


def play(path: Path, policy: CoveyPolicy, episode: int) -> dict[str, float]:
    builder, rewards = FullEnvObservation(), ECML2026Rewards()
    env, _ = RailEnvPersister.load_new(path, obs_builder=builder, rewards=rewards)
    if episode:
        env.np_random = np.random.RandomState(episode)
    handles, done, deadlocked = env.get_agent_handles(), {"__all__": False}, set()
    returns, seen, started = np.zeros(len(handles)), [env], time.process_time()
    while not done["__all__"]:
        _, paid, done, _ = env.step(policy.act_many(handles, seen))
        returns += [float(paid[handle]) for handle in handles]
        deadlocked |= set(env.motion_check.deadlocked)
    limits = {"num_agents": len(handles), "max_episode_steps": env._max_episode_steps}
    return {
        "reward": env.rewards.normalize(*returns, **limits),
        "arrived": np.mean([agent.state.name == "DONE" for agent in env.agents]),
        "deadlocked": len(deadlocked),
        "seconds": time.process_time() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player")
    parser.add_argument("levels", nargs="+", type=Path)
    parser.add_argument("--settings", type=json.loads, default={}, help="the player's, as JSON")
    parser.add_argument("--episodes", type=int, default=4, help="on each level")
    args, rows = parser.parse_args(), {}
    print("flatland-rl", importlib.metadata.version("flatland-rl"))
    policy = CoveyPolicy(args.player, **args.settings)
    for path in args.levels:
        rows[path.stem] = [play(path, policy, episode) for episode in range(args.episodes)]
    rows["mean"] = [row for own in rows.values() for row in own]
    for name, own in rows.items():
        print(f"{name:<24}", *(f"{key} {np.mean([r[key] for r in own]):.4f}" for key in own[0]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
