"""PPO books trains on ever more kinds of level, under a `Curriculum`.

covey train flatland_curriculum
covey train flatland_curriculum --set curriculum=false    # Test_04 alone
"""

from ray import tune

from covey.callbacks import Curriculum
from covey.experiments.flatland_meta import ppo
from covey.training import Run, configure, run_as_script

#: Each kind of level, and the score at which the next is added.
STAGES = [
    ({"preset": "Test_03"}, 0.95),
    ({"preset": "Test_04"}, 0.91),
    ({"preset": "Test_06"}, 0.94),
    ({"preset": "Test_05", "n_agents": 40, "line_length": 3, "rewards": "ecml2026"}, 0.9),
]


def train(run: Run) -> None:
    config, options = ppo(), run.options_over(preset="Test_04")
    if options.pop("curriculum", True):
        tasks, goals = map(list, zip(*STAGES, strict=True))
        config.callbacks(Curriculum(tasks=tasks, goal=goals, every=2, episodes=24))
    configure(config, "FlatlandDispatch-v0", arrays=True, **options)
    run.fill(config, runners=8)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=10))


if __name__ == "__main__":
    run_as_script(__file__)
