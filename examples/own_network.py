"""An attention network of your own: trained, exported, and evaluated where its class is unknown."""

import subprocess
import sys

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from covey.policies import export_policy
from covey.training import configure, start_ray


class Attention(TorchRLModule, ValueFunctionAPI):
    """Makes four tokens of an observation, and lets them attend to each other."""

    def setup(self):
        self.embed = nn.Linear(self.observation_space["observation"].shape[0], 4 * 16)
        self.attend = nn.MultiheadAttention(16, num_heads=2, batch_first=True)
        self.choose, self.value = nn.Linear(64, int(self.action_space.n)), nn.Linear(64, 1)

    def features(self, batch):
        tokens = self.embed(batch["obs"]["observation"]).relu().unflatten(1, (4, 16))
        return (tokens + self.attend(tokens, tokens, tokens)[0]).flatten(1)

    def _forward(self, batch, **kwargs):
        logits = self.choose(self.features(batch))
        return {"action_dist_inputs": logits.masked_fill(batch["obs"]["action_mask"] == 0, -1e9)}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.features(batch)).squeeze(1)


ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 30

start_ray()
config = PPOConfig().env_runners(num_env_runners=0).debugging(seed=0)
config.training(train_batch_size_per_learner=2000, minibatch_size=1000, num_epochs=2, lr=2e-3)
config.rl_module(rl_module_spec=RLModuleSpec(Attention))
algorithm = configure(config, "Pursuit-v0", arrays=True, masks=True).build_algo()
for _ in range(ITERATIONS):
    algorithm.train()
export_policy(algorithm, "attention")
algorithm.stop()

command = "evaluate Pursuit-v0 attention random --games 200"
subprocess.run([sys.executable, "-m", "covey.cli", *command.split()], check=True)
