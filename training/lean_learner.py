"""RLlib's TorchLearner with less overhead in each step, which matters for small networks."""

from typing import Any

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor


class LeanLearner(TorchLearner):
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
        plain = self._lr_scheduler_classes is None and self._grad_scalers is None
        if not (plain and torch.nn.utils.get_total_norm(gradients.values()).isfinite()):
            super().apply_gradients(gradients)
            return
        for name, gradient in gradients.items():
            self._params[name].grad = gradient
        for optimizer in self._named_optimizers.values():
            optimizer.step()
