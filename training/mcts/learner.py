"""The loss of the search's networks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from covey.core.finite import refuse_bad_inputs
from covey.policies.networks.encoders import mask_logits
from covey.training.lean_learner import LeanLearner


class MCTSLearner(LeanLearner):
    """Columns are (batch, unrolled steps, ...), as `ReplayBuffer.batch` makes them."""

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        game, known = module.game, batch["known"].float()
        teams = [game.teams.index(team) for team in module.settings.teams]
        played = torch.from_numpy(np.isin(game.team_of, teams)).to(known.device)
        # The root counts as much as all unrolled steps together.
        weight = known.clone()
        weight[:, 1:] /= max(known.shape[1] - 1, 1)

        # Choices go first: over a short last axis, torch's softmax is several times slower.
        logits = mask_logits(fwd_out["logits"], batch["legal"]).movedim(-1, 0).contiguous()
        surprise = -(batch["policy"].movedim(-1, 0) * logits.log_softmax(0)).sum(0)
        # A slot with a single choice has nothing to learn, and must not dilute the mean.
        deciding = (batch["legal"].sum(-1) > 1) & batch["policy"].any(-1)
        losses = {}
        for name, agents in (("policy_loss", played), ("opponent_loss", ~played)):
            if agents.any():
                count = deciding[:, :, agents].sum((2, 3)).clamp(min=1)
                losses[name] = (weight * surprise[:, :, agents].sum((2, 3)) / count).sum(1).mean()

        def error(name: str, weights: Tensor) -> Tensor:
            squares = (fwd_out[name] - batch[name])[..., teams].square().mean(2)
            return config.vf_loss_coeff * (weights * squares).sum(1).mean()

        losses["value_loss"] = error("value", weight)
        if "reward" in fwd_out:
            losses["reward_loss"] = error("reward", weight[:, 1:])
            wrong = functional.binary_cross_entropy_with_logits(
                fwd_out["legality"], batch["legal"][:, 1:].float(), reduction="none"
            )
            moved = batch["policy"][:, 1:].flatten(2).any(2)
            losses["mask_loss"] = (weight[:, 1:] * moved * wrong.mean((2, 3, 4))).sum(1).mean()
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            refuse_bad_inputs(batch["views"], batch["reward"])
            raise ValueError(
                "the loss is not finite; lower the learning rate, or scale the rewards"
            )
        self.metrics.log_dict({k: v.item() for k, v in losses.items()}, key=module_id, window=20)
        return total
