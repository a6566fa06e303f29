"""AlphaZero: defenders and attacker learn by self-play, each searching the other's moves too.

covey train pursuit_alphazero --minutes 5 --set scenario=grid7
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        .search(simulations=32, c_init=0.8, temperature=[[0, 1.0], [500_000, 0.5]])
        .training(lr=2e-3, replay_capacity=100_000, replay_ratio=6, target_temperature=0.7)
        .rl_module(model_config={"fcnet_hiddens": [96, 64]})
        .env_runners(num_envs_per_env_runner=256)
        .reporting(min_time_s_per_iteration=2, metrics_num_episodes_for_smoothing=1000)
    )
    configure(config, "Pursuit-v0", **run.options_over(attacker=None))
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
