"""Self-play and gating on PettingZoo's chess. It needs `pip install 'covey[classic]'`.

It shows the parts at work. A few CPUs do not make a player of it.

covey train chess_alphazero
"""

from ray import tune

from covey.callbacks import Gating
from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        .search(root="gumbel", simulations=8, normalize_values=False)
        .self_play(opening_moves=4, temperature_moves=30, max_moves=120, resign_below=-0.9)
        .training(train_batch_size_per_learner=64, replay_capacity=2000, replay_ratio=4)
        .rl_module(model_config={"conv_filters": [[32, 3, 1]] * 2, "fcnet_hiddens": [128]})
        .env_runners(num_envs_per_env_runner=8)
        .reporting(min_time_s_per_iteration=10)
        .callbacks(Gating(every=10, seeds=8, player={"simulations": 4}))
    )
    configure(config, "classic/chess_v6", **run.options)
    run.fill(config, runners=8)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
