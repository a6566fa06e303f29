"""RLlib's PPO learner, fed with the array runner's rollouts."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from covey.policies.inputs import to_tensors
from covey.training.rollouts import OPEN, Rollout, advantages

_VALUE_ROWS = 4096  # rows a forward pass, which bounds memory and stays in the cache
_LEAST_SPREAD = 1e-4  # RLlib's floor under the deviation of advantages


class ArrayPPOLearner(PPOTorchLearner):
    """Only the making of the batch differs: the loss, minibatches and state are RLlib's."""

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = self.get_parameters(self.module[module_id])
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(parameters, fused=True),
            params=parameters,
            lr_or_lr_schedule=config.lr,
        )

    def _make_batch_if_necessary(self, training_data: Any) -> Any:
        rollouts = training_data.episodes
        if not rollouts or not isinstance(rollouts[0], Rollout):
            return super()._make_batch_if_necessary(training_data)
        steps = defaultdict(list)
        for rollout in rollouts:
            for policy, table in rollout.tables:
                if self.should_module_be_updated(policy) and (table["successors"] != OPEN).any():
                    steps[policy].append(self._steps(self.module[policy].unwrapped(), table))
        batches = {}
        for policy, parts in steps.items():
            batch = parts[0]
            if len(parts) > 1:
                batch = tree.map_structure(lambda *columns: torch.cat(columns), *parts)
            raw = batch[Columns.ADVANTAGES]
            spread = raw.std(correction=0).clamp(min=_LEAST_SPREAD)
            batches[policy] = SampleBatch(batch | {Columns.ADVANTAGES: (raw - raw.mean()) / spread})
        return MultiAgentBatch(batches, env_steps=sum(map(len, rollouts)))

    def _steps(self, module: Any, table: dict[str, Any]) -> dict[str, Any]:
        """The rows of `table` to learn from, with their advantages and value targets."""
        columns = to_tensors(table, self._device)
        successors = table["successors"]
        values = np.concatenate(
            [
                self._values(module, columns[Columns.OBS], slice(start, start + _VALUE_ROWS))
                for start in range(0, len(successors), _VALUE_ROWS)
            ]
        )
        gamma, lambda_ = float(self.config.gamma), float(self.config.lambda_)
        estimates = advantages(values, table[Columns.REWARDS], successors, gamma, lambda_)
        targets = {Columns.ADVANTAGES: estimates, Columns.VALUE_TARGETS: estimates + values}
        columns |= to_tensors(targets, self._device)
        rows = torch.nonzero(columns.pop("successors") != OPEN)[:, 0]
        return tree.map_structure(lambda column: column.index_select(0, rows), columns)

    @torch.no_grad()
    def _values(self, module: Any, observations: Any, rows: slice) -> Any:
        part = tree.map_structure(lambda column: column[rows], observations)
        return module.compute_values({Columns.OBS: part}).cpu().numpy()
