"""PPO defenders against the random attacker.

covey train pursuit_ppo --minutes 2 --set scenario=grid7
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=512)
        .training(
            # Left high, it would shake a policy that already wins every game.
            lr=[[0, 4e-3], [500_000, 4e-3], [2_000_000, 2e-4]],
            train_batch_size_per_learner=4096,
            minibatch_size=4096,  # large enough to share among threads
            num_epochs=3,
            lambda_=0.9,
            entropy_coeff=0.01,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .reporting(min_time_s_per_iteration=2, metrics_num_episodes_for_smoothing=1000)
    )
    configure(config, "Pursuit-v0", arrays=True, **run.options)
    run.fill(config, runners=0)  # learning takes most of the time, so the cores go to that
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=2))


if __name__ == "__main__":
    run_as_script(__file__)
