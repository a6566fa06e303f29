"""AlphaZero on PettingZoo's Connect Four, as it comes. It needs `pip install 'covey[classic]'`.

covey train connect_four_alphazero --minutes 20
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        .search(root="gumbel", simulations=16, c_scale=0.1, normalize_values=False)
        .playing(root="puct", simulations=400)
        .self_play(opening_moves=8)
        .training(
            lr=[[0, 2e-3], [400_000, 3e-4]], replay_capacity=100_000, replay_ratio=14, n_step=6
        )
        .rl_module(model_config={"conv_filters": [[32, 3, 1]] * 3, "fcnet_hiddens": [64]})
        .env_runners(num_envs_per_env_runner=128)
        .reporting(min_time_s_per_iteration=5, metrics_num_episodes_for_smoothing=200)
    )
    configure(config, "classic/connect_four_v3", **run.options)
    run.fill(config, runners=4)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=20))


if __name__ == "__main__":
    run_as_script(__file__)
