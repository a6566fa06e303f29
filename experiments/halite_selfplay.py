"""PPO from scratch in a league of itself, its past selves and varied scripts. It makes `trained`.

covey train halite_selfplay --minutes 60
"""

from ray import tune

from covey.callbacks import OpponentPool
from covey.envs.halite.farmer.traits import STYLES
from covey.experiments.halite_ppo import GAME, ppo
from covey.policies import PlayerSpec
from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    farmers = [PlayerSpec("farmer", {"style": name, "variety": 0.7}, name) for name in STYLES]
    league = OpponentPool(
        opponents=[*["self"] * 4, *farmers, "farmer", "hunter"],
        snapshots=1,
        snapshot_every=20,
        anchors=[],
    )
    model = {"fcnet_hiddens": [96, 48], "choice_hiddens": [48, 24], "temperature": 0}
    config = (
        ppo()
        .training(
            lr=[[0, 3e-3], [200_000, 1e-3], [2_000_000, 1.5e-4]],
            train_batch_size_per_learner=2048,
            minibatch_size=96,
            gamma=0.98,
        )
        .rl_module(model_config=model)
        .callbacks(league)
    )
    options = run.options_over(**GAME | {"observation": "plans"})
    configure(config, "Halite-v0", arrays=True, **options)
    run.fill(config, overlap=False)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=60))


if __name__ == "__main__":
    run_as_script(__file__)
