"""PPO learns which trains should go first under the `reserved` guard, on Test_03 levels.

covey train flatland_meta
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import PairedSeedRunner, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        # A level decides its score far more than priorities do, so each is played several times.
        .env_runners(
            env_runner_cls=PairedSeedRunner, num_env_runners=0, num_envs_per_env_runner=128
        )
        .training(
            lr=[[0, 2e-3], [60_000, 3e-4]],
            train_batch_size_per_learner=128,  # episodes
            minibatch_size=None,
            num_epochs=2,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"fcnet_hiddens": [32], "temperature": 0})
        .reporting(min_time_s_per_iteration=10, metrics_num_episodes_for_smoothing=1000)
    )
    # Paid only its own return, every train would ask for the highest priority.
    form = {"team_reward": True, "reward": "arrival"}
    levels = {} if "level" in run.options else {"preset": "Test_03"}
    configure(config, "FlatlandMeta-v0", arrays=True, **run.options_over(**form, **levels))
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
