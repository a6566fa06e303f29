"""halite_imitation, and then PPO against itself, its past selves and `miner`.

covey train halite_selfplay --minutes 30
"""

from ray import tune

from covey.callbacks import OpponentPool
from covey.experiments import halite_imitation, halite_ppo
from covey.experiments.halite_imitation import GAME
from covey.training import Run, configure, run_as_script

MINUTES = 30
SHARPNESS = 3


def train(run: Run) -> None:
    weights = run.warm_start(halite_imitation.train, MINUTES, share=1 / 3)
    # PPO samples its orders, and at the imitation's odds that loses every game. Sharper logits
    # leave the likeliest orders as they are.
    for name in ("network.choose.weight", "network.choose.bias"):
        weights.arrays[name] = SHARPNESS * weights.arrays[name]
    pool = OpponentPool(
        opponents=["self", "miner", "miner"],
        snapshots=3,
        snapshot_every=20,
        draw="hardest",
        anchors=["start", "miner"],
        rate_every=40,
        seeds=8,
    )
    config = halite_ppo.ppo_from(weights).training(lr=[[0, 1e-4], [300_000, 5e-5]]).callbacks(pool)
    options = run.options_over(**GAME)
    options.pop("replays", None)
    configure(config, "Halite-v0", arrays=True, **options)
    tune.run("PPO", config=config, **run.tune_settings(config, MINUTES))


if __name__ == "__main__":
    run_as_script(__file__)
