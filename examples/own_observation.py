"""PPO behind Flatland's guard, with an observation of your own that is built from a RailView."""

import sys

import numpy as np
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo import PPOConfig

from covey.envs import GameWrapper
from covey.envs.flatland import RailView
from covey.evaluation import evaluate, leaderboard
from covey.policies import export_policy
from covey.training import configure, start_ray


class Junction(GameWrapper):
    """A train's state and slack, and for left, ahead and right: open, detour, occupied, booked."""

    def observation_space(self, group):
        return Box(-1, 1, (7 + 1 + 3 * 4,))

    def observation(self, state, worlds, agents, observations):
        view, own, w = RailView(state), (worlds, agents), worlds[:, None]
        track, place, target = view.track, view.trains.place[own], view.timetable.target[own]
        ways = track.next[worlds, place]
        left = track.distance[w, target[:, None], ways]  # infinite where there is no way
        best = np.minimum(left.min(axis=1), 1000)
        spare = view.timetable.latest_arrival[own] - view.time[worlds]
        slack = np.tanh((spare - best / view.timetable.max_speed[own]) / 50)
        occupied = view.occupant[w, track.resource[w, ways]] >= 0
        booked = (view.bookings.place[own][:, :2, None] == ways[:, None]).any(axis=1) & (ways >= 0)
        detour = np.tanh((left - best[:, None]) / 20)
        states = np.eye(7)[view.trains.state[own]]
        return np.column_stack([states, slack, np.isfinite(left), detour, occupied, booked])


GAME, OPTIONS = (
    "FlatlandRobust-v1",
    {"n_agents": 4, "x_dim": 24, "y_dim": 24, "observation": "none"},
)
ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 30

start_ray()
config = PPOConfig().env_runners(num_env_runners=0).debugging(seed=0)
config.training(train_batch_size_per_learner=2000, minibatch_size=1000, num_epochs=2, lr=2e-3)
configure(config, GAME, arrays=True, wrappers=[Junction], reward="dense", **OPTIONS)
algorithm = config.build_algo()
for _ in range(ITERATIONS):
    algorithm.train()
export = export_policy(algorithm, "junction")
algorithm.stop()

results = evaluate(GAME, [export, "idle", "random"], games=50, options=OPTIONS, wrappers=[Junction])
print(leaderboard(results))
