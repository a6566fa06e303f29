"""A trained RLModule as a Bot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

from covey.core.bots import Bot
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


class NetworkBot(Bot):
    """Samples among the legal actions, even if the module was trained without masks."""

    def __init__(
        self, game: Game[Any], agents: Sequence[int], module: Any, temperature: float = 1.0
    ) -> None:
        super().__init__(game, agents)
        self.module = module
        self.temperature = float(temperature)

    def logits(self, state: Any, worlds: Array, agents: Array, legal: Array) -> Array:
        seen = module_input(self.module, self.game.observe(state, worlds, agents), legal)
        device = next((weights.device for weights in self.module.parameters()), None)
        output = self.module.forward_inference({Columns.OBS: to_tensors(seen, device)})
        if Columns.ACTION_DIST_INPUTS not in output:
            raise ValueError(f"{type(self.module).__name__} gives no logits, so it cannot play")
        logits = output[Columns.ACTION_DIST_INPUTS].cpu().numpy()
        require_finite(logits)
        return logits if self.game.continuous else logits.reshape(legal.shape)

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        worlds, agents = acting(self.game, state, self.agents)
        if len(agents):
            legal = legal_of(self.game, self.game.legal(state), worlds, agents)
            logits = self.logits(state, worlds, agents, legal)
            if self.game.continuous:
                means, log_deviations = np.split(logits, 2, axis=1)
                noise = normal_noise(memory, worlds, legal.shape[1]) * np.exp(log_deviations)
                chosen = into_unit_range(means + self.temperature * noise)
            else:
                chosen = sample_actions(logits, legal, self.temperature, memory, worlds)
            actions[worlds, agents, : legal.shape[1]] = chosen
