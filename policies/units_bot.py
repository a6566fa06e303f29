"""A trained UnitsModule as a Bot, whose units decide in turn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from covey.core.bots import Bot
from covey.core.choices import decide_in_turn, joint_actions, unit_rows
from covey.core.game import Game
from covey.core.jit import Array, kernel
from covey.core.rng import uniform
from covey.policies.networks.inputs import acting, require_finite
from covey.policies.observing import CallerObservations, ObservingBot

_TABLES_AT_ONCE = 64  # bounds memory, since most of a table is empty


@torch.inference_mode()
def unit_logits(module: Any, rows: Array) -> Array:
    device = next(module.parameters()).device
    logits = module.unit_logits(torch.from_numpy(rows).to(device)).cpu().numpy()
    require_finite(logits, seen=rows)
    return logits


class UnitsBot(ObservingBot):
    def __init__(
        self, game: Game[Any], agents: Sequence[int], module: Any, temperature: float = 1.0
    ) -> None:
        Bot.__init__(self, game, agents)
        self.module, self.temperature = module, float(temperature)

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        all_worlds, all_agents = acting(self.game, state, self.agents)
        for start in range(0, len(all_agents), _TABLES_AT_ONCE):
            worlds, agents = (own[start:][:_TABLES_AT_ONCE] for own in (all_worlds, all_agents))
            tables = self.game.observe(state, worlds, agents)
            actions[worlds, agents] = self._choose(tables, memory, worlds)

    def act_on(self, memory: Array, state: Any, actions: Array, handed: CallerObservations) -> None:
        if agents := handed.acting(self.game, state, self.agents):
            tables, own = (
                handed.views(self.game, agents),
                self.game.observe(state, [0] * len(agents), agents),
            )
            # A header holds indices and not features, so noise or scaling must not reach it.
            header = self.module.layout.header
            tables[:, :, :header] = own[:, :, :header]
            chosen = self._choose(tables, memory, np.zeros(len(agents), np.int64))
            legal = handed.legal(self.game, state, agents)
            allowed = np.take_along_axis(legal, chosen[..., None], axis=2)[..., 0]
            actions[0, agents] = np.where(allowed, chosen, legal.argmax(axis=2))

    def _choose(self, tables: Array, rng: Array, worlds: Array) -> Array:
        rows, owners, _ = unit_rows(tables)
        logits = unit_logits(self.module, rows)
        noise = gumbel_noise(rng, worlds[owners], logits.shape[1], self.temperature)
        chosen, _ = decide_in_turn(rows, owners, logits, noise)
        return joint_actions(rows, owners, chosen, (len(tables), self.game.units))


@kernel
def gumbel_noise(rng: Array, worlds: Array, choices: int, scale: float) -> Array:
    """(n, choices), by the generator of each row's world. With it, the best logit is a sample."""
    noise = np.zeros((len(worlds), choices))
    for row in range(len(worlds) if scale else 0):
        for choice in range(choices):
            noise[row, choice] = -scale * np.log(-np.log(uniform(rng, worlds[row]) + 2.0**-54))
    return noise
