"""PPO books trains for the `booked` guard, on crowded levels where they often break down.

covey train flatland_robust
"""

from ray import tune

from covey.experiments.flatland_meta import ppo
from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    levels: dict[str, object] = {} if "level" in run.options else {"preset": "Test_04"}
    if levels and run.options.get("malfunctions", "random") == "random":
        levels["malfunction_interval"] = 1000
    config = configure(ppo(), "FlatlandDispatch-v0", arrays=True, **run.options_over(**levels))
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=5))


if __name__ == "__main__":
    run_as_script(__file__)
