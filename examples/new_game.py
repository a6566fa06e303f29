"""A new game, from nothing to a leaderboard. Take one to three stones; the last one wins."""

from collections import namedtuple

import numpy as np
from gymnasium.spaces import Box

from covey.envs import ACTING, TERMINATED, WAITING, Game, Group, check_game, register
from covey.evaluation import evaluate, leaderboard
from covey.policies import export_policy
from covey.training import MCTSConfig, configure, start_ray

State = namedtuple("State", "status stones")  # (worlds, agents) and (worlds,)


class Nim(Game):
    perfect_information = True

    def __init__(self, options):
        players = Group("players", (0, 1), Box(0, 1, (12,)), choices=3, in_turns=True)
        super().__init__("Nim-v0", options, ["first", "second"], [players])

    def allocate(self, worlds):
        return State(np.zeros((worlds, 2), np.int8), np.zeros(worlds, np.int64))

    def _reset(self, state, rows, seeds):
        state.status[rows], state.stones[rows] = (ACTING, WAITING), 5 + seeds % 7

    def _step(self, state, actions, rewards):
        rows, movers = np.nonzero(state.status == ACTING)
        state.stones[rows] = np.maximum(state.stones[rows] - actions[rows, movers, 0] - 1, 0)
        won = state.stones[rows] == 0
        rewards[rows, movers], rewards[rows, 1 - movers] = won, -1.0 * won
        state.status[rows, movers] = np.where(won, TERMINATED, WAITING)
        state.status[rows, 1 - movers] = np.where(won, TERMINATED, ACTING)

    def _observe(self, state, worlds, agents, out):
        out[:] = state.stones[worlds, None] == np.arange(12)


def greedy(observations, infos):
    return dict.fromkeys(observations, 2)


register("Nim-v0", Nim)
check_game("Nim-v0")

start_ray()
config = MCTSConfig().search(simulations=16).env_runners(num_env_runners=0).debugging(seed=0)
algorithm = configure(config, "Nim-v0").build_algo()
for _ in range(4):
    algorithm.train()
export = export_policy(algorithm, "nim")
algorithm.stop()

results = evaluate("Nim-v0", {"search": export, "greedy": greedy, "random": "random"}, games=60)
print(leaderboard(results))
