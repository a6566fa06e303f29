"""PPO learns to route trains with no guard, from 3 on a map up to 20.

covey train flatland_curriculum
covey train flatland_curriculum --set curriculum=false    # 20 trains from the start
"""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import Curriculum
from covey.training import Run, configure, run_as_script

#: Trains, and the share of them that must arrive before there are more.
GOALS = {3: 0.8, 6: 0.75, 12: 0.7, 20: 0.9}


def train(run: Run) -> None:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=64)
        .training(
            lr=1e-3,
            train_batch_size_per_learner=4096,
            minibatch_size=1024,
            num_epochs=2,
            gamma=1.0,
            lambda_=0.8,
            entropy_coeff=0.003,
            use_kl_loss=False,
            clip_param=0.2,
        )
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .reporting(min_time_s_per_iteration=5, metrics_num_episodes_for_smoothing=200)
    )
    form = {"observation": "traffic", "actions": "routes", "ask": "choices", "reward": "arrival"}
    options = run.options_over(**form, preset="Test_02")
    if options.pop("curriculum", True):
        tasks = [{"n_agents": trains} for trains in GOALS]
        goals = list(GOALS.values())
        config.callbacks(
            Curriculum(tasks=tasks, measure="arrived", goal=goals, every=3, episodes=30)
        )
    configure(config, "Flatland-v0", arrays=True, **options)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
