"""RLlib's TorchLearner with less overhead in each step, which matters for small networks."""

from typing import Any

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from covey.core import ray_compat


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
        optimizers, parameters = ray_compat.plain_optimizers(self), ray_compat.parameters_of(self)
        if optimizers is None or not torch.nn.utils.get_total_norm(gradients.values()).isfinite():
            super().apply_gradients(gradients)
            return
        for name, gradient in gradients.items():
            parameters[name].grad = gradient
        for optimizer in optimizers:
            optimizer.step()
