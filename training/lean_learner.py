"""RLlib's TorchLearner with less overhead in each step, which matters for small networks."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from covey.core import ray_compat
from covey.training.restoring import RestoringLearner

_GRADIENT_HOOKS = (
    *("compute_gradients", "postprocess_gradients", "postprocess_gradients_for_module"),
    "apply_gradients",
)
_NORM_MARGIN = 1e-6  # what RLlib adds to a norm before it divides by it


class LeanLearner(RestoringLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = self.get_parameters(self.module[module_id])
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(parameters, fused=True),
            params=parameters,
            lr_or_lr_schedule=config.lr,
        )

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        # RLlib tests each gradient twice for values that are not finite. One norm will do here.
        gradients = {name: grad for name, grad in gradients_dict.items() if grad is not None}
        optimizers, parameters = ray_compat.plain_optimizers(self), ray_compat.parameters_of(self)
        if optimizers is None or not math.isfinite(_norm(list(gradients.values()))):
            super().apply_gradients(gradients)
            return
        for name, gradient in gradients.items():
            parameters[name].grad = gradient
        for optimizer in optimizers:
            optimizer.step()

    def overrides(self, base: type, hooks: Iterable[str]) -> bool:
        """Whether one of these methods is the user's, and not that of `base`."""
        return any(
            getattr(getattr(self, hook), "__func__", None) is not getattr(base, hook)
            for hook in hooks
        )

    def has_usual_gradients(self) -> bool:
        """Whether `descend` does what the hooks from `compute_gradients` on would do."""
        optimizers = ray_compat.plain_optimizers(self)
        if optimizers is None or self.overrides(LeanLearner, _GRADIENT_HOOKS):
            return False
        own = [self.get_optimizers_for_module(policy) for policy in self.module.keys()]  # noqa: SIM118
        return sum(map(len, own)) == len(list(optimizers))

    def share_gradients(self) -> None:
        """Between the backward pass and clipping: where several Learners add theirs up."""

    def descend(self, losses: dict[str, Tensor], report: bool) -> None:
        """One step down `losses`, with no dicts of gradients. `report` logs their norms."""
        parameters = ray_compat.parameters_of(self)
        for parameter in parameters.values():
            parameter.grad = None
        functools.reduce(torch.add, losses.values()).backward()
        self.share_gradients()
        moved = []
        for policy in self.module.keys():  # noqa: SIM118
            for name, optimizer in self.get_optimizers_for_module(policy):
                own = [p.grad for group in optimizer.param_groups for p in group["params"]]
                own = [gradient for gradient in own if gradient is not None]
                moved.append((policy, name, optimizer, own, _norm(own)))
        if not all(math.isfinite(norm) for *_, norm in moved):
            gradients = {name: parameter.grad for name, parameter in parameters.items()}
            self.apply_gradients(self.postprocess_gradients(gradients))
            return
        for policy, name, optimizer, own, norm in moved:
            config = self.config.get_config_for_module(policy)
            if config.grad_clip and own:
                _clip(own, norm, config.grad_clip, config.grad_clip_by)
            by_norm = config.grad_clip and config.grad_clip_by == "global_norm"
            if report and (config.log_gradients or by_norm):
                # As in RLlib, it is the norm after clipping unless that goes by this norm.
                key = policy, f"gradients_{name}_global_norm"
                self.metrics.log_value(key, norm if by_norm else _norm(own), window=1)
            if own:
                optimizer.step()


def _norm(gradients: list[Tensor]) -> float:
    return math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist()) if gradients else 0.0


def _clip(gradients: list[Tensor], norm: float, limit: float, by: str) -> None:
    if by == "global_norm":
        if norm + _NORM_MARGIN > limit:
            torch._foreach_mul_(gradients, limit / (norm + _NORM_MARGIN))
    elif by == "norm":
        norms = torch.stack(torch._foreach_norm(gradients)).tolist()
        torch._foreach_mul_(gradients, [limit / max(each, limit) for each in norms])
    else:
        torch._foreach_clamp_min_(gradients, -limit)
        torch._foreach_clamp_max_(gradients, limit)
