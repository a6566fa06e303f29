"""PPO from scratch in a league of itself, varied farmers and exploiters. It makes `trained`.

covey train halite_selfplay --steps 1300000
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
        opponents=[*["self"] * 4, *["farmer"] * 3, *farmers],
        snapshots=0,
        exploiters=1,
        exploit_every=25,
        exploit_iterations=2,
        exploit_from=["learner"],
        anchors=[],
    )
    model = {"fcnet_hiddens": [96, 48], "choice_hiddens": [48, 24], "temperature": 0}
    config = (
        ppo()
        .training(
            lr=[[0, 3e-3], [100_000, 1.2e-3], [1_300_000, 1.5e-4]],
            train_batch_size_per_learner=2048,
            minibatch_size=128,
            gamma=0.96,
            lambda_=0.8,
            entropy_coeff=0.01,
        )
        .rl_module(model_config=model)
        .callbacks(league)
    )
    options = run.options_over(**GAME | {"observation": "plans"})
    configure(config, "Halite-v0", arrays=True, **options)
    run.fill(config, overlap=False)
    tune.run("PPO", config=config, **run.tune_settings(config, minutes=30))


if __name__ == "__main__":
    run_as_script(__file__)
