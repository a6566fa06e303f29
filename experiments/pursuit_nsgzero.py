"""NSGZero: defenders search with the true rules and a learned model of the attacker.

covey train pursuit_nsgzero --minutes 3 --set scenario=grid7
covey evaluate Pursuit-v0 runs/NAME/policy --worst-case --set scenario=grid7

The attacker best-responds to them. `--set attacker=adaptive` gives the paper's opponent.
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        .search(
            opponents="model", root="gumbel", simulations=16, c_scale=0.5, normalize_values=False
        )
        # The model of the attacker can be fooled, so in play search needs a clear gain to overrule.
        .playing(root="puct", simulations=32, c_init=3, prior_temperature=0.5)
        .training(
            lr=[[0, 2e-3], [300_000, 5e-4], [1_500_000, 1e-4]],
            n_step=1,
            replay_capacity=15_000,
            replay_ratio=6,
            target_temperature=0.8,
        )
        .rl_module(model_config={"fcnet_hiddens": [96, 64]})
        .env_runners(num_envs_per_env_runner=256, rollout_fragment_length=8)
        .reporting(metrics_num_episodes_for_smoothing=1000)
    )
    options = run.options_over(attacker="best_response", signals=2)
    configure(config, "Pursuit-v0", **options)
    best = "study/worst_case" if options["attacker"] == "best_response" else None
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=3, best=best))


if __name__ == "__main__":
    run_as_script(__file__)
