"""The PPO loss and its gradient in one compiled pass, in place of some sixty small torch calls."""

from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.autograd.function import once_differentiable

from covey.core.jit import Array, helper, kernel

_NEGLIGIBLE = np.float32(-80)  # below this logarithm a float32 is nearly denormal, and slow


class Weights(NamedTuple):
    """What each term of the loss is multiplied by."""

    policy: float
    entropy: float
    kl: float
    value: float


def can_fuse(logits: Tensor) -> bool:
    return logits.is_cpu and logits.dtype == torch.float32 and not torch.compiler.is_compiling()


def fused_loss(
    logits: Tensor, choices: Any, values: Any, targets: Any, config: Any, weights: Weights
) -> tuple[Tensor, tuple[float, ...]]:
    """The total, and its terms in the order of `weights`. `values` is None with no critic.

    `choices` has the columns that `policy_terms` takes.
    """
    old = _floats(choices[Columns.ACTION_DIST_INPUTS])
    *terms, slopes = _policy_terms(
        _floats(logits),
        old if config.use_kl_loss else old[:0],
        np.ascontiguousarray(choices[Columns.ACTIONS].numpy(), np.int64),
        _floats(choices[Columns.ACTION_LOGP]),
        _floats(choices[Columns.ADVANTAGES]),
        float(config.clip_param),
        *weights[:3],
    )
    inputs, gradients, error = [logits], [slopes], 0.0
    if values is not None:
        if values.shape != targets.shape:
            raise ValueError(
                f"compute_values gave the shape {tuple(values.shape)}; give one value for each "
                f"step, {tuple(targets.shape)}"
            )
        limit = float(config.vf_clip_param)
        error, slopes = _value_term(_floats(values), _floats(targets), limit, weights.value)
        inputs, gradients = [logits, values], [*gradients, slopes]
    terms.append(error)
    total = sum(weight * term for weight, term in zip(weights, terms, strict=True))
    return _Known.apply(total, gradients, *inputs), tuple(terms)


def _floats(column: Tensor) -> Array:
    return np.ascontiguousarray(column.detach().numpy(), np.float32)


class _Known(torch.autograd.Function):
    """A number whose gradients were worked out with it."""

    @staticmethod
    def forward(context: Any, total: float, gradients: list[Array], *inputs: Tensor) -> Tensor:
        context.gradients = gradients
        return torch.scalar_tensor(total)

    @staticmethod
    @once_differentiable
    def backward(context: Any, outer: Tensor) -> Any:
        factor = outer.item()
        scaled = (own if factor == 1 else own * factor for own in context.gradients)
        return None, None, *map(torch.from_numpy, scaled)


@helper
def _softmax(logits: Array, row: int, logp: Array, chances: Array) -> None:
    most = logits[row, 0]
    for choice in range(1, len(logp)):
        most = max(most, logits[row, choice])
    total = np.float32(0)
    for choice in range(len(logp)):
        gap = logits[row, choice] - most
        logp[choice], chances[choice] = gap, 0 if gap < _NEGLIGIBLE else np.exp(gap)
        total += chances[choice]
    shift, scale = np.log(total), np.float32(1) / total
    for choice in range(len(logp)):
        logp[choice] -= shift
        chances[choice] *= scale


@kernel
def _policy_terms(
    logits: Array,
    old_logits: Array,
    actions: Array,
    old_taken: Array,
    advantages: Array,
    clip: float,
    policy_weight: float,
    entropy_weight: float,
    kl_weight: float,
) -> tuple[float, float, float, Array]:
    """The three means, and the gradient of their weighted sum. With no `old_logits`, KL is 0."""
    steps, width = logits.shape
    slopes = np.empty((steps, width), np.float32)
    logp, chances = np.empty(width, np.float32), np.empty(width, np.float32)
    old_logp, old_chances = np.empty(width, np.float32), np.empty(width, np.float32)
    each, surrogates, entropies, kl = 1 / max(steps, 1), 0.0, 0.0, 0.0
    for row in range(steps):
        action, advantage = actions[row], advantages[row]
        if not 0 <= action < width:
            raise ValueError("an action of the batch is not among the module's choices")
        _softmax(logits, row, logp, chances)
        ratio = np.exp(logp[action] - old_taken[row])
        plain, clipped = advantage * ratio, advantage * min(max(ratio, 1 - clip), 1 + clip)
        surrogates += clipped if clipped < plain else plain
        inside = 1 - clip <= ratio <= 1 + clip
        pull = 0.0 if clipped < plain and not inside else policy_weight * plain
        entropy = 0.0
        for choice in range(width):
            if chances[choice] != 0:
                entropy -= chances[choice] * logp[choice]
        entropies += entropy
        for choice in range(width):
            spread = entropy_weight * (logp[choice] + entropy) if chances[choice] != 0 else 0.0
            slopes[row, choice] = each * chances[choice] * (pull - spread)
        slopes[row, action] -= each * pull
        if len(old_logits):
            _softmax(old_logits, row, old_logp, old_chances)
            for choice in range(width):
                if old_chances[choice] != 0:
                    kl += old_chances[choice] * (old_logp[choice] - logp[choice])
                slopes[row, choice] += each * kl_weight * (chances[choice] - old_chances[choice])
    return -surrogates * each, entropies * each, kl * each, slopes


@kernel
def _value_term(values: Array, targets: Array, limit: float, weight: float) -> tuple[float, Array]:
    slopes, total, each = np.zeros(len(values), np.float32), 0.0, 1 / max(len(values), 1)
    for row in range(len(values)):
        error = values[row] - targets[row]
        if error * error > limit:
            total += limit
        else:
            total += error * error
            slopes[row] = 2 * each * weight * error
    return total * each, slopes
