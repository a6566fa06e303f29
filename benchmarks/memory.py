"""PPO with and without `use_lstm`, on both paths, in a game that needs memory.

Each export then plays 1,000 unseen episodes. One answer in four is right by chance.
"""

import argparse
import sys
import time
from pathlib import Path

from learning import exported_after, played
from ray.rllib.algorithms.ppo import PPOConfig

from covey.envs import make_game
from covey.training import configure, start_ray

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from recall_game import Recall


def right_answers(arrays: bool, memory: bool, seed: int, steps: int) -> float:
    model = {"use_lstm": True, "lstm_cell_size": 32, "max_seq_len": 8} if memory else {}
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .training(lr=3e-3, train_batch_size_per_learner=1024, minibatch_size=256, num_epochs=4)
        .rl_module(model_config={"fcnet_hiddens": [32]} | model)
        .debugging(seed=seed)
    )
    with exported_after(configure(config, Recall, arrays=arrays), steps) as export:
        return float(played(export, make_game(Recall), 1000).returns.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--steps", type=int, default=12_288, help="env steps in each run")
    args = parser.parse_args()
    start_ray(log_to_driver=False)
    for arrays in (True, False):
        for memory in (True, False):
            started = time.process_time()
            shares = [right_answers(arrays, memory, seed, args.steps) for seed in range(args.seeds)]
            print(
                f"arrays={arrays!s:<6}use_lstm={memory!s:<6}right answers",
                *(f"{share:.3f}" for share in shares),
                f"({(time.process_time() - started) / args.seeds:.0f} CPU seconds a run)",
                flush=True,
            )


if __name__ == "__main__":
    main()
