"""The loss of imitation: cross-entropy for each unit that has a choice."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn import functional

from covey.training.lean_learner import LeanLearner
from covey.training.ppo.loss import deciding_units


class ImitationLearner(LeanLearner):
    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module, actions = self.module[module_id].unwrapped(), batch[Columns.ACTIONS].flatten()
        units = deciding_units(batch)
        logits = fwd_out[Columns.ACTION_DIST_INPUTS].view(len(actions), -1).index_select(0, units)
        count = max(len(units), 1)
        surprise = functional.cross_entropy(logits, actions[units], reduction="sum") / count
        values = module.compute_values(batch, embeddings=fwd_out[Columns.EMBEDDINGS])
        value_loss = functional.huber_loss(values, batch[Columns.VALUE_TARGETS])
        with torch.no_grad():
            agreement = (logits.argmax(1) == actions[units]).sum() / count
        report = {"policy_loss": surprise, "vf_loss": value_loss, "agreement": agreement}
        self.metrics.log_dict({k: v.item() for k, v in report.items()}, key=module_id, window=100)
        return surprise + value_loss
