"""PPO from scratch against three `miner`s. Each ship and shipyard scores its own choices.

covey train halite_ppo --minutes 5 --out runs/halite
covey evaluate Halite-v0 runs/halite miner miner miner --games 100
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script

# halite_selfplay shares these and `ppo`.
GAME = {"observation": "choices", "reward": "net_worth", "reward_scale": 0.005}


def ppo() -> PPOConfig:
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=48)
        .multi_agent(count_steps_by="agent_steps")
        .training(
            lr=[[0, 4e-3], [300_000, 1e-3], [1_000_000, 3e-4]],
            train_batch_size_per_learner=768,
            minibatch_size=48,  # turns of a player, each with some twenty units
            num_epochs=1,
            gamma=0.98,
            lambda_=0.85,
            entropy_coeff=0.003,
            vf_loss_coeff=0.5,
            vf_clip_param=1000,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"temperature": 0})  # the export takes each unit's best choice
        .reporting(min_sample_timesteps_per_iteration=30_000, metrics_num_episodes_for_smoothing=32)
    )


def train(run: Run) -> None:
    config = ppo()
    configure(config, "Halite-v0", arrays=True, **run.options_over(**GAME, opponents="miner"))
    run.fill(config, overlap=False)  # as it was measured: every batch is on-policy
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
