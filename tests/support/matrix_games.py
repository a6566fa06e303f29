"""Games of one simultaneous move, whose equilibria are known."""

from collections import namedtuple

import numpy as np
from gymnasium.spaces import Box

from covey.envs import ACTING, TERMINATED, Game, Group

State = namedtuple("State", "status moves")


class BiasedRps(Game):
    """Paper takes 1 from rock, scissors 2 from paper, and rock 3 from scissors."""

    payoffs = np.array([[0, -1, 3], [1, 0, -2], [-3, 2, 0]])
    equilibrium = ([1 / 3, 1 / 2, 1 / 6],) * 2
    perfect_information = simultaneous = True

    def __init__(self, options):
        rows, columns = self.payoffs.shape
        groups = [Group("players", (0, 1), Box(0, 1, (1,)), rows)]
        if rows != columns:
            sides = enumerate([("rows", rows), ("columns", columns)])
            groups = [Group(name, (at,), Box(0, 1, (1,)), count) for at, (name, count) in sides]
        teams = {"row": (0,), "column": (1,)}
        super().__init__(type(self).__name__, options, list(teams), groups, teams)

    def allocate(self, worlds):
        return State(np.zeros((worlds, 2), np.int8), np.zeros((worlds, 2), np.int64))

    def _reset(self, state, rows, seeds):
        state.status[rows], state.moves[rows] = ACTING, 0

    def _step(self, state, actions, rewards):
        rows = np.flatnonzero(state.status[:, 0] == ACTING)
        state.moves[rows], state.status[rows] = actions[rows, :, 0], TERMINATED
        rewards[rows] = self.payoffs[*state.moves[rows].T][:, None] * [1, -1]

    def _observe(self, state, worlds, agents, out):
        out[:] = 1


class Inspection(BiasedRps):
    """The sides differ: the column has a third move, which is never its best."""

    payoffs = np.array([[3, -1, 4], [-2, 1, 2]])
    equilibrium = ([3 / 7, 4 / 7], [2 / 7, 5 / 7, 0])


def always(move):
    def act(observations):
        return dict.fromkeys(observations, move)

    act.__name__ = f"always_{move}"
    return act
