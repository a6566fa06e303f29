"""The PPO loss for discrete actions, without distribution objects."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from torch import Tensor

from covey.policies.networks.distributions import UnitCategorical


def is_categorical(module: Any) -> bool:
    kinds = module.get_train_action_dist_cls(), module.get_exploration_action_dist_cls()
    return kinds == (TorchCategorical, TorchCategorical)


def has_units(module: Any) -> bool:
    return issubclass(module.get_train_action_dist_cls(), UnitCategorical)


def real_steps(batch: Any) -> Callable[[Tensor], Tensor]:
    """What gives a column of `batch` one row for each step, out of sequences and padding."""
    last = batch[Columns.ADVANTAGES].ndim - 1
    if Columns.LOSS_MASK not in batch:
        return (lambda column: column.flatten(0, last)) if last else lambda column: column
    rows = torch.nonzero(batch[Columns.LOSS_MASK].flatten())[:, 0]
    return lambda column: column.flatten(0, last).index_select(0, rows)


def deciding_units(batch: Any) -> Tensor:
    """Of all units of all steps, counted in one run, those with more than one legal choice."""
    legal = batch[Columns.OBS]["action_mask"].reshape(batch[Columns.ACTIONS].numel(), -1)
    return torch.nonzero(legal.sum(1, dtype=torch.int16) > 1)[:, 0]


def by_unit(logits: Tensor, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
    """Each unit that has a choice as a step, under its agent's advantage.

    The joint ratio of dozens of units would leave the clipping range after the smallest update.
    """
    actions, units = batch[Columns.ACTIONS], deciding_units(batch)
    new, old = (
        each.reshape(actions.numel(), -1).index_select(0, units)
        for each in (logits, batch[Columns.ACTION_DIST_INPUTS])
    )
    taken = actions.flatten()[units].long()
    return new, {
        Columns.ACTIONS: taken,
        Columns.ACTION_DIST_INPUTS: old,
        Columns.ACTION_LOGP: _log_softmax(old).gather(0, taken[None])[0],
        Columns.ADVANTAGES: batch[Columns.ADVANTAGES][units // actions.shape[1]],
    }


def unit_terms(logits: Tensor, batch: Any, config: Any) -> tuple[Tensor, Tensor, Tensor]:
    return policy_terms(*by_unit(logits, batch), config)


def torch_loss(
    logits: Tensor, choices: Any, values: Any, targets: Any, config: Any, weights: Sequence[float]
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """What `fused_loss` gives, on any device and with derivatives of any order."""
    terms = policy_terms(logits, choices, config)
    error = logits.new_zeros(())
    if values is not None:
        error = (values - targets).square().clamp(max=config.vf_clip_param).mean()
    stacked = torch.stack([*terms, error])
    return (stacked * stacked.new_tensor(weights)).sum(), stacked.detach().unbind()


def policy_terms(logits: Tensor, batch: Any, config: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The clipped surrogate loss, the entropy, and the divergence from the sampling policy."""
    steps = len(logits)
    if not steps:
        return (logits.sum(),) * 3
    logp = _log_softmax(logits)
    taken = logp.gather(0, batch[Columns.ACTIONS].long()[None])[0]
    ratio = (taken - batch[Columns.ACTION_LOGP]).exp()
    clipped = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
    advantages = batch[Columns.ADVANTAGES]
    surrogate = torch.minimum(advantages * ratio, advantages * clipped).mean()
    entropy = -(_probabilities(logp) * logp).sum() / steps
    kl = logits.new_zeros(())
    if config.use_kl_loss:
        old = _log_softmax(batch[Columns.ACTION_DIST_INPUTS])
        kl = (_probabilities(old) * (old - logp)).sum() / steps
    return -surrogate, entropy, kl


def _log_softmax(logits: Tensor) -> Tensor:
    """As (choices, steps): over a short last axis, torch's softmax is several times slower."""
    return logits.T.contiguous().log_softmax(0)


def _probabilities(logp: Tensor) -> Tensor:
    # Not exp(), which takes a slow path for every value that underflows, as masked ones do.
    return logp.softmax(0)
