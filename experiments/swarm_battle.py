"""One policy for both armies learns by PPO in a league, on whole games. It makes `trained`.

covey train swarm_battle --minutes 3 --out runs/battle
covey evaluate Battle-v0 runs/battle scripted --games 100
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import OpponentPool
from covey.envs.swarm.sparring import Sparring
from covey.training import Run, configure, run_as_script

# A wound pays as a kill does, so that no unit waits for the last blow. With a much dearer death
# both armies learn to stand off, and then lose to any that attacks.
REWARDS = {
    "attack_opponent_reward": 5,
    "attack_penalty": -0.5,
    "dead_penalty": -13,
    "search_reward": 0.5,
}


def train(run: Run) -> None:
    pool = OpponentPool(
        opponents=["self", *[Sparring] * 5],  # it is soon beaten, and then seldom drawn
        draw="hardest",
        snapshots=3,
        snapshot_every=4,
        exploiters=4,
        exploit_every=12,
        exploit_iterations=5,
        exploit_from=["scratch", "learner"],
        anchors=[],
    )
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=48)
        .multi_agent(policies={"army"}, count_steps_by="agent_steps")
        .training(
            lr=[[0, 6e-3], [30_000, 1.5e-3], [250_000, 6e-4], [450_000, 1e-4]],  # by env steps
            gamma=0.9,
            lambda_=0.5,
            train_batch_size_per_learner=24_000,
            minibatch_size=1500,
            num_epochs=1,
            entropy_coeff=0.005,
            vf_loss_coeff=0.1,
            vf_clip_param=1000,
            use_kl_loss=False,
            clip_param=0.2,
        )
        # The export plays more surely than it trains.
        .rl_module(model_config={"choice_hiddens": [32, 16], "temperature": 0.3})
        .callbacks(pool)
        # By steps, so that the pool's snapshots come as often on any machine.
        .reporting(min_sample_timesteps_per_iteration=300_000, metrics_num_episodes_for_smoothing=8)
    )
    options = run.options_over(observation="team_choices", max_cycles=300, **REWARDS)
    configure(config, "Battle-v0", arrays=True, **options)
    run.fill(config)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=3))


if __name__ == "__main__":
    run_as_script(__file__)
