"""RLlib's PPO learner, fed with the array runner's rollouts."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import ALL_MODULES, CONNECTOR_PIPELINE_TIMER, LEARNER_CONNECTOR
from ray.rllib.utils.torch_utils import explained_variance
from torch import Tensor

from covey.core import ray_compat
from covey.training.lean_learner import LeanLearner
from covey.training.ppo.batches import RolloutLearner, select_rows
from covey.training.ppo.loss import has_units, is_categorical, policy_terms, real_steps, unit_terms
from covey.training.rollouts.buffer import Rollout

_LOSS_COLUMNS = (
    *(Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS),
    *(Columns.ADVANTAGES, Columns.VALUE_TARGETS),
)


class ArrayPPOLearner(ray_compat.MinibatchHook, RolloutLearner, LeanLearner):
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
        size = settings["minibatch_size"]
        if size and rollouts[0].by_unit:  # the setting counts agents' steps, and the rows are units
            rows = sum(batch[Columns.ADVANTAGES].numel() for batch in batches.values())
            size = math.ceil(size * rows / sum(own.agent_steps() for own in rollouts))
        return _minibatches(
            batches,
            sum(map(len, rollouts)),
            size,
            settings["num_epochs"],
            settings["shuffle_batch_per_epoch"],
        )

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        if not is_categorical(module) and not has_units(module):
            return super().compute_loss_for_module(
                module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
            )
        steps = real_steps(batch)
        columns = {name: steps(batch[name]) for name in _LOSS_COLUMNS}
        terms = policy_terms
        if columns[Columns.ACTIONS].ndim > 1:
            terms = unit_terms
            columns[Columns.OBS] = {"action_mask": steps(batch[Columns.OBS]["action_mask"])}
        logits = steps(fwd_out[Columns.ACTION_DIST_INPUTS])
        policy_loss, entropy, kl = terms(logits, columns, config)
        entropy_coeff = self.entropy_coeff_schedulers_per_module[module_id].get_current_value()
        total = policy_loss - entropy_coeff * entropy
        if config.use_kl_loss:
            total = total + self.curr_kl_coeffs_per_module[module_id] * kl
        report = {"policy_loss": policy_loss, "entropy": entropy, "mean_kl_loss": kl}
        if config.use_critic:
            values = module.compute_values(batch, embeddings=fwd_out.get(Columns.EMBEDDINGS))
            values = steps(values)
            errors = (values - columns[Columns.VALUE_TARGETS]).square()
            report["vf_loss"] = errors.clamp(max=config.vf_clip_param).mean()
            total = total + config.vf_loss_coeff * report["vf_loss"]
            self._last_values[module_id] = values.detach(), columns[Columns.VALUE_TARGETS]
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
    size = size or max(batch[Columns.ADVANTAGES].numel() for batch in batches.values())
    # With memory an item is a sequence of several steps.
    sizes = {p: max(1, size // own[Columns.ADVANTAGES][0].numel()) for p, own in batches.items()}
    count = max(math.ceil(epochs * n / sizes[policy]) for policy, n in lengths.items())
    arrange = torch.randperm if shuffle else torch.arange
    orders = {
        policy: torch.cat([arrange(n) for _ in range(math.ceil(count * sizes[policy] / n))])
        .to(batches[policy][Columns.ADVANTAGES].device)
        .split(sizes[policy])
        for policy, n in lengths.items()
    }
    for number in range(count):
        minibatch = {
            policy: SampleBatch(select_rows(batch, orders[policy][number]))
            for policy, batch in batches.items()
        }
        # RLlib counts all env steps of the batch as trained on in each minibatch.
        yield MultiAgentBatch(minibatch, env_steps)
