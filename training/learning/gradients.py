"""Clipping as RLlib does it, on whole lists of gradients, with no number read by the host."""

import torch
from torch import Tensor

_NORM_MARGIN = 1e-6  # what RLlib adds to a norm before it divides by it


def gradients_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    found = (parameter.grad for group in optimizer.param_groups for parameter in group["params"])
    return [gradient for gradient in found if gradient is not None]


def global_norm(gradients: list[Tensor]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))


def clip(gradients: list[Tensor], norm: Tensor, limit: float, by: str) -> None:
    if by == "global_norm":
        torch._foreach_mul_(gradients, (limit / (norm + _NORM_MARGIN)).clamp(max=1))
    elif by == "norm":
        factors = limit / torch.stack(torch._foreach_norm(gradients)).clamp(min=limit)
        torch._foreach_mul_(gradients, factors.unbind())
    else:
        torch._foreach_clamp_min_(gradients, -limit)
        torch._foreach_clamp_max_(gradients, limit)
