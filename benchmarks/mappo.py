"""MAPPO against independent PPO in Flatland, where a train sees only the track ahead of it.

Both get the same steps and settings. Each export then plays the same 200 unseen levels. Intervals
are 95%, by Student's t over the seeds, and the lead is paired by seed.
"""

import argparse
import time

import numpy as np
from learning import exported_after, played
from ray.rllib.algorithms.ppo import PPOConfig
from scipy import stats

from covey.envs import make_game
from covey.training import configure, start_ray

OPTIONS = {"preset": "Test_02", "n_agents": 10}
OPTIONS |= {"observation": "traffic", "actions": "routes", "ask": "choices", "reward": "arrival"}


def share_arrived(central: bool, seed: int, steps: int) -> float:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=64)
        .training(lr=1e-3, train_batch_size_per_learner=4096, minibatch_size=1024, num_epochs=2)
        .training(gamma=1.0, lambda_=0.8, entropy_coeff=0.003, use_kl_loss=False, clip_param=0.2)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "central_critic": central})
        .debugging(seed=seed)
    )
    game = make_game("Flatland-v0", **OPTIONS)
    with exported_after(configure(config, game.id, arrays=True, **OPTIONS), steps) as export:
        return float(game.metrics(played(export, game, 200).state)["arrived"].mean())


def with_interval(values: np.ndarray) -> str:
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    return f"{values.mean():.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--steps", type=int, default=204_800, help="env steps in each run")
    args = parser.parse_args()
    start_ray(log_to_driver=False)
    shares = np.zeros((2, args.seeds))
    for seed in range(args.seeds):
        for central, name in enumerate(("independent PPO", "MAPPO")):
            started = time.process_time()
            shares[central, seed] = share = share_arrived(bool(central), seed, args.steps)
            seconds = time.process_time() - started
            print(f"seed {seed} {name:<16}arrived {share:.3f} in {seconds:.0f} CPU s", flush=True)
    print("independent PPO", with_interval(shares[0]))
    print("MAPPO          ", with_interval(shares[1]))
    print("MAPPO's lead   ", with_interval(shares[1] - shares[0]))


if __name__ == "__main__":
    main()
