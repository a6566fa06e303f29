"""One network for any map, by PPO against a best responder.

covey train pursuit_maps_ppo --minutes 10 --out runs/maps
covey evaluate Pursuit-v0 runs/maps --worst-case --set scenario=grid7_open
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=1024)
        .training(
            lr=[[0, 1e-2], [300_000, 2e-3], [3_000_000, 3e-4]],
            gamma=1,
            lambda_=0.8,
            train_batch_size_per_learner=8192,
            minibatch_size=1024,
            num_epochs=2,
            entropy_coeff=0.003,
            use_kl_loss=False,
            clip_param=0.2,
        )
        # The signal does the mixing, and chance beside it would only open holes.
        .rl_module(model_config={"fcnet_hiddens": [32, 32], "temperature": 0})
        .reporting(
            min_sample_timesteps_per_iteration=60_000, metrics_num_episodes_for_smoothing=2000
        )
    )
    options = run.options_over(
        scenario="random_maps", attacker="best_response", observation="choices"
    )
    configure(config, "Pursuit-v0", arrays=True, **options)
    run.fill(config)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
