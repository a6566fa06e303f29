"""Memory over an episode and 1,000 resets of Test_14: `flatland_memory.py [LEVEL]`. Linux only."""

import resource
import sys
from pathlib import Path

from covey.envs import parallel_env
from covey.policies import load_player


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    env = parallel_env(
        "Flatland-v0", **({"level": sys.argv[1:]} if sys.argv[1:] else {"preset": "Test_14"})
    )
    observations, _ = env.reset(seed=0)
    player = load_player("shortest_path", env)
    player.reset(seed=0)
    while env.agents:
        observations = env.step(player.act(observations))[0]
    print(f"after an episode of {len(env.possible_agents)} trains: {resident_megabytes():.0f} MB")
    for resets in range(1, 1001):
        env.reset()
        env.step({})
        if resets % 250 == 0 or resets == 50:
            print(f"after {resets} resets: {resident_megabytes():.0f} MB")
    print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
