"""The PPO loss and its gradient in one compiled pass, in place of some sixty small torch calls."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.autograd.function import once_differentiable

from covey.core.jit import Array, kernel
from covey.policies.networks.softmax import softmax
from covey.training.algorithms.ppo.loss import LOGITS, VALUES, Coefficients
from covey.training.learning.rows import Rows


def can_fuse(logits: Tensor) -> bool:
    return logits.is_cpu and logits.dtype == torch.float32 and not torch.compiler.is_compiling()


def fused_loss(
    choices: Rows, critic: Rows | None, config: Any, weights: Coefficients
) -> tuple[Tensor, list[Any]]:
    """What `torch_loss` gives for a categorical distribution. All rows count."""
    columns = choices.columns
    old = _floats(columns[Columns.ACTION_DIST_INPUTS])
    *terms, slopes = _policy_terms(
        *softmax(_floats(columns[LOGITS])),
        *(softmax(old) if config.use_kl_loss else (old[:0], old[:0])),
        np.ascontiguousarray(columns[Columns.ACTIONS].numpy(), np.int64),
        _floats(columns[Columns.ACTION_LOGP]),
        _floats(columns[Columns.ADVANTAGES]),
        float(config.clip_param),
        np.array(weights, np.float32),
    )
    inputs, gradients = [columns[LOGITS]], [slopes]
    if critic is not None:
        inputs.append(critic.columns[VALUES])
        errors = _floats(inputs[1]) - _floats(critic.columns[Columns.VALUE_TARGETS])
        squares, count = np.square(errors), max(len(errors), 1)
        terms.append(float(np.minimum(squares, config.vf_clip_param).sum()) / count)
        gradients.append(errors * (squares <= config.vf_clip_param) * (2 * weights.value / count))
    total = sum(weight * term for weight, term in zip(weights, terms, strict=False))
    return _Known.apply(total, gradients, *inputs), terms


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


@kernel
def _policy_terms(
    chances: Array,
    logp: Array,
    old_chances: Array,
    old_logp: Array,
    actions: Array,
    old_taken: Array,
    advantages: Array,
    clip: float,
    weights: Array,
) -> tuple[float, float, float, Array]:
    """The three means, and the gradient of their weighted sum. With no `old_logp`, KL is 0."""
    steps, width = logp.shape
    slopes, zero = np.empty((steps, width), np.float32), np.float32(0)
    each = np.float32(1 / max(steps, 1))
    by_policy, by_entropy, by_kl = each * weights[0], each * weights[1], each * weights[2]
    surrogates = entropies = kl = 0.0
    for row in range(steps):
        action, advantage = actions[row], advantages[row]
        if not 0 <= action < width:
            raise ValueError("an action of the batch is not among the module's choices")
        ratio = np.exp(logp[row, action] - old_taken[row])
        plain, clipped = advantage * ratio, advantage * min(max(ratio, 1 - clip), 1 + clip)
        surrogates += clipped if clipped < plain else plain
        inside = 1 - clip <= ratio <= 1 + clip
        pull, entropy = zero if clipped < plain and not inside else by_policy * plain, zero
        for choice in range(width):  # a user's network may mask with -inf
            entropy -= chances[row, choice] * max(logp[row, choice], np.float32(-1e9))
        entropies += float(entropy)
        for choice in range(width):
            spread = by_entropy * (max(logp[row, choice], np.float32(-1e9)) + entropy)
            slopes[row, choice] = chances[row, choice] * (pull - spread)
        slopes[row, action] -= pull
        for choice in range(width if len(old_logp) else 0):
            if old_chances[row, choice] != 0:
                kl += old_chances[row, choice] * (old_logp[row, choice] - logp[row, choice])
            slopes[row, choice] += by_kl * (chances[row, choice] - old_chances[row, choice])
    return -surrogates * float(each), entropies * float(each), kl * float(each), slopes
