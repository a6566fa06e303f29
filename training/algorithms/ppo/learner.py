"""PPO's targets and loss, equal to RLlib's, with RLlib's schedules and state."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import COMPONENT_OPTIMIZER
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.utils.torch_utils import explained_variance
from torch import Tensor

from covey.core import ray_compat
from covey.policies.networks.distributions import UnitCategorical
from covey.training.algorithms.ppo.fused_loss import can_fuse, fused_loss
from covey.training.algorithms.ppo.loss import (
    LOGITS,
    Coefficients,
    by_unit,
    logp_of,
    steps_of,
    torch_loss,
    values_of,
)
from covey.training.learning import peers
from covey.training.learning.advantages import advantages, check_advantages
from covey.training.learning.group import takes_rollouts
from covey.training.learning.learner import ArrayLearner
from covey.training.learning.rows import Rows
from covey.training.sampling.step import OPEN, SUCCESSORS, Table

_LEAST_SPREAD = 1e-4  # RLlib's floor under the deviation of advantages
_MOST_IMPORTANCE = 2.0
_KL_COEFFS = "kl_coeffs"
_CHOICES = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS, Columns.ADVANTAGES)
_TERMS = ("policy_loss", "entropy", "mean_kl_loss", "vf_loss")


class ArrayPPOLearner(ray_compat.BatchHook, ArrayLearner, PPOTorchLearner):
    """Behind RLlib's own runner it has RLlib's loss, unless an agent has several units."""

    reported = slice(-1, None)  # as in RLlib
    stops_unless_finite = False  # one ratio may overflow, and its step is then passed over

    def targets(self, policy: str, table: Table, config: Any) -> Table:
        values = self.values(policy, table)
        raw = advantages(table, values, config.gamma, config.lambda_)
        spread, mean = torch.std_mean(raw[table[SUCCESSORS] != OPEN], correction=0)
        standardised = (raw - mean) / spread.clamp(min=_LEAST_SPREAD)
        found = {Columns.ADVANTAGES: standardised, Columns.VALUE_TARGETS: raw + values}
        if getattr(config, "sample_while_learning", False):
            found |= self._decoupled(self.module[policy].unwrapped(), table, standardised)
        return found

    def _decoupled(self, module: Any, table: Table, gains: Tensor) -> Table:
        """Clip around today's policy, and weigh each step by how much likelier it now is.

        Around the older one that sampled, the clip would count the last update against this one.
        """
        kind, actions = module.get_train_action_dist_cls(), table[Columns.ACTIONS]
        has_units = issubclass(kind, UnitCategorical)
        # A stored memory is the older policy's, and an agent with many units has no one weight.
        if module.is_stateful() or (has_units and actions.ndim > 1):
            return {}
        logits = self.over_rows(
            lambda own: module.forward_train(own)[Columns.ACTION_DIST_INPUTS], table
        )
        if has_units or kind is TorchCategorical:
            logp = logp_of(logits, actions)
        else:
            logp = kind.from_logits(logits).logp(actions)
        weights = (logp - table[Columns.ACTION_LOGP]).exp().clamp(max=_MOST_IMPORTANCE)
        return {
            Columns.ACTION_LOGP: logp,
            Columns.ACTION_DIST_INPUTS: logits,
            Columns.ADVANTAGES: gains * weights,
        }

    def loss(
        self, policy: str, batch: Table, output: Table, config: Any
    ) -> tuple[Tensor, Mapping[str, Any]]:
        module = self.module[policy].unwrapped()
        kinds = module.get_train_action_dist_cls(), module.get_exploration_action_dist_cls()
        has_units = issubclass(kinds[0], UnitCategorical)
        if not (has_units or takes_rollouts(self.config)):
            stock = {"module_id": policy, "config": config, "batch": batch, "fwd_out": output}
            return PPOTorchLearner.compute_loss_for_module(self, **stock), {}

        columns = {name: batch[name] for name in _CHOICES}
        choices, scale = (
            steps_of(columns | {LOGITS: output[Columns.ACTION_DIST_INPUTS]}, batch),
            1.0,
        )
        if has_units and choices.columns[Columns.ACTIONS].ndim > 1:
            choices = by_unit(choices, batch[Columns.OBS]["action_mask"], self.on_host)
            scale = self._share_of_units(policy, choices)
        critic = None
        if config.use_critic:
            values = module.compute_values(batch, embeddings=output.get(Columns.EMBEDDINGS))
            critic = self._last_values[policy] = values_of(values, batch)
        if self.on_host:
            choices, critic = choices.counted_only(), critic and critic.counted_only()

        entropy, kl = self._coefficients(policy, config)
        weights = Coefficients(scale, -scale * entropy, scale * kl, float(config.vf_loss_coeff))
        categorical = has_units or kinds == (TorchCategorical, TorchCategorical)
        if categorical and self.on_host and self._fuses and can_fuse(choices.columns[LOGITS]):
            total, terms = fused_loss(choices, critic, config, weights)
        else:
            total, terms = torch_loss(
                choices, critic, config, weights, None if categorical else kinds
            )
        scaled = terms if scale == 1 else [*(scale * term for term in terms[:3]), *terms[3:]]
        return total, dict(zip(_TERMS, scaled, strict=False))

    def _share_of_units(self, policy: str, units: Rows) -> float:
        """The base weighs a Learner's loss by its steps, but these means are over its units."""
        if self.count == 1 or policy not in self.shares:
            return 1.0
        weight = self.shares[policy].weight
        own = units.size() * (weight > 0)
        return float(own / peers.summed(own).clamp(min=1)) / (weight or 1)

    def _coefficients(self, policy: str, config: Any) -> tuple[float, float]:
        """Of the entropy and the KL term. They are read from the device once in an update."""
        if policy not in self._read:
            entropy = self.entropy_coeff_schedulers_per_module[policy].get_current_value()
            kl = self.curr_kl_coeffs_per_module[policy] if config.use_kl_loss else 0
            self._read[policy] = float(entropy), float(kl)
        return self._read[policy]

    def build(self) -> None:
        super().build()
        self._last_values: dict[str, Rows] = {}
        self._read: dict[str, tuple[float, float]] = {}
        self._fuses = self.is_stock()  # the compiled loss has no second derivatives

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._last_values, self._read = {}, {}

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        for policy, rows in self._last_values.items():
            pair = torch.stack([*rows.counted_only().columns.values()]).detach().cpu()
            if self.count > 1:
                pair = torch.cat(peers.gathered(pair[:, : self.shares[policy].steps]), dim=1)
            error, explained = (
                (pair[0] - pair[1]).square().mean(),
                explained_variance(*pair.flip(0)),
            )
            self.metrics.log_value((policy, "vf_loss_unclipped"), float(error), window=1)
            self.metrics.log_value((policy, "vf_explained_var"), float(explained), window=1)
        super().after_gradient_based_update(timesteps=timesteps)
        self._last_values, self._read = {}, {}

    def check_batch(self, batch: Any) -> None:
        """Behind RLlib's runner each Learner has other episodes, and none may stop alone."""
        errors = []
        try:
            for columns in batch.policy_batches.values():
                check_advantages(columns.get(Columns.ADVANTAGES, ()), columns)
        except ValueError as error:
            errors.append(error)
        for found in filter(None, peers.gathered(errors) if self.distributed else [errors]):
            raise found[0]

    # RLlib would start the entropy schedule and the KL coefficient again at a restore.

    def get_state(self, *components: Any, **options: Any) -> dict[str, Any]:
        state = super().get_state(*components, **options)
        if COMPONENT_OPTIMIZER in state:
            state[_KL_COEFFS] = {
                policy: {"given": self._given_kl_coeff(policy), "adapted": float(adapted)}
                for policy, adapted in self.curr_kl_coeffs_per_module.items()
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if _KL_COEFFS in state:
            self.curr_kl_coeffs_per_module.clear()  # it makes each anew from the config
            for policy, stored in state[_KL_COEFFS].items():
                if policy in self.module and stored["given"] == self._given_kl_coeff(policy):
                    self.curr_kl_coeffs_per_module[policy].fill_(stored["adapted"])

    def set_schedules(self, steps: int) -> None:
        super().set_schedules(steps)
        for policy in self.module.keys():  # noqa: SIM118
            self.entropy_coeff_schedulers_per_module[policy].update(steps)

    def _given_kl_coeff(self, policy: str) -> float:
        return float(self.config.get_config_for_module(policy).kl_coeff)
