"""RLlib's PPO learner, fed with the array runner's rollouts."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.utils.torch_utils import explained_variance
from torch import Tensor

from covey.training.ppo import peers
from covey.training.ppo.fused_loss import Weights, can_fuse, fused_loss
from covey.training.ppo.loss import by_unit, has_units, is_categorical, real_steps, torch_loss
from covey.training.ppo.updates import UpdatingLearner

_CHOICE_COLUMNS = (
    *(Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS, Columns.ADVANTAGES),
)
_TERMS = ("policy_loss", "entropy", "mean_kl_loss", "vf_loss")


class ArrayPPOLearner(UpdatingLearner):
    """RLlib's loss, schedules and state, with less overhead for each minibatch."""

    def build(self) -> None:
        super().build()
        self._last_terms: dict[str, tuple[Any, float]] = {}
        self._last_values: dict[str, tuple[Tensor, Tensor]] = {}
        # A user's code may want second derivatives, which the compiled loss lacks.
        self._fuses = self.has_usual_loss() and self.has_usual_gradients()

    def has_usual_loss(self) -> bool:
        return not self.overrides(ArrayPPOLearner, ("compute_losses", "compute_loss_for_module"))

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        if not is_categorical(module) and not has_units(module):
            return super().compute_loss_for_module(
                module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
            )
        steps, scale = real_steps(batch), 1.0
        logits = steps(fwd_out[Columns.ACTION_DIST_INPUTS])
        choices = {name: steps(batch[name]) for name in _CHOICE_COLUMNS}
        if choices[Columns.ACTIONS].ndim > 1:
            masks = {Columns.OBS: {"action_mask": steps(batch[Columns.OBS]["action_mask"])}}
            logits, choices = by_unit(logits, choices | masks)
            if self.has_peers and module_id in self.shares:
                scale = self.shares[module_id].unit_weight
        values = targets = None
        if config.use_critic:
            values = steps(module.compute_values(batch, embeddings=fwd_out.get(Columns.EMBEDDINGS)))
            targets = steps(batch[Columns.VALUE_TARGETS])
            self._last_values[module_id] = values.detach(), targets
        entropy = float(self.entropy_coeff_schedulers_per_module[module_id].get_current_value())
        kl = float(self.curr_kl_coeffs_per_module[module_id]) if config.use_kl_loss else 0.0
        weights = Weights(scale, -scale * entropy, scale * kl, float(config.vf_loss_coeff))
        loss = fused_loss if self._fuses and can_fuse(logits) else torch_loss
        total, terms = loss(logits, choices, values, targets, config, weights)
        self._last_terms[module_id] = terms, scale
        return total

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._last_terms, self._last_values = {}, {}

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        # RLlib logs every minibatch, but keeps only the last one's figures.
        reports = {}
        for policy, (terms, scale) in self._last_terms.items():
            figures = [scale * float(term) for term in terms[:3]]
            figures += [float(terms[3])] if policy in self._last_values else []
            reports[policy] = dict(zip(_TERMS, figures, strict=False))
        for policy in self.shares.keys() - reports.keys() if self.has_peers else ():
            # RLlib's own loss has logged these. All Learners must adapt to the same divergence.
            logged = [name for name in _TERMS if (policy, name) in self.metrics]
            reports[policy] = {name: float(self.metrics.peek((policy, name))) for name in logged}
        reports = self.over_minibatch(reports)
        for policy, (values, targets) in self._all_last_values().items():
            reports[policy] |= {
                "vf_loss_unclipped": (values - targets).square().mean().item(),
                "vf_explained_var": explained_variance(targets, values).item(),
            }
        self.metrics.log_dict(reports, window=1)
        super().after_gradient_based_update(timesteps=timesteps)

    def _all_last_values(self) -> dict[str, Any]:
        if not self.has_peers:
            return self._last_values
        own = {
            policy: torch.stack(pair)[:, : self.shares[policy].steps].cpu()
            for policy, pair in self._last_values.items()
        }
        parts = peers.gathered(own)
        return {policy: torch.cat([part[policy] for part in parts], dim=1) for policy in own}
