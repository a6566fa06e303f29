"""AlphaZero on Gymnasium's CartPole, as it comes.

covey train cartpole_alphazero
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        # Returns reach 100, so their weight in the search and in the loss is scaled down.
        .search(root="gumbel", simulations=4, normalize_values=False, c_scale=0.02)
        .training(lr=2e-3, gamma=0.99, n_step=20, vf_loss_coeff=0.02)
        .training(replay_capacity=40_000, target_network_update_freq=20)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .env_runners(num_envs_per_env_runner=32, rollout_fragment_length=64)
        .reporting(min_time_s_per_iteration=5, metrics_num_episodes_for_smoothing=32)
    )
    configure(config, "CartPole-v1", **run.options)
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
