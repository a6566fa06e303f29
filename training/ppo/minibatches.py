"""Which rows each minibatch has, and which of them each Learner takes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.training.ppo.loss import deciding_units


class Share(NamedTuple):
    """One Learner's part of one policy's minibatch."""

    rows: Tensor
    #: How many real steps they have.
    steps: int
    #: Their part of the minibatch's steps, so that the parts' means add up to the whole's.
    weight: float
    #: What corrects `weight` for a mean over deciding units.
    unit_weight: float


def plan_minibatches(
    batches: dict[str, dict[str, Any]],
    size: int | None,
    epochs: int,
    shuffler: torch.Generator | None,
    rank: int = 0,
    learners: int = 1,
) -> list[dict[str, Share]]:
    """As in RLlib, each policy cycles through its steps until the largest has had its epochs.

    `size` counts the steps of all Learners together, and None is the whole batch.
    """
    columns = {policy: batch[Columns.ADVANTAGES] for policy, batch in batches.items()}
    size = size or max(column.numel() for column in columns.values())
    # With memory an item is a sequence of several steps.
    items = {policy: max(1, size // column[0].numel()) for policy, column in columns.items()}
    count = max(math.ceil(epochs * len(columns[policy]) / n) for policy, n in items.items())
    shares = []
    for policy, column in columns.items():
        needed, length = count * items[policy], len(column)
        rounds = [
            torch.arange(length) if shuffler is None else torch.randperm(length, generator=shuffler)
            for _ in range(math.ceil(needed / length))
        ]
        order = torch.cat(rounds)[:needed].view(count, -1).to(column.device)
        shares.append(_shares(batches[policy], order, rank, learners))
    return [dict(zip(columns, each, strict=True)) for each in zip(*shares, strict=True)]


def _shares(batch: dict[str, Any], order: Tensor, rank: int, learners: int) -> Iterator[Share]:
    """`order` has a row of items for each minibatch."""
    own, items = order.tensor_split(learners, dim=1)[rank], len(batch[Columns.ADVANTAGES])
    real = batch.get(Columns.LOSS_MASK)
    if real is None:
        real = torch.ones_like(batch[Columns.ADVANTAGES], dtype=torch.bool)
    steps = units = real.reshape(items, -1).sum(1)
    if learners > 1 and _has_several_units(batch):
        deciding = torch.zeros_like(batch[Columns.ACTIONS], dtype=torch.bool).flatten()
        deciding[deciding_units(batch)] = True
        units = (deciding.view(*real.shape, -1) & real.bool()[..., None]).reshape(items, -1).sum(1)
    counts = [each[rows].sum(1).tolist() for each in (steps, units) for rows in (own, order)]
    # A Learner with no rows still takes part in each sum, with a row that has no weight.
    rows = (own if own.shape[1] else order[:, :1]).contiguous()
    for each, own_steps, all_steps, own_units, all_units in zip(rows, *counts, strict=True):
        weight = own_steps / max(all_steps, 1)
        yield Share(each, own_steps, weight, own_units / max(all_units, 1) / (weight or 1))


def _has_several_units(batch: dict[str, Any]) -> bool:
    actions, seen = batch[Columns.ACTIONS], batch[Columns.OBS]
    discrete = isinstance(actions, Tensor) and not actions.is_floating_point()
    masked = isinstance(seen, dict) and "action_mask" in seen
    return discrete and masked and actions.ndim > batch[Columns.ADVANTAGES].ndim
