"""PPO from scratch in a league of itself, its past selves and `miner`. It makes `trained`.

covey train halite_selfplay --minutes 60
"""

from ray import tune

from covey.callbacks import OpponentPool
from covey.experiments.halite_ppo import GAME, ppo
from covey.training import Run, configure, run_as_script


def train(run: Run) -> None:
    league = OpponentPool(
        opponents=["self"] * 4 + ["miner"] * 4,
        snapshots=2,
        snapshot_every=50,
        anchors=["miner"],
        rate_every=100,
        seeds=8,
    )
    model = {"fcnet_hiddens": [96, 48], "choice_hiddens": [48, 24], "temperature": 0}
    config = (
        ppo()
        .training(
            lr=[[0, 3e-3], [300_000, 1e-3], [2_000_000, 1.5e-4]],
            train_batch_size_per_learner=2048,
            minibatch_size=96,
            gamma=0.99,
        )
        .rl_module(model_config=model)
        .callbacks(league)
    )
    configure(config, "Halite-v0", arrays=True, **run.options_over(**GAME))
    run.fill(config, overlap=False)  # on older batches, more seeds stay on an early plateau
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=60))


if __name__ == "__main__":
    run_as_script(__file__)
