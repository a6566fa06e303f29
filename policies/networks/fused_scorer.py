"""A choice network's scoring MLP and its gradient, compiled for a CPU.

In torch each layer writes a row for every choice of every unit, which is bound by memory and not by
arithmetic. Here only the legal choices go through, in blocks that stay in the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from covey.core.jit import Array, helper, kernel

_BLOCK = 256
_FEWEST_CHOICES = 1024  # for fewer, torch is as quick
_ZERO = np.float32(0)


def can_fuse(observations: Tensor, choices: int, layers: Sequence[nn.Module]) -> bool:
    """`layers` end with the head. It takes one or two hidden layers with ReLUs."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(observations) is not Tensor:
        return False
    kinds = [type(layer) for layer in layers]
    return (
        len(observations) * choices >= _FEWEST_CHOICES
        and observations.is_cpu
        and observations.dtype == torch.float32
        and not observations.requires_grad
        and any(kinds == [nn.Linear, nn.ReLU] * depth + [nn.Linear] for depth in (1, 2))
    )


def fused_scores(
    observations: Tensor, start: int, legal: Tensor | None, wishes: Tensor, layers: Sequence[Any]
) -> Tensor:
    """(n, K) from the choices' features, which begin at column `start`. Illegal ones score 0.

    `wishes` (n, width) are added to the first layer's output.
    """
    first, *middle, head = layers[::2]
    shape = len(observations), (observations.shape[1] - start) // first.in_features
    wanted = np.ones(shape, np.bool_) if legal is None else legal.numpy().reshape(shape) != 0
    second = [middle[0].weight, middle[0].bias] if middle else [wishes.new_empty(0, 0)] * 2
    inputs = np.ascontiguousarray(observations.numpy()), start
    return _Scores.apply(
        inputs, wanted, wishes + first.bias, first.weight, *second, *head.parameters()
    )


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Any, wanted: Array, *tensors: Tensor) -> Tensor:
        context.inputs, context.wanted = inputs, wanted
        context.save_for_backward(*tensors)
        scores = np.zeros(wanted.shape, np.float32)
        _passes(inputs[0], inputs[1], np.flatnonzero(wanted), scores, False, *_arrays(tensors))
        return torch.from_numpy(scores)

    @staticmethod
    @once_differentiable
    def backward(context: Any, outer: Tensor) -> Any:
        slopes, tensors = np.ascontiguousarray(outer.numpy()), context.saved_tensors
        pairs = np.flatnonzero(context.wanted & (slopes != 0))
        observations, start = context.inputs
        gradients = _passes(observations, start, pairs, slopes, True, *_arrays(tensors))
        both = zip(gradients, tensors, strict=True)
        return None, None, *(torch.from_numpy(own).view(tensor.shape) for own, tensor in both)


def _arrays(tensors: Sequence[Tensor]) -> list[Array]:
    arrays = [np.ascontiguousarray(tensor.detach().numpy()) for tensor in tensors]
    return [*arrays[:3], *(array.ravel() for array in arrays[3:])]


