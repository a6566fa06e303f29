"""One network for any map, by NSGZero's search against a best responder. It makes `trained`.

covey train pursuit_maps --minutes 10 --out runs/maps
covey evaluate Pursuit-v0 runs/maps --worst-case --set scenario=grid7_open
"""

from ray import tune

from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    config = (
        MCTSConfig()
        # A Gumbel root would judge each defender's move beside its mates' random ones.
        .search(
            opponents="model",
            simulations=24,
            noise_fraction=0.15,
            temperature=0.5,
            normalize_values=False,
        )
        # The model of the attacker can be fooled, so in play search needs a clear gain to overrule.
        .playing(search=False, simulations=16, c_init=3, prior_temperature=0.5)
        .self_play(teacher="lookahead", teacher_steps=200_000)
        .training(
            lr=[[0, 5e-3], [200_000, 5e-4], [600_000, 1e-4]],
            n_step=2,
            target_temperature=0.6,
            replay_capacity=40_000,
            replay_ratio=2,
            train_batch_size=512,
        )
        .rl_module(model_config={"fcnet_hiddens": [32, 32], "choice_hiddens": [32, 16]})
        .env_runners(num_envs_per_env_runner=512, rollout_fragment_length=48)
        .reporting(metrics_num_episodes_for_smoothing=2000)
    )
    options = run.options_over(
        scenario="random_maps", attacker="best_response", observation="choices"
    )
    configure(config, "Pursuit-v0", **options)
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
