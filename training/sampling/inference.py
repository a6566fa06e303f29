"""One forward pass of a policy, in the runner's own process or in an inference server's."""

import functools
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.core.jit import Array
from covey.policies.networks.inputs import to_tensors
from covey.policies.networks.stepping import Stepper

#: The inputs of a pass. A module without masks or memory gets only the first.
VIEWS, MASKS, MEMORY = "observation", "action_mask", "memory"
_OUTPUTS = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS)


def as_observations(inputs: dict[str, Any]) -> Any:
    """In the form that the module takes."""
    return {VIEWS: inputs[VIEWS], MASKS: inputs[MASKS]} if MASKS in inputs else inputs[VIEWS]


def forward(module: Any, inputs: dict[str, Tensor], explore: bool, time: int) -> dict[str, Array]:
    """The module's outputs, and its new memory if it has one. `time` is in env steps."""
    run = functools.partial(module.forward_exploration, t=time)
    run = run if explore else module.forward_inference
    if MEMORY in inputs:
        output, output[MEMORY] = Stepper(module).step(run, as_observations(inputs), inputs[MEMORY])
    else:
        output = run({Columns.OBS: as_observations(inputs)})
    wanted = (name for name in (*_OUTPUTS, MEMORY) if name in output)
    return {name: torch.as_tensor(output[name]).cpu().numpy() for name in wanted}


class LocalInference:
    """Runs the runner's own modules."""

    client: int | None = None

    def __init__(self, modules: Any, device: Any) -> None:
        self._modules, self._device = modules, device

    def run(
        self, policy: str, inputs: dict[str, Array], explore: bool, time: int
    ) -> dict[str, Array]:
        """What `forward` gives, and under VIEWS what a table is to hold for those."""
        output = forward(self._modules[policy], to_tensors(inputs, self._device), explore, time)
        return output | {VIEWS: inputs[VIEWS]}

    def keep(self, policy: str, views: Array) -> Array:
        """What a table is to hold for `views` that nobody acts on."""
        return views
