"""One network that catches on any map without exits, by PPO. It makes `trained` for those games.

covey train pursuit_chase --minutes 4 --out runs/chase
covey evaluate Pursuit-v0 runs/chase --worst-case --set exits=[] --set attacker_sees=true \\
    --set defender_starts=1,48 --set horizon=30
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=512)
        .training(
            lr=[[0, 1e-2], [300_000, 2e-3], [3_000_000, 3e-4]],
            # The discount is what pays for catching sooner.
            gamma=0.96,
            lambda_=0.7,
            train_batch_size_per_learner=8192,
            minibatch_size=2048,
            num_epochs=2,
            entropy_coeff=0.003,
            use_kl_loss=False,
            clip_param=0.2,
        )
        # Without a little chance, the attacker can lead the team round a loop for ever.
        .rl_module(model_config={"fcnet_hiddens": [32, 32], "temperature": 0.5})
        .reporting(min_time_s_per_iteration=5, metrics_num_episodes_for_smoothing=2000)
    )
    options = run.options_over(
        scenario="random_maps",
        observation="choices",
        exits=[],
        attacker_sees=True,
        attacker="evade",
    )
    if options["scenario"] == "random_maps":  # any other would refuse these
        options = {"num_maps": 1024, "num_defenders": 6} | options
    configure(config, "Pursuit-v0", arrays=True, **options)
    run.fill(config)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=4))


if __name__ == "__main__":
    run_as_script(__file__)
