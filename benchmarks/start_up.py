"""Seconds to import covey.envs and then to take a first step, each time in a new process."""

from common import keep  # isort: skip

import json
import os
import statistics
import subprocess
import sys
import tempfile

FIRST_STEP = """
import json, sys, time
began = time.perf_counter()
import covey.envs
imported = time.perf_counter()
env = covey.envs.parallel_env(sys.argv[1])
env.reset(seed=0)
env.step({agent: env.action_space(agent).sample() for agent in env.agents})
print(json.dumps([imported - began, time.perf_counter() - imported]))
"""


def first_step(id: str, cache: str) -> list[float]:
    command, env = [sys.executable, "-c", FIRST_STEP, id], os.environ | {"NUMBA_CACHE_DIR": cache}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


def main() -> None:
    for id in ("Pursuit-v0", "Flatland-v0", "Halite-v0", "Battle-v0"):
        with tempfile.TemporaryDirectory() as cache:
            cold = first_step(id, cache)[1]
            later = zip(*(first_step(id, cache) for _ in range(3)), strict=True)
            imported, warm = map(statistics.median, later)
        print(f"{id:<14}import {imported:.2f} s, first step {warm:.2f} s, compiling {cold:.1f} s")
        keep("start", game=id, imported=imported, warm=warm, cold=cold)


if __name__ == "__main__":
    main()
