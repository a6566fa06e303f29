"""A game that needs memory: each agent sees a cue once, and is asked for it some turns later."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from covey.core.game import ACTING, TERMINATED, WAITING, Game, Group, is_live
from covey.core.options import Options
from covey.core.rng import next_seeds, streams

CUES = 4
PASS = CUES  # illegal when the agent is asked


class RecallOptions(Options):
    #: An agent's turns from the cue to the question. It waits in a third of the steps.
    delay: int = 5


class State(NamedTuple):
    status: np.ndarray
    rng: np.ndarray
    cue: np.ndarray  # (W, A)
    turns: np.ndarray  # (W, A) taken so far


class Recall(Game):
    """The right answer pays 1. Without memory, one answer in CUES is right."""

    options: RecallOptions

    def __init__(self, options):
        group = Group("pupils", (0, 1), spaces.Box(0, 1, (CUES + 1,), np.float32), CUES + 1)
        super().__init__("Recall-v0", options, ("pupil_0", "pupil_1"), [group])

    def allocate(self, worlds):
        numbers = np.zeros((worlds, 2), np.int64)
        return State(numbers.astype(np.int8), np.zeros(worlds, np.uint64), numbers, numbers.copy())

    def _roll(self, state, rows, sides):
        return np.stack([next_seeds(state.rng, rows) % np.uint64(sides) for _ in range(2)], axis=1)

    def _reset(self, state, rows, seeds):
        state.rng[rows] = streams(seeds, 0)
        state.status[rows], state.turns[rows] = ACTING, 0
        state.cue[rows] = self._roll(state, rows, CUES)

    def _step(self, state, actions, rewards):
        acted = state.status == ACTING
        answered = acted & (state.turns == self.options.delay)
        rewards[...] = answered & (actions[..., 0] == state.cue)
        state.turns[...] += acted
        waits = self._roll(state, np.arange(len(acted)), 3) == 0
        going = is_live(state.status) & ~answered
        state.status[...] = np.where(going, np.where(waits, WAITING, ACTING), TERMINATED)

    def _legal(self, state, out):
        out[...] = True
        out[:, :, 0, PASS] = state.turns != self.options.delay

    def _observe(self, state, worlds, agents, out):
        cue, turns = state.cue[worlds, agents, None], state.turns[worlds, agents, None]
        out[:, :CUES] = (cue == np.arange(CUES)) & (turns == 0)
        out[:, CUES:] = turns == self.options.delay
