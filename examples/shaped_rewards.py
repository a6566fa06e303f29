"""PPO on Flatland with a reward of your own. The leaderboard still shows the game's score."""

import sys

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig

from covey.envs import GameWrapper
from covey.evaluation import evaluate, leaderboard
from covey.policies import export_policy
from covey.training import configure, start_ray


class Progress(GameWrapper):
    """Pays each train for the steps by which it comes nearer to its target."""

    def allocate_memory(self, worlds):
        return np.zeros((worlds, len(self.agents)))

    def steps_left(self, state):
        arrival = self.infos(state)["predicted_arrival"]
        return np.clip(arrival - state.time[:, None], 0, 100)

    def on_reset(self, state, rows, seeds):
        state.memory[rows] = self.steps_left(state)[rows]

    def rewards(self, state, rewards):
        gained = state.memory - self.steps_left(state)
        state.memory[:] -= gained
        return 0.01 * rewards + 0.05 * gained


OPTIONS = {"n_agents": 4, "x_dim": 24, "y_dim": 24, "observation": "path"}
ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 30

start_ray()
config = PPOConfig().env_runners(num_env_runners=0).debugging(seed=0)
config.training(train_batch_size_per_learner=2000, minibatch_size=1000, num_epochs=2, lr=2e-3)
configure(config, "Flatland-v0", arrays=True, wrappers=[Progress], **OPTIONS)
algorithm = config.build_algo()
for _ in range(ITERATIONS):
    algorithm.train()
export = export_policy(algorithm, "shaped")
algorithm.stop()

results = evaluate("Flatland-v0", [export, "idle", "random"], games=50, options=OPTIONS)
print(leaderboard(results))
