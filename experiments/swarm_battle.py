"""One policy for both armies learns by PPO against itself and its past selves. It makes `trained`.

covey train swarm_battle --minutes 3 --out runs/battle
covey evaluate Battle-v0 runs/battle scripted --games 100
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import OpponentPool
from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    pool = OpponentPool(opponents=["self"] * 3, snapshots=3, snapshot_every=3, anchors=[])
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .multi_agent(policies={"army"}, count_steps_by="agent_steps")
        .training(
            lr=[[0, 3e-3], [25_000, 6e-4], [120_000, 2e-4]],  # by steps of a world
            gamma=0.9,
            lambda_=0.8,
            train_batch_size_per_learner=16_000,
            minibatch_size=1000,
            num_epochs=1,
            entropy_coeff=0.02,
            vf_loss_coeff=0.1,
            vf_clip_param=1000,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"temperature": 0.3})  # the export plays more surely than it trains
        .callbacks(pool)
        # By steps, so that the pool's snapshots come as often on any machine.
        .reporting(min_sample_timesteps_per_iteration=300_000, metrics_num_episodes_for_smoothing=8)
    )
    # Under the usual rewards a unit hardly minds dying, and gains little by wounding.
    rewards = {"attack_opponent_reward": 1, "dead_penalty": -1}
    options = run.options_over(observation="choices", max_cycles=60, **rewards)
    configure(config, "Battle-v0", arrays=True, **options)
    run.fill(config)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=3))


if __name__ == "__main__":
    run_as_script(__file__)