@kernel
def _passes(
    observations: Array,
    start: int,
    pairs: Array,
    scores: Array,
    back: bool,
    wishes: Array,
    first: Array,
    second: Array,
    second_bias: Array,
    head: Array,
    head_bias: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Write the flat places `pairs` of `scores`. With `back`, read the scores' gradients there, and
    return those of the arguments from `wishes` on. `second` is empty with one hidden layer."""
    choices, deep, flat = scores.shape[1], len(second) > 0, scores.reshape(-1)
    width, size = first.shape
    to_wishes = np.zeros((len(wishes) if back else 0, width), np.float32)
    to_first, to_second = np.zeros_like(first), np.zeros_like(second)
    to_second_bias, to_head = np.zeros_like(second_bias), np.zeros_like(head)
    to_head_bias = np.zeros_like(head_bias)
    first_across, second_across = first.T.copy(), second.T.copy()
    all_traits = np.empty((_BLOCK, size), np.float32)
    all_lower = np.empty((_BLOCK, width), np.float32)
    all_down = np.empty((_BLOCK, width), np.float32)
    all_upper, rows = np.empty((_BLOCK, len(head)), np.float32), np.empty(_BLOCK, np.int64)
    all_outputs = np.empty(_BLOCK, np.float32)
    for begin in range(0, len(pairs), _BLOCK):
        own = pairs[begin : begin + _BLOCK]
        count = len(own)
        traits, lower, outputs = all_traits[:count], all_lower[:count], all_outputs[:count]
        upper, down = all_upper[:count] if deep else lower, all_down[:count]
        _gather(observations, start, own, choices, rows, traits)
        np.dot(traits, first_across, lower)
        _add_and_rectify(lower, wishes, rows)
        if deep:
            np.dot(lower, second_across, upper)
            _shift_and_rectify(upper, second_bias)
        if not back:
            np.dot(upper, head, outputs)
            for at in range(count):
                flat[own[at]] = outputs[at] + head_bias[0]
            continue
        for at in range(count):
            outputs[at] = flat[own[at]]
            to_head_bias[0] += outputs[at]
        _through_head(upper, outputs, head, to_head)
        if deep:
            _add_rows(to_second_bias, upper)
            _add(to_second, np.dot(upper.T, lower))
            np.dot(upper, second, down)
            _through_rectifier(lower, down)
        _scatter(to_wishes, rows, lower)
        _add(to_first, np.dot(lower.T, traits))
    return to_wishes, to_first, to_second, to_second_bias, to_head, to_head_bias


@helper
def _gather(
    observations: Array, start: int, pairs: Array, choices: int, rows: Array, traits: Array
) -> None:
    row, size = pairs[0] // choices, traits.shape[1]
    for at in range(len(pairs)):
        while pairs[at] >= (row + 1) * choices:
            row += 1
        rows[at], source = row, observations[row]
        first = np.uint64(start + (pairs[at] - row * choices) * size)
        for column in range(size):
            traits[at, column] = source[first + np.uint64(column)]


@helper
def _add_and_rectify(hidden: Array, wishes: Array, rows: Array) -> None:
    for at in range(len(hidden)):
        own, added = hidden[at], wishes[rows[at]]
        for unit in range(len(own)):
            total = own[unit] + added[unit]
            own[unit] = _ZERO if total < 0 else total


@helper
def _shift_and_rectify(hidden: Array, bias: Array) -> None:
    for at in range(len(hidden)):
        own = hidden[at]
        for unit in range(len(own)):
            total = own[unit] + bias[unit]
            own[unit] = _ZERO if total < 0 else total


@helper
def _through_head(hidden: Array, slopes: Array, head: Array, to_head: Array) -> None:
    """Replace `hidden` by the gradient before its ReLU."""
    for at in range(len(hidden)):
        own, slope = hidden[at], slopes[at]
        for unit in range(len(own)):
            value, passed = own[unit], slope * head[unit]
            to_head[unit] += slope * value
            own[unit] = passed if value > 0 else _ZERO


@helper
def _through_rectifier(hidden: Array, slopes: Array) -> None:
    for at in range(len(hidden)):
        own, given = hidden[at], slopes[at]
        for unit in range(len(own)):
            passed = given[unit]
            own[unit] = passed if own[unit] > 0 else _ZERO


@helper
def _scatter(totals: Array, rows: Array, parts: Array) -> None:
    for at in range(len(parts)):
        total, part = totals[rows[at]], parts[at]
        for unit in range(len(part)):
            total[unit] += part[unit]


@helper
def _add_rows(total: Array, parts: Array) -> None:
    for at in range(len(parts)):
        part = parts[at]
        for unit in range(len(part)):
            total[unit] += part[unit]


@helper
def _add(total: Array, part: Array) -> None:
    for row in range(len(part)):
        for column in range(part.shape[1]):
            total[row, column] += part[row, column]
