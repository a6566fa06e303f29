"""Loading an optimizer's moments from a checkpoint, under the settings of the present config.

RLlib would take the checkpoint's learning rate for one more update. Population-based training
restores at each exploit.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch


@contextlib.contextmanager
def keeping_settings(optimizers: Iterable[torch.optim.Optimizer]) -> Iterator[None]:
    before = {
        optimizer: optimizer.param_groups for optimizer in optimizers
    }  # loading replaces them
    yield
    for optimizer, groups in before.items():
        for loaded, own in zip(optimizer.param_groups, groups, strict=True):
            _keep_settings(loaded, own)
        _lay_out_state(optimizer)


def _keep_settings(loaded: dict[str, Any], own: dict[str, Any]) -> None:
    """Put a group's `own` settings back, but for the rate, which schedules may have moved."""
    rates = {"lr": loaded["lr"]}
    if loaded.get("initial_lr"):  # one of torch's schedulers: the new rate gets the same decay
        first = own.get("initial_lr", own["lr"])
        rates = {"initial_lr": first, "lr": first * loaded["lr"] / loaded["initial_lr"]}
    loaded.update(own | rates)


def _lay_out_state(optimizer: torch.optim.Optimizer) -> None:
    """Copy each moment into its parameter's memory layout, which a fused step takes for granted."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor):
                is_moment = name != "step" and value.shape == parameter.shape
                state[name] = torch.empty_like(parameter if is_moment else value).copy_(value)
