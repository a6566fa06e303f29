"""RLlib's PPO learner, fed with the array runner's rollouts."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import ALL_MODULES, CONNECTOR_PIPELINE_TIMER, LEARNER_CONNECTOR
from ray.rllib.utils.torch_utils import explained_variance
from torch import Tensor

from covey.core import ray_compat
from covey.policies.networks.inputs import to_tensors
from covey.training.lean_learner import LeanLearner
from covey.training.ppo.loss import has_units, is_categorical, policy_terms, unit_terms
from covey.training.rollouts.buffer import OPEN, Rollout, advantages

# The most that one forward pass takes, which bounds memory and stays in the cache.
_VALUE_ROWS, _VALUE_NUMBERS = 4096, 2**20
_LEAST_SPREAD = 1e-4  # RLlib's floor under the deviation of advantages
_LOSS_COLUMNS = (
    *(Columns.OBS, Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS),
    *(Columns.ADVANTAGES, Columns.VALUE_TARGETS),
)


class ArrayPPOLearner(ray_compat.MinibatchHook, PPOTorchLearner, LeanLearner):
    """RLlib's loss, schedules and state, with less overhead for each minibatch."""

    def build(self) -> None:
        super().build()
        self._last_reports: dict[str, dict[str, Tensor]] = {}
        self._last_values: dict[str, tuple[Tensor, Tensor]] = {}

    def minibatches(self, training_data: Any, **settings: Any) -> Any:
        rollouts = training_data.episodes
        if not rollouts or not isinstance(rollouts[0], Rollout):
            return super().minibatches(training_data, **settings)
        with self.metrics.log_time((ALL_MODULES, LEARNER_CONNECTOR, CONNECTOR_PIPELINE_TIMER)):
            batches = self.make_batches(rollouts)
        if not batches:
            return None
        return _minibatches(
            batches,
            sum(map(len, rollouts)),
            settings["minibatch_size"],
            settings["num_epochs"],
            settings["shuffle_batch_per_epoch"],
        )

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
        return _select(columns, rows)

    @torch.no_grad()
    def _values(self, module: Any, observations: Any, rows: slice) -> Any:
        part = tree.map_structure(lambda column: column[rows], observations)
        return module.compute_values({Columns.OBS: part}).cpu().numpy()

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        if not is_categorical(module) and not has_units(module):
            return super().compute_loss_for_module(
                module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
            )
        if Columns.LOSS_MASK in batch:  # RLlib's own runner pads each episode with a step
            rows = torch.nonzero(batch[Columns.LOSS_MASK])[:, 0]
            batch = _select({name: batch[name] for name in _LOSS_COLUMNS}, rows)
            fwd_out = _select(fwd_out, rows)
        terms = unit_terms if has_units(module) else policy_terms
        policy_loss, entropy, kl = terms(fwd_out[Columns.ACTION_DIST_INPUTS], batch, config)
        entropy_coeff = self.entropy_coeff_schedulers_per_module[module_id].get_current_value()
        total = policy_loss - entropy_coeff * entropy
        if config.use_kl_loss:
            total = total + self.curr_kl_coeffs_per_module[module_id] * kl
        report = {"policy_loss": policy_loss, "entropy": entropy, "mean_kl_loss": kl}
        if config.use_critic:
            values = module.compute_values(batch, embeddings=fwd_out.get(Columns.EMBEDDINGS))
            errors = (values - batch[Columns.VALUE_TARGETS]).square()
            report["vf_loss"] = errors.clamp(max=config.vf_clip_param).mean()
            total = total + config.vf_loss_coeff * report["vf_loss"]
            self._last_values[module_id] = values.detach(), batch[Columns.VALUE_TARGETS]
        self._last_reports[module_id] = report
        return total

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._last_reports, self._last_values = {}, {}

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        # RLlib logs every minibatch, but keeps only the last one's figures.
        for policy, (values, targets) in self._last_values.items():
            self._last_reports[policy] |= {
                "vf_loss_unclipped": (values - targets).square().mean(),
                "vf_explained_var": explained_variance(targets, values),
            }
        for policy, report in self._last_reports.items():
            self.metrics.log_dict({k: v.item() for k, v in report.items()}, key=policy, window=1)
        super().after_gradient_based_update(timesteps=timesteps)


def _minibatches(
    batches: dict[str, dict[str, Any]], env_steps: int, size: int | None, epochs: int, shuffle: bool
) -> Iterator[MultiAgentBatch]:
    """As in RLlib, each policy cycles through its steps until the largest has had its epochs."""
    lengths = {policy: len(batch[Columns.ADVANTAGES]) for policy, batch in batches.items()}
    size = size or max(lengths.values())
    count = math.ceil(epochs * max(lengths.values()) / size)
    arrange = torch.randperm if shuffle else torch.arange
    orders = {
        policy: torch.cat([arrange(n) for _ in range(math.ceil(count * size / n))])
        .to(batches[policy][Columns.ADVANTAGES].device)
        .split(size)
        for policy, n in lengths.items()
    }
    for number in range(count):
        minibatch = {
            policy: SampleBatch(_select(batch, orders[policy][number]))
            for policy, batch in batches.items()
        }
        # RLlib counts all env steps of the batch as trained on in each minibatch.
        yield MultiAgentBatch(minibatch, env_steps)


def _select(columns: Any, rows: Tensor) -> Any:
    if isinstance(columns, dict):
        return {name: _select(column, rows) for name, column in columns.items()}
    return columns.index_select(0, rows)
