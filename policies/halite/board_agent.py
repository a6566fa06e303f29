"""A trained BoardNetwork as a Kaggle agent, in numpy. `submission` copies this file's text."""

from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.halite.observations import PLANES, observe
from covey.envs.halite.orders import legal
from covey.envs.halite.state import CHOICES, Rules, State
from covey.policies.halite.agent import KaggleAgent


class BoardAgent(KaggleAgent):
    def __init__(self, dilations: list[int], offsets: list[tuple[int, int]], **more: Any) -> None:
        super().__init__(**more)
        self.dilations, self.offsets = dilations, offsets

    def logits(self, planes: Array) -> Array:
        """(C, CHOICES) from (PLANES, size, size)."""
        inputs = (planes.transpose(1, 2, 0) - 0.25) * 4
        hidden = np.maximum(self.linear("stem", inputs), 0)
        for number, gap in enumerate(self.dilations):
            taps = self.weights[f"convolutions.{number}.weight"]
            total = self.weights[f"convolutions.{number}.bias"]
            for row, column in np.ndindex(3, 3):
                shifted = np.roll(hidden, (gap * (1 - row), gap * (1 - column)), (0, 1))
                total = total + shifted @ taps[:, :, row, column].T
            hidden = hidden + np.maximum(total, 0)
        around = [np.roll(hidden, (-down, -across), (0, 1)) for down, across in self.offsets]
        features = np.concatenate([*around, inputs], axis=2).reshape(planes[0].size, -1)
        return self.linear("choose", self.mlp("head", features))

    def orders(self, rules: Rules, state: State, me: int) -> Array:
        cells = rules.size**2
        planes = np.empty((1, len(PLANES), cells), np.float32)
        observe(rules, state, np.array([0]), np.array([me]), planes)
        allowed = np.zeros((*state.status.shape, cells, CHOICES), np.bool_)
        legal(rules, state, allowed)
        logits = self.logits(planes.reshape(-1, rules.size, rules.size))
        return np.where(allowed[0, me], logits + self.noise(logits.shape), -np.inf).argmax(axis=1)
