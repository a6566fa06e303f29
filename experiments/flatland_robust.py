"""PPO steers each train, step by step, behind the `booked` guard, on crowded levels.

covey train flatland_robust --out runs/steer
covey evaluate FlatlandRobust-v1 runs/steer shortest_path --set preset=Test_04
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .training(
            lr=[[0, 2e-3], [1_000_000, 5e-4], [4_000_000, 1e-4]],
            train_batch_size_per_learner=1024,
            minibatch_size=1024,
            num_epochs=1,
            # The reward is the change in all that a train's booking will cost, so it already
            # looks ahead. Adding later ones lets "never stop" win before anything else is learned.
            gamma=0.0,
            lambda_=0.0,
            entropy_coeff=0.005,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"fcnet_hiddens": [32, 32], "temperature": 0})
        .reporting(min_time_s_per_iteration=10)
    )
    options = {"observation": "booking", "reward": "booking", "actions": "routes", "ask": "choices"}
    levels = {} if "level" in run.options else {"preset": "Test_04"}
    configure(config, "FlatlandRobust-v1", arrays=True, **run.options_over(**options, **levels))
    run.fill(config, runners=8)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
