"""A game with all that the contract allows: deaths, waiting, late arrivals, truncation, units."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from covey.core.game import ABSENT, ACTING, TERMINATED, TRUNCATED, WAITING, Game, Group, is_live
from covey.core.options import Options
from covey.core.rng import next_seeds, streams
from covey.envs.registry import BuiltIn

ID = "Toy-v0"
ENTRY = BuiltIn("toy_game:Toy", "toy_game:ToyOptions", "A test game", {})
AGENTS = ("ant_0", "ant_1", "ant_2", "bee")


class ToyOptions(Options):
    limit: int = 9
    bee_units: int = 2


class State(NamedTuple):
    status: np.ndarray
    time: np.ndarray
    rng: np.ndarray
    dice: np.ndarray  # (W, A) rolled each step; matching it pays


class Toy(Game):
    options: ToyOptions

    def __init__(self, options):
        groups = [
            Group("ants", (0, 1, 2), spaces.Box(0, 1, (3,), np.float32), choices=3),
            Group("bees", (3,), spaces.Box(0, 255, (2, 2), np.uint8), 4, options.bee_units),
        ]
        super().__init__(ID, options, AGENTS, groups, {"ants": (0, 1, 2), "bees": (3,)})
        self.state_space = spaces.Box(0, 1, (4,), np.float32)

    def allocate(self, worlds):
        return State(
            np.zeros((worlds, 4), np.int8),
            np.zeros(worlds, np.int64),
            np.zeros(worlds, np.uint64),
            np.zeros((worlds, 4), np.int64),
        )

    def _roll(self, state, rows, sides):
        rolls = [next_seeds(state.rng, rows) % np.uint64(sides) for _ in AGENTS]
        return np.stack(rolls, axis=1).astype(np.int64)

    def _reset(self, state, rows, seeds):
        state.rng[rows] = streams(seeds, 0)
        state.time[rows] = 0
        state.status[rows] = [ACTING, WAITING, ABSENT, ACTING]
        state.dice[rows] = self._roll(state, rows, 3)

    def _step(self, state, actions, rewards):
        rows = np.flatnonzero(~self.over(state))
        status = state.status[rows]
        live = is_live(status)
        hit = (status == ACTING) & (actions[rows, :, 0] == state.dice[rows])
        rewards[rows] = hit + 0.125 * live
        state.time[rows] += 1
        fate = self._roll(state, rows, 12)
        drawn = np.select([fate == 0, fate < 6], [TERMINATED, WAITING], ACTING)
        status = np.where(live, drawn, status)
        status[state.time[rows] == 2, 2] = ACTING
        status[is_live(status) & (state.time[rows, None] == self.options.limit)] = TRUNCATED
        state.status[rows] = status
        state.dice[rows] = self._roll(state, rows, 3)

    def _legal(self, state, out):
        super()._legal(state, out)
        np.put_along_axis(out[:, :, 0], (state.dice[..., None] + 1) % 3, False, axis=2)

    def _observe(self, state, worlds, agents, out):
        dice, time = state.dice[worlds, agents], state.time[worlds]
        if agents[0] == 3:
            out[:] = np.stack([dice, time, dice == 0, dice == 1], axis=1).reshape(-1, 2, 2)
        else:
            out[:] = np.stack([dice / 2, time / self.options.limit, agents / 2], axis=1)

    def _redraw(self, state, team, seeds):
        state.rng[:] = streams(seeds, 1)

    def global_state(self, state):
        return (state.dice / 2).astype(np.float32)

    def render(self, state, world):
        frame = np.zeros((16, 16, 3), np.uint8)
        frame[state.time[world] % 16, :, 0] = 255
        frame[:, :4, 1] = 60 * state.status[world] + state.dice[world]
        return frame

    def metrics(self, state):
        return {"deaths": (state.status == TERMINATED).sum(axis=1)}

    def _valid(self, state):
        return True
