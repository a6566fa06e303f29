"""How near PSRO comes to known mixed equilibria.

python benchmarks/psro.py [SEEDS]

Each iteration adds a new network's best response to the pool's mixture. The mixture then plays,
and its moves are counted. `sampled` members draw their moves, so their payoffs are noisy.
"""

import sys
import time
from typing import Any

import common  # noqa: F401 (one core, and the games of the tests)
import numpy as np
from matrix_games import BiasedRps, Inspection, frequencies
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import OpponentPool
from covey.training import configure, start_ray

ITERATIONS, GAMES = 8, 40_000
MEMBERS: dict[str, dict[str, Any]] = {
    "greedy": {"player": {"temperature": 0}, "payoff_games": 1},
    "sampled": {"payoff_games": 1000},
}


def distance(game: Any, members: str, seed: int) -> float:
    """The largest difference between a move's frequency and its chance in the equilibrium."""
    pool = OpponentPool(
        draw="nash",
        snapshots=1,
        exploiters=ITERATIONS,
        exploit_every=1,
        exploit_iterations=4,
        exploit_from="scratch",
        anchors=[],
        **MEMBERS[members],
    )
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=512)
        .training(lr=0.03, train_batch_size_per_learner=512, minibatch_size=256, num_epochs=2)
        .training(use_kl_loss=False)
        .rl_module(model_config={"fcnet_hiddens": [16]})
        .debugging(seed=seed)
        .callbacks(pool)
    )
    algorithm = configure(config, game, arrays=True).build_algo()
    for _ in range(ITERATIONS):
        algorithm.train()
    played = frequencies(OpponentPool.mixture(algorithm), game, GAMES)
    algorithm.stop()
    pairs = zip(played, game.equilibrium, strict=True)
    return max(np.abs(own[: len(wanted)] - wanted).max() for own, wanted in pairs)


if __name__ == "__main__":
    start_ray(log_to_driver=False)
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 5)
    for game in (BiasedRps, Inspection):
        for members in MEMBERS:
            began, found = time.process_time(), [distance(game, members, seed) for seed in seeds]
            each = (time.process_time() - began) / len(seeds)
            print(
                f"{game.__name__:<12}{members:<9}mean {np.mean(found):.3f}  worst {max(found):.3f}"
                f"  {each:.1f} CPU seconds a seed",
                flush=True,
            )
