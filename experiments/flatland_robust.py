"""PPO routes trains behind the `reserved` guard, on generated Test_03 levels.

covey train flatland_robust
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=48)
        .training(
            lr=1e-3,
            train_batch_size_per_learner=4096,  # steps of a world, each with some 20 decisions
            minibatch_size=2048,
            num_epochs=1,
            gamma=1.0,
            # Most decisions change nothing, and a long trace would bury the rest in their noise.
            lambda_=0.6,
            entropy_coeff=0.003,
            use_kl_loss=False,
            clip_param=0.2,
        )
        # The export takes each train's likeliest action.
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "temperature": 0})
        .reporting(min_time_s_per_iteration=10, metrics_num_episodes_for_smoothing=200)
    )
    # The official reward alone would pay for cancelling trains, so an arrival earns a bonus.
    form = {"observation": "traffic", "actions": "routes", "ask": "choices", "reward": "arrival"}
    levels = {} if "level" in run.options else {"preset": "Test_03"}
    configure(config, "FlatlandRobust-v0", arrays=True, **run.options_over(**form, **levels))
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
