"""The loss of imitation: cross-entropy for each unit that has a choice."""

from typing import Any

from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn import functional

from covey.training.learning.learner import ArrayLearner
from covey.training.learning.rows import Rows, deciding_units
from covey.training.sampling.step import Table


class ImitationLearner(ArrayLearner):
    def loss(
        self, policy: str, batch: Table, output: Table, config: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        actions = batch[Columns.ACTIONS].flatten().long()
        logits = output[Columns.ACTION_DIST_INPUTS].view(len(actions), -1)
        deciding = deciding_units(batch[Columns.OBS]["action_mask"], len(actions))
        units = Rows({"logits": logits, "actions": actions}, deciding)
        units = units.counted_only() if self.on_host else units
        logits, actions = units.columns.values()
        surprise = units.mean(functional.cross_entropy(logits, actions, reduction="none"))
        module = self.module[policy].unwrapped()
        values = module.compute_values(batch, embeddings=output[Columns.EMBEDDINGS])
        error = functional.huber_loss(values, batch[Columns.VALUE_TARGETS])
        agreement = units.mean(logits.argmax(1) == actions)
        return surprise + error, {"policy_loss": surprise, "vf_loss": error, "agreement": agreement}
