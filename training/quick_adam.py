"""torch's fused Adam, without the bookkeeping that takes longer than a small network's step."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class _Moments(NamedTuple):
    """Adam's state, in the order of the parameters. `steps` are views of `counts`."""

    means: list[Tensor]
    squares: list[Tensor]
    steps: list[Tensor]
    counts: Tensor


class QuickAdam(torch.optim.Adam):
    """Its state is Adam's own, so either restores the other's."""

    _moments: _Moments | None = None

    def __init__(self, parameters: Any) -> None:
        super().__init__(parameters, fused=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._moments = None

    def quick_step(self) -> None:
        """The same as `step`, which it leaves every unusual case to."""
        group, *others = self.param_groups
        parameters = group["params"]
        gradients = [parameter.grad for parameter in parameters]
        if (
            others
            or not group["fused"]
            or group["amsgrad"]
            or group["weight_decay"]
            or self._optimizer_step_pre_hooks
            or self._optimizer_step_post_hooks
            or len(self.state) != len(parameters)
            or any(gradient is None for gradient in gradients)
        ):
            self.step()
            return
        means, squares, steps, counts = self._moments or self._gather(parameters)
        counts += 1
        beta1, beta2 = group["betas"]
        torch._fused_adam_(
            *(parameters, gradients, means, squares, [], steps),
            lr=group["lr"],
            beta1=beta1,
            beta2=beta2,
            weight_decay=0.0,
            eps=group["eps"],
            amsgrad=False,
            maximize=group["maximize"],
        )

    def _gather(self, parameters: list[Tensor]) -> _Moments:
        states = [self.state[parameter] for parameter in parameters]
        counts = torch.stack([state["step"] for state in states])
        for state, step in zip(states, counts.unbind(), strict=True):
            state["step"] = step
        means, squares, steps = (
            [state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step")
        )
        self._moments = _Moments(means, squares, steps, counts)
        return self._moments
