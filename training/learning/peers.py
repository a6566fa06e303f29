"""What several Learners tell each other, through the process group that RLlib gave them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed


def gathered(own: Any) -> list[Any]:
    """Each Learner's `own`, the first Learner's first."""
    each = [None] * distributed.get_world_size()
    distributed.all_gather_object(each, own)
    return each


def summed(own: Tensor) -> Tensor:
    distributed.all_reduce(total := own.clone())
    return total


def copy_first(module: Any) -> None:
    """Give each Learner's `module` the first Learner's weights."""
    for tensor in module.state_dict().values():
        distributed.broadcast(tensor, 0)


def add_gradients(parameters: Iterable[Tensor]) -> None:
    """In one message. A parameter that no Learner's loss depends on still has no gradient."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    parts = [(torch.zeros_like(p) if p.grad is None else p.grad).reshape(-1) for p in trained]
    parts.append(parts[0].new_tensor([parameter.grad is not None for parameter in trained]))
    *sums, used = summed(torch.cat(parts)).split([len(part) for part in parts])
    for parameter, total, uses in zip(trained, sums, used.tolist(), strict=True):
        if uses:  # fused Adam needs the parameter's own layout
            parameter.grad = torch.empty_like(parameter).copy_(total.view(parameter.shape))
