"""AlphaNPI: one network learns a library of programs, up to bubble sort, on lists of 2 to 7.

covey train sorting_programs
covey evaluate covey.experiments.sorting:Sorting RUN --set length=20
"""

from ray import tune

from covey.callbacks import Curriculum
from covey.experiments.sorting import Sorting
from covey.training import MCTSConfig, Run, configure, run_as_script


def train(run: Run) -> None:
    # A sort ends by calling the lower programs on a list in order, which few random lists are.
    one, two, three = ({"level": level, "presorted": 0.2} for level in (1, 2, 3))
    # Short episodes come up more often, or some pair of digits is hardly ever compared.
    levels = [one] * 8 + [two] * 6 + [three, {"level": 4}]
    # The network alone has to pass, since a slip in one call of thousands spoils a long sort.
    curriculum = Curriculum(
        tasks=levels, goal=0.97, every=2, episodes=100, player={"search": False}
    )
    config = (
        MCTSConfig()
        .search(root="gumbel", simulations=16, c_scale=0.3, normalize_values=False)
        .training(
            lr=[[0, 1e-3], [300_000, 1e-3], [900_000, 1e-4]],
            gamma=0.9,
            replay_capacity=20_000,
            replay_ratio=4,
        )
        .rl_module(model_config={"fcnet_hiddens": [128, 64]})
        .env_runners(num_envs_per_env_runner=512)
        .reporting(min_time_s_per_iteration=5)
        .callbacks(curriculum)
    )
    configure(config, Sorting, **run.options_over(length=7, shortest=2))
    run.fill(config, runners=2)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
