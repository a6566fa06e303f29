"""A trained BoardNetwork as a Kaggle agent, in numpy. `submission` copies this file's text."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.halite.kaggle import actions_to
from covey.envs.halite.observations import PLANES, observe
from covey.envs.halite.orders import keep_apart, legal
from covey.envs.halite.state import CHOICES, allocate, place, rules_of


class KaggleAgent:
    """`weights` is an .npz file in base64. The other arguments are the policy's own settings."""

    def __init__(
        self,
        weights: str,
        dilations: list[int],
        offsets: list[tuple[int, int]],
        temperature: float,
        safe_moves: bool,
    ) -> None:
        self.weights = dict(np.load(io.BytesIO(base64.b64decode(weights))))
        self.dilations, self.offsets = dilations, offsets
        self.temperature, self.safe_moves = temperature, safe_moves
        self.rng = np.random.default_rng()

    def linear(self, layer: str, inputs: Array) -> Array:
        return inputs @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]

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
        number = 0
        while f"head.{number}.weight" in self.weights:
            features = np.maximum(self.linear(f"head.{number}", features), 0)
            number += 2  # the activations are numbered too
        return self.linear("choose", features)

    def act(self, observation: Mapping[str, Any], configuration: Mapping[str, Any]) -> Any:
        settings = {
            "".join(f"_{c.lower()}" if c.isupper() else c for c in name): value
            for name, value in configuration.items()
        }
        rules, players, me = rules_of(settings), observation["players"], observation["player"]
        state, cells = allocate(1, len(players), rules.size), rules.size**2
        place(state, 0, observation["step"], np.array(observation["halite"]), players)

        planes = np.empty((1, len(PLANES), cells), np.float32)
        observe(rules, state, np.array([0]), np.array([me]), planes)
        allowed = np.zeros((1, len(players), cells, CHOICES), np.bool_)
        legal(rules, state, allowed)
        logits = self.logits(planes.reshape(-1, rules.size, rules.size))
        logits = logits + self.temperature * self.rng.gumbel(size=logits.shape)

        actions = np.zeros(allowed.shape[:3], np.int64)
        actions[0, me] = np.where(allowed[0, me], logits, -np.inf).argmax(axis=1)
        if self.safe_moves:
            keep_apart(rules, state, np.array([me]), actions)
        return actions_to(state, 0, actions[0])[me]
