"""A trained RLModule as a Bot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

from covey.core.game import Game
from covey.core.jit import Array
from covey.policies.networks.inputs import (
    acting,
    into_unit_range,
    legal_of,
    module_input,
    normal_noise,
    require_finite,
    sample_actions,
    to_tensors,
)
from covey.policies.observing import Handed, ObservingBot


def require_playable(module: Any) -> None:
    if module.is_stateful():
        name = type(module).__name__
        raise ValueError(f"{name} has a memory, which players lack; train without use_lstm")


def logits_of(module: Any, views: Array, legal: Array) -> Array:
    """Flat, a row for each of `views`."""
    device = next((weights.device for weights in module.parameters()), None)
    seen = to_tensors(module_input(module, views, legal), device)
    output = module.forward_inference({Columns.OBS: seen})
    if Columns.ACTION_DIST_INPUTS not in output:
        name = type(module).__name__
        raise ValueError(f"{name} gives no logits to play by; train one that does, as PPO's do")
    return output[Columns.ACTION_DIST_INPUTS].detach().cpu().numpy()


class NetworkBot(ObservingBot):
    """Samples among the legal actions, even if the module was trained without masks."""

    def __init__(
        self, game: Game[Any], agents: Sequence[int], module: Any, temperature: float = 1.0
    ) -> None:
        super().__init__(game, agents)
        require_playable(module)
        self.module = module
        self.temperature = float(temperature)

    def _forward(self, views: Array, legal: Array) -> Array:
        return logits_of(self.module, views, legal)

    def logits(self, views: Array, legal: Array) -> Array:
        """Shaped like `legal`, or for continuous actions the means and then the log deviations."""
        logits = self._forward(views, legal)
        if logits.shape[:1] != legal.shape[:1] or logits.size != legal.size << self.game.continuous:
            raise ValueError(
                f"the network gives logits of shape {logits.shape} for choices of shape "
                f"{legal.shape}; give one for each choice"
            )
        if self.game.continuous:
            require_finite(logits)
            return logits
        logits = logits.reshape(legal.shape)
        # A user's network may mask with -inf.
        require_finite(np.where(legal, logits, -np.inf).max(axis=2))
        return logits

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        game = self.game
        worlds, agents = acting(game, state, self.agents)
        if len(agents):
            legal = legal_of(game, game.legal(state), worlds, agents)
            chosen = self._choose(game.observe(state, worlds, agents), legal, memory, worlds)
            actions[worlds, agents, : legal.shape[1]] = chosen

    def act_on(self, memory: Array, state: Any, actions: Array, handed: Handed) -> None:
        if agents := handed.acting(self.game, state, self.agents):
            views, legal = handed.views(self.game, agents), handed.legal(self.game, state, agents)
            chosen = self._choose(views, legal, memory, np.zeros(len(agents), np.int64))
            actions[0, agents, : legal.shape[1]] = chosen

    def _choose(self, views: Array, legal: Array, rng: Array, worlds: Array) -> Array:
        logits = self.logits(views, legal)
        if not self.game.continuous:
            return sample_actions(logits, legal, self.temperature, rng, worlds)
        means, log_deviations = np.split(logits, 2, axis=1)
        noise = normal_noise(rng, worlds, legal.shape[1]) * np.exp(log_deviations)
        return into_unit_range(means + self.temperature * noise)


class PriorBot(NetworkBot):
    """A search's network alone. It reads no State, so it plays games that cannot be searched."""

    def _forward(self, views: Array, legal: Array) -> Array:
        return self.module.prior(int(self.game.group_of[self.agents[0]]), views)
