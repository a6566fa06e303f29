"""Predators learn to corner and tag prey that learn to escape, by PPO with one policy a team.

covey train swarm_pursuit --minutes 5
covey evaluate AdversarialPursuit-v0 runs/NAME/policy random scripted --games 100
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .multi_agent(count_steps_by="agent_steps")
        .training(
            lr=1e-3,
            gamma=0.9,
            lambda_=0.8,
            train_batch_size_per_learner=16_000,
            minibatch_size=1000,
            num_epochs=3,
            entropy_coeff=0.02,
            vf_loss_coeff=0.25,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(
            model_config={"fcnet_hiddens": [64, 64], "conv_filters": [], "vf_share_layers": True}
        )
        .reporting(min_time_s_per_iteration=2, metrics_num_episodes_for_smoothing=8)
    )
    # Under the usual penalty, predators give up tagging before they learn to aim.
    options = run.options_over(tag_penalty=-0.05, max_cycles=100)
    configure(config, "AdversarialPursuit-v0", arrays=True, **options)
    run.fill(config, runners=0)  # learning takes most of the time, so the cores go to that
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
