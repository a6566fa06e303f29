"""The PPO loss in torch: for any device and any distribution, with derivatives of any order."""

from typing import Any, NamedTuple

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from covey.training.learning.rows import Rows, deciding_units

#: The columns of the module's new outputs, beside those of the batch.
LOGITS, VALUES = "logits", "values"


class Coefficients(NamedTuple):
    """What each term of the loss is multiplied by."""

    policy: float
    entropy: float
    kl: float
    value: float


def steps_of(columns: dict[str, Tensor], batch: Any) -> Rows:
    """`columns` are shaped like `batch`, which may hold padded sequences."""
    last, real = batch[Columns.ADVANTAGES].ndim - 1, batch.get(Columns.LOSS_MASK)
    flat = {name: column.flatten(0, last) for name, column in columns.items()} if last else columns
    return Rows(flat, None if real is None else real.flatten().bool())


def values_of(values: Tensor, batch: Any) -> Rows:
    if values.shape != (targets := batch[Columns.VALUE_TARGETS]).shape:
        raise ValueError(
            f"compute_values gave the shape {tuple(values.shape)}; give one value for each "
            f"step, {tuple(targets.shape)}"
        )
    return steps_of({VALUES: values, Columns.VALUE_TARGETS: targets}, batch)


def by_unit(steps: Rows, masks: Tensor, drops_others: bool = True) -> Rows:
    """Each unit that has a choice as a step, under its agent's advantage.

    The joint ratio of dozens of units would leave the clipping range after the smallest update.
    """
    actions = steps.columns[Columns.ACTIONS]
    deciding = deciding_units(masks, actions.numel()).view(actions.shape)
    deciding = deciding if steps.counted is None else deciding & steps.counted[:, None]
    columns = {
        Columns.ACTIONS: actions.flatten().long(),
        Columns.ADVANTAGES: steps.columns[Columns.ADVANTAGES][:, None].expand_as(actions).flatten(),
    }
    for name in (LOGITS, Columns.ACTION_DIST_INPUTS):
        columns[name] = steps.columns[name].reshape(actions.numel(), -1)
    units = Rows(columns, deciding.flatten())
    columns, counted = units.counted_only() if drops_others else units
    old = logp_of(columns[Columns.ACTION_DIST_INPUTS], columns[Columns.ACTIONS])
    return Rows(columns | {Columns.ACTION_LOGP: old}, counted)


def torch_loss(
    choices: Rows, critic: Rows | None, config: Any, weights: Coefficients, kinds: Any = None
) -> tuple[Tensor, list[Any]]:
    """The total, and its terms in the order of `weights`.

    `kinds` are the distributions in training and in sampling, unless both are categorical.
    """
    columns = choices.columns
    if kinds is None:
        logp = _log_softmax(columns[LOGITS])
        # Not exp(), which takes a slow path for every value that underflows, as masked ones do.
        taken, entropy = _taken(logp, columns[Columns.ACTIONS]), -(logp.softmax(0) * logp).sum(0)
        old = _log_softmax(columns[Columns.ACTION_DIST_INPUTS]) if config.use_kl_loss else None
        kl = None if old is None else (old.softmax(0) * (old - logp)).sum(0)
    else:
        new = kinds[0].from_logits(columns[LOGITS])
        taken, entropy = new.logp(columns[Columns.ACTIONS]), new.entropy()
        sampled = kinds[1].from_logits(columns[Columns.ACTION_DIST_INPUTS])
        kl = sampled.kl(new) if config.use_kl_loss else None
    ratio, gain = (taken - columns[Columns.ACTION_LOGP]).exp(), columns[Columns.ADVANTAGES]
    clipped = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
    surrogate = torch.minimum(gain * ratio, gain * clipped)
    terms = [
        -choices.mean(surrogate),
        choices.mean(entropy),
        0.0 if kl is None else choices.mean(kl),
    ]
    if critic is not None:
        error = critic.columns[VALUES] - critic.columns[Columns.VALUE_TARGETS]
        terms.append(critic.mean(error.square().clamp(max=config.vf_clip_param)))
    total: Any = sum(weight * term for weight, term in zip(weights, terms, strict=False))
    return total, terms


def logp_of(logits: Tensor, actions: Tensor) -> Tensor:
    return _taken(_log_softmax(logits), actions)


def _log_softmax(logits: Tensor) -> Tensor:
    """As (choices, steps): over a short last axis, torch's softmax is several times slower."""
    return logits.T.contiguous().log_softmax(0)


def _taken(logp: Tensor, actions: Tensor) -> Tensor:
    return logp.gather(0, actions.long()[None])[0]
