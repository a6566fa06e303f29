"""Running any stateful RLModule one step at a time, with its memory as one row of numbers."""

import math
from collections.abc import Callable
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns
from torch import Tensor


class Stepper:
    """A row of memory is the module's state less its initial state, so zeros start an episode.

    With `acts_only`, it leaves out the state that covey's modules keep for their critic.
    """

    def __init__(self, module: Any, acts_only: bool = False) -> None:
        own = getattr(module, "get_initial_actor_state", None) if acts_only else None
        self._structure = (own or module.get_initial_state)()
        self._initial = [torch.as_tensor(leaf).detach() for leaf in tree.flatten(self._structure)]
        self._sizes = [math.prod(leaf.shape) for leaf in self._initial]
        self.size = sum(self._sizes)

    def state_in(self, memory: Tensor) -> Any:
        """(n, size) as the module takes it."""
        leaves = [
            (part.reshape(-1, *initial.shape) + initial.to(part.device)).to(initial.dtype)
            for part, initial in zip(memory.split(self._sizes, 1), self._initial, strict=True)
        ]
        return tree.unflatten_as(self._structure, leaves)

    def step(
        self, forward: Callable[[dict[str, Any]], Any], seen: Any, memory: Tensor
    ) -> tuple[dict[str, Any], Tensor]:
        """What `forward` gives for the observations `seen`, with no time axis, and the memory."""
        timed = tree.map_structure(lambda column: column[:, None], seen)
        output = dict(forward({Columns.OBS: timed, Columns.STATE_IN: self.state_in(memory)}))
        after = tree.flatten(output.pop(Columns.STATE_OUT))
        parts = [
            (leaf.float() - initial.to(leaf.device).float()).reshape(-1, size)
            for leaf, initial, size in zip(after, self._initial, self._sizes, strict=True)
        ]
        return tree.map_structure(lambda column: column[:, 0], output), torch.cat(parts, 1)
