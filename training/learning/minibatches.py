"""Which items each minibatch has, and which of them each Learner takes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from covey.training.learning.batches import Batch


class Share(NamedTuple):
    """One Learner's part of one policy's minibatch."""

    items: Tensor
    #: How many real steps they have.
    steps: int
    #: Their part of the minibatch's steps, so that the parts' means add up to the whole's.
    weight: float


def plan_minibatches(
    batches: dict[str, Batch],
    size: int | None,
    epochs: int,
    seed: int | None,
    rank: int = 0,
    learners: int = 1,
) -> list[dict[str, Share]]:
    """As in RLlib, each policy cycles through its steps until the largest has had its epochs.

    `size` counts the steps of all Learners together, and None is the whole batch. With a `seed`
    each epoch is shuffled.
    """
    size = size or max(batch.items.numel() for batch in batches.values())
    each = {policy: max(1, size // batch.items[0].numel()) for policy, batch in batches.items()}
    count = max(math.ceil(epochs * len(batches[policy].items) / n) for policy, n in each.items())
    device = next(iter(batches.values())).items.device
    shuffler, shares = torch.Generator(device).manual_seed(seed or 0), []
    for policy, batch in batches.items():
        needed, length = count * each[policy], len(batch.items)
        rounds = [
            torch.arange(length, device=device)
            if seed is None
            else torch.randperm(length, generator=shuffler, device=device)
            for _ in range(math.ceil(needed / length))
        ]
        shares.append(_shares(batch, torch.cat(rounds)[:needed].view(count, -1), rank, learners))
    return [dict(zip(batches, own, strict=True)) for own in zip(*shares, strict=True)]


def _shares(batch: Batch, order: Tensor, rank: int, learners: int) -> Iterator[Share]:
    """`order` has a row of items for each minibatch."""
    own = order.tensor_split(learners, dim=1)[rank]
    lengths = torch.ones_like(batch.items) if batch.lengths is None else batch.lengths
    counts = [lengths[items].sum(1).tolist() for items in (own, order)]
    # A Learner with no items still takes part in each sum, with one that has no weight.
    for items, steps, total in zip(own if own.shape[1] else order[:, :1], *counts, strict=True):
        yield Share(items, steps, steps / total)
