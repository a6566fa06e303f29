"""Generalised advantage estimates along the chains of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.core.finite import is_finite, refuse_bad_inputs
from covey.core.jit import Array, kernel
from covey.policies.networks.central_critic import GLOBAL_STATE
from covey.training.sampling.step import ENDED, OPEN, SUCCESSORS, Table


def advantages(table: Table, values: Tensor, gamma: float, lambda_: float) -> Tensor:
    """Each row's λ-return less its value. As in RLlib, a discount is one decision of the agent.

    Args:
        table: a policy's steps, as `ArrayLearner.targets` gets them.
        values: one for each row.
        gamma: the discount.
        lambda_: 0 for one-step returns, and 1 for those of all that was sampled.
    """
    columns = values.detach().float(), table[Columns.REWARDS].float(), table[SUCCESSORS].long()
    found, rewards, successors = (column.cpu().numpy() for column in columns)
    in_range = successors.min() >= OPEN and successors.max() < len(successors)
    if not (found.shape == rewards.shape == successors.shape and in_range):
        raise ValueError(
            f"values of shape {found.shape} do not fit a table of {len(successors)} rows and its "
            "successors; give one value for each row of a whole table"
        )
    estimates = _estimate(found, rewards, successors, float(gamma), float(lambda_))
    check_advantages(estimates, table)
    return torch.from_numpy(estimates).to(values.device)


def check_advantages(estimates: Any, columns: Mapping[str, Any]) -> None:
    """One that is not finite spoils a whole batch's, and RLlib would zero each gradient."""
    if not is_finite(estimates):
        inputs = Columns.OBS, Columns.REWARDS, GLOBAL_STATE
        refuse_bad_inputs(*(columns.get(name, ()) for name in inputs))
        raise ValueError(
            "the critic's values are not finite; lower the learning rate, or scale the rewards down"
        )


@kernel
def _estimate(
    values: Array, rewards: Array, successors: Array, gamma: float, lambda_: float
) -> Array:
    estimates = np.zeros(len(values), np.float32)
    for row in range(len(values) - 1, -1, -1):
        following = successors[row]
        if following == ENDED:
            estimates[row] = rewards[row] - values[row]
        elif following != OPEN:
            onward = values[following] + lambda_ * estimates[following]
            estimates[row] = rewards[row] + gamma * onward - values[row]
    return estimates
