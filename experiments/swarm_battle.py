"""Two armies learn by PPO against each other, with one policy a team.

covey train swarm_battle --minutes 15
covey evaluate Battle-v0 runs/NAME/policy random --games 100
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
            gamma=0.95,
            lambda_=0.9,
            train_batch_size_per_learner=16_000,
            minibatch_size=1000,
            num_epochs=4,
            entropy_coeff=0.003,
            vf_loss_coeff=0.25,
            use_kl_loss=False,
            clip_param=0.2,
        )
        # Without the empty conv_filters, the network starts with two convolutions.
        .rl_module(
            model_config={"fcnet_hiddens": [64, 64], "conv_filters": [], "vf_share_layers": True}
        )
        .reporting(min_time_s_per_iteration=2, metrics_num_episodes_for_smoothing=8)
    )
    # With the usual reward for a hit, both armies learn never to attack before they learn to aim.
    options = run.options_over(attack_opponent_reward=1, max_cycles=150)
    configure(config, "Battle-v0", arrays=True, **options)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=15))


if __name__ == "__main__":
    run_as_script(__file__)
