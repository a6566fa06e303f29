"""The policy's part of the PPO loss for one discrete action, without distribution objects."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from torch import Tensor


def is_categorical(module: Any) -> bool:
    kinds = module.get_train_action_dist_cls(), module.get_exploration_action_dist_cls()
    return kinds == (TorchCategorical, TorchCategorical)


def policy_terms(logits: Tensor, batch: Any, config: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The clipped surrogate loss, the entropy, and the divergence from the sampling policy."""
    steps = len(logits)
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
