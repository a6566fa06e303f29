"""What every trained Kaggle agent does, in numpy. `submission` copies this file's text."""

import base64
import io
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.halite.kaggle import actions_to
from covey.envs.halite.orders import keep_apart
from covey.envs.halite.state import Rules, State, allocate, place, rules_of


class KaggleAgent(ABC):
    """`weights` is an .npz file in base64. The other arguments are the policy's own settings."""

    def __init__(self, weights: str, temperature: float, safe_moves: bool) -> None:
        self.weights = dict(np.load(io.BytesIO(base64.b64decode(weights))))
        self.temperature, self.safe_moves = temperature, safe_moves
        self.rng = np.random.default_rng()

    def linear(self, layer: str, inputs: Array) -> Array:
        return inputs @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]

    def mlp(self, name: str, inputs: Array, start: int = 0) -> Array:
        while f"{name}.{start}.weight" in self.weights:
            inputs = np.maximum(self.linear(f"{name}.{start}", inputs), 0)
            start += 2  # the activations are numbered too
        return inputs

    def noise(self, shape: tuple[int, ...]) -> Array:
        return self.temperature * self.rng.gumbel(size=shape)

    @abstractmethod
    def orders(self, rules: Rules, state: State, me: int) -> Array:
        """The action (C,) of the player `me`."""

    def act(self, observation: Mapping[str, Any], configuration: Mapping[str, Any]) -> Any:
        settings = {
            "".join(f"_{c.lower()}" if c.isupper() else c for c in name): value
            for name, value in configuration.items()
        }
        rules, players, me = rules_of(settings), observation["players"], observation["player"]
        state, cells = allocate(1, len(players), rules.size), rules.size**2
        place(state, 0, observation["step"], np.array(observation["halite"]), players)

        actions = np.zeros((1, len(players), cells), np.int64)
        actions[0, me] = self.orders(rules, state, me)
        if self.safe_moves:
            keep_apart(rules, state, np.array([me]), actions)
        return actions_to(state, 0, actions[0])[me]
