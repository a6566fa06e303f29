"""PPO learns in which order, and on which routes, to book the trains of Test_03 levels.

It makes `trained`.

covey train flatland_meta --out runs/dispatch
covey evaluate Flatland-v0 runs/dispatch shortest_path@guard=booked --set preset=Test_03
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import PairedSeedRunner, Run, configure, run_as_script


# flatland_curriculum shares it.
def ppo() -> PPOConfig:
    return (
        PPOConfig()
        # A level decides its score far more than choices do, so each is played several times.
        .env_runners(env_runner_cls=PairedSeedRunner, num_env_runners=0, num_envs_per_env_runner=64)
        .training(
            lr=[[0, 3e-3], [300_000, 1e-3], [1_500_000, 2e-4]],
            train_batch_size_per_learner=3200,
            minibatch_size=400,
            num_epochs=2,
            gamma=1.0,
            lambda_=0.92,
            entropy_coeff=0.003,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"fcnet_hiddens": [32], "temperature": 0})
        .reporting(min_time_s_per_iteration=10, metrics_num_episodes_for_smoothing=1000)
    )


def train(run: Run) -> None:
    levels = {} if "level" in run.options else {"preset": "Test_03"}
    config = configure(ppo(), "FlatlandDispatch-v0", arrays=True, **run.options_over(**levels))
    run.fill(config, runners=8)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
