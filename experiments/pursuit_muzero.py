"""MuZero: defenders search in a model of the game that they learn, against the random attacker.

covey train pursuit_muzero --minutes 10 --set scenario=grid7
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        .search(model="learned", root="gumbel", simulations=16, c_scale=0.3, normalize_values=False)
        .playing(root="puct", simulations=32)
        .training(
            lr=[[0, 2e-3], [500_000, 5e-4]],
            unroll_steps=3,
            n_step=3,
            reanalyze_share=0.05,
            replay_capacity=50_000,
            replay_ratio=3,
            vf_loss_coeff=2,
        )
        .rl_module(model_config={"fcnet_hiddens": [96, 64]})
        .env_runners(num_envs_per_env_runner=256)
        .reporting(min_time_s_per_iteration=2, metrics_num_episodes_for_smoothing=1000)
    )
    configure(config, "Pursuit-v0", **run.options)
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
