"""halite_imitation, and then PPO from its weights, mostly against `miner`s.

covey train halite_ppo --minutes 30
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.experiments import halite_imitation
from covey.experiments.halite_imitation import GAME, GAMMA, MODEL
from covey.training import Run, configure, run_as_script

MINUTES = 30


def ppo_from(weights: object) -> PPOConfig:
    """halite_selfplay shares these settings."""
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .training(
            lr=[[0, 2e-4], [500_000, 5e-5]],
            train_batch_size_per_learner=2048,
            minibatch_size=128,
            num_epochs=1,
            gamma=GAMMA,
            lambda_=0.9,
            entropy_coeff=0.001,
            use_kl_loss=False,
            clip_param=0.2,
            grad_clip=1.0,
        )
        .rl_module(model_config=MODEL | {"weights": weights})
        .reporting(metrics_num_episodes_for_smoothing=32)
    )


def train(run: Run) -> None:
    config = ppo_from(run.warm_start(halite_imitation.train, MINUTES, share=0.3))
    # The quiet games keep it good at farming, which the crowded ones never reward.
    options = run.options_over(**GAME, opponents=["miner"] * 7 + ["idle"])
    options.pop("replays", None)
    configure(config, "Halite-v0", arrays=True, **options)
    tune.run("PPO", config=config, **run.tune_settings(config, MINUTES))


if __name__ == "__main__":
    run_as_script(__file__)
