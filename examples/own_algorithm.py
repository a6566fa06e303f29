"""A new algorithm, advantage-weighted regression: trained, resumed, exported and played.

It is also an experiment file: covey train examples/own_algorithm.py --minutes 1
"""

import sys
import tempfile

from ray import tune
from torch.nn import functional

from covey.envs import Options
from covey.evaluation import evaluate
from covey.policies import export_policy
from covey.training import ArrayLearner, Recipe, RecipeConfig, advantages, configure, start_ray


class Settings(Options):
    lambda_: float = 0.9
    beta: float = 1.0  # the lower, the more it copies only its best actions


class AWRLearner(ArrayLearner):
    def targets(self, policy, table, config):
        values = self.values(policy, table)
        gains = advantages(table, values, config.gamma, config.lambda_)
        weights = (gains / (gains.std() + 1e-6) / config.beta).exp().clamp(max=20)
        return {"weights": weights, "returns": gains + values}

    def loss(self, policy, batch, output, config):
        logits, actions = output["action_dist_inputs"], batch["actions"]
        imitation = functional.cross_entropy(logits, actions, reduction="none")
        policy_loss = (batch["weights"] * imitation).mean()
        vf_loss = functional.mse_loss(self.module[policy].compute_values(batch), batch["returns"])
        return policy_loss + vf_loss, {"policy_loss": policy_loss, "vf_loss": vf_loss}


class AWRConfig(RecipeConfig):
    recipe = Recipe(learner=AWRLearner, settings=Settings, switches=("central_critic",))


def awr(**options):
    config = AWRConfig().training(lr=2e-3, train_batch_size=2048, minibatch_size=512, beta=1.0)
    return configure(config.debugging(seed=0), "Pursuit-v0", **options)


def train(run):
    config = awr(**run.options)
    run.fill(config)
    tune.run(config.algo_class, config=config, **run.tune_settings(config, minutes=1))


def checkpoint_after(iterations, folder, restore=None):
    config, stop = awr(), {"training_iteration": iterations}
    settings = {"checkpoint_config": tune.CheckpointConfig(checkpoint_at_end=True), "verbose": 0}
    found = tune.run(
        config.algo_class,
        config=config,
        stop=stop,
        restore=restore,
        storage_path=folder,
        **settings,
    )
    return found.get_last_checkpoint().path


if __name__ == "__main__":
    half = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    start_ray(log_to_driver=False)
    with tempfile.TemporaryDirectory() as folder:
        first = checkpoint_after(half, folder)
        export_policy(checkpoint_after(2 * half, folder, restore=first), "awr")
    results = evaluate("Pursuit-v0", ["awr", "random"], games=200)
    print({player["name"]: player["score"] for player in results["players"]})
