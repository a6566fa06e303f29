"""The loss of the search's networks."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from covey.policies.networks.encoders import mask_logits
from covey.policies.networks.inputs import to_tensors
from covey.training.learning.learner import ArrayLearner
from covey.training.sampling.step import Table


class MCTSLearner(ArrayLearner):
    """Columns are (batch, unrolled steps, ...), as `ReplayBuffer.batch` makes them."""

    inputs = ("views", "reward")

    @functools.cached_property
    def _sides(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The teams that the module plays. By the name of their loss, its agents and the others."""
        (module,) = (own.unwrapped() for own in self.module.values())
        teams = [module.game.teams.index(team) for team in module.settings.teams]
        played = np.isin(module.game.team_of, teams)
        sides = {"policy_loss": np.flatnonzero(played), "opponent_loss": np.flatnonzero(~played)}
        return to_tensors(
            (np.array(teams), {n: a for n, a in sides.items() if len(a)}), self.device
        )

    def loss(
        self, policy: str, batch: Table, output: Table, config: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        (teams, sides), known = self._sides, batch["known"].float()
        # The root counts as much as all unrolled steps together.
        weight = known.clone()
        weight[:, 1:] /= max(known.shape[1] - 1, 1)

        # Choices go first: over a short last axis, torch's softmax is several times slower.
        logits = mask_logits(output["logits"], batch["legal"]).movedim(-1, 0).contiguous()
        surprise = -(batch["policy"].movedim(-1, 0) * logits.log_softmax(0)).sum(0)
        # A slot with a single choice has nothing to learn, and must not dilute the mean.
        deciding = (batch["legal"].sum(-1) > 1) & batch["policy"].any(-1)
        losses = {}
        for name, agents in sides.items():
            count = deciding[:, :, agents].sum((2, 3)).clamp(min=1)
            losses[name] = (weight * surprise[:, :, agents].sum((2, 3)) / count).sum(1).mean()

        def error(name: str, weights: Tensor) -> Tensor:
            squares = (output[name] - batch[name])[..., teams].square().mean(2)
            return config.vf_loss_coeff * (weights * squares).sum(1).mean()

        losses["value_loss"] = error("value", weight)
        if "reward" in output:
            losses["reward_loss"] = error("reward", weight[:, 1:])
            wrong = functional.binary_cross_entropy_with_logits(
                output["legality"], batch["legal"][:, 1:].float(), reduction="none"
            )
            moved = batch["policy"][:, 1:].flatten(2).any(2)
            losses["mask_loss"] = (weight[:, 1:] * moved * wrong.mean((2, 3, 4))).sum(1).mean()
        return torch.stack(list(losses.values())).sum(), losses
