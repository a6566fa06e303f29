"""From the array runner's rollouts to what PPO learns from."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.core import ray_compat
from covey.policies.networks.inputs import to_tensors
from covey.training.rollouts.buffer import OPEN, Rollout, advantages

# The most that one forward pass takes, which bounds memory and stays in the cache.
_VALUE_ROWS, _VALUE_NUMBERS = 4096, 2**20
_LEAST_SPREAD = 1e-4  # RLlib's floor under the deviation of advantages


class RolloutLearner(PPOTorchLearner):
    """The part of a Learner that estimates advantages."""

    def make_batches(self, rollouts: list[Rollout]) -> dict[str, dict[str, Any]]:
        """For each policy to train, its steps, with standardised advantages."""
        steps = defaultdict(list)
        for rollout in rollouts:
            for policy, table in rollout.tables:
                if self.should_module_be_updated(policy) and (table["successors"] != OPEN).any():
                    steps[policy].append(self._steps(policy, table))
        batches = {}
        for policy, parts in steps.items():
            batch = parts[0]
            if len(parts) > 1:
                batch = tree.map_structure(lambda *columns: torch.cat(columns), *parts)
            raw = batch[Columns.ADVANTAGES]
            spread = raw.std(correction=0).clamp(min=_LEAST_SPREAD)
            batches[policy] = batch | {Columns.ADVANTAGES: (raw - raw.mean()) / spread}
        return batches

    def _steps(self, policy: str, table: dict[str, Any]) -> dict[str, Any]:
        """The rows of `table` to learn from, with their advantages and value targets."""
        module, device = self.module[policy].unwrapped(), ray_compat.device_of(self)
        columns = to_tensors(table, device)
        successors = table["successors"]
        width = sum(column[0].size for column in tree.flatten(table[Columns.OBS]))
        chunk = min(_VALUE_ROWS, _VALUE_NUMBERS // width + 1)
        values = np.concatenate(
            [
                self._values(module, columns[Columns.OBS], slice(start, start + chunk))
                for start in range(0, len(successors), chunk)
            ]
        )
        config = self.config.get_config_for_module(policy)
        gamma, lambda_ = float(config.gamma), float(config.lambda_)
        estimates = advantages(values, table[Columns.REWARDS], successors, gamma, lambda_)
        targets = {Columns.ADVANTAGES: estimates, Columns.VALUE_TARGETS: estimates + values}
        columns |= to_tensors(targets, device)
        rows = torch.nonzero(columns.pop("successors") != OPEN)[:, 0]
        return select_rows(columns, rows)

    @torch.no_grad()
    def _values(self, module: Any, observations: Any, rows: slice) -> Any:
        part = tree.map_structure(lambda column: column[rows], observations)
        return module.compute_values({Columns.OBS: part}).cpu().numpy()


def select_rows(columns: Any, rows: Tensor) -> Any:
    if isinstance(columns, dict):
        return {name: select_rows(column, rows) for name, column in columns.items()}
    return columns.index_select(0, rows)
