"""The action distribution of an agent with many units, each of which chooses by itself."""

from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.distribution.distribution import Distribution
from ray.rllib.core.distribution.torch.torch_distribution import TorchDeterministic
from torch import Tensor


class UnitCategorical(Distribution):
    """RLlib's `TorchMultiCategorical` in one tensor, in place of an object for each unit."""

    def __init__(self, logits: Tensor, choices: int) -> None:
        super().__init__()
        # (choices, batch, units): over a short last axis, torch's softmax is several times slower.
        self._logp = logits.unflatten(-1, (-1, choices)).movedim(-1, 0).contiguous().log_softmax(0)

    @classmethod
    def from_logits(cls, logits: Tensor, **settings: Any) -> "UnitCategorical":
        return cls(logits, **settings)

    @staticmethod
    def required_input_dim(space: spaces.MultiDiscrete, **settings: Any) -> int:
        return int(space.nvec.sum())

    def sample(self, **settings: Any) -> Tensor:
        running = self._logp.softmax(0).cumsum(0)
        # In (0, total], so that a choice with no probability is never the first to reach it.
        drawn = (1 - torch.rand_like(running[0])) * running[-1]
        return (running < drawn).sum(0)

    def rsample(self, **settings: Any) -> Tensor:
        raise NotImplementedError("a discrete choice has no gradient")

    def to_deterministic(self) -> Any:
        return TorchDeterministic(self._logp.argmax(0))

    def logp(self, value: Tensor, **settings: Any) -> Tensor:
        return self._logp.gather(0, value.long()[None])[0].sum(-1)

    def entropy(self, **settings: Any) -> Tensor:
        return -(self._logp.softmax(0) * self._logp).sum((0, -1))

    def kl(self, other: "UnitCategorical", **settings: Any) -> Tensor:
        return (self._logp.softmax(0) * (self._logp - other._logp)).sum((0, -1))
