"""Which `model_config` keys covey's networks read. Any other is refused."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, StrictBool
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models.catalog import MODEL_DEFAULTS
from torch import nn

from covey.core.game import Group
from covey.core.options import Options, short_repr, unknown, validate
from covey.policies.networks.board import board_settings
from covey.policies.networks.encoders import check_filters
from covey.policies.networks.layers import VERSION, Layers, LayerStyle, check_widths, keys_of
from covey.policies.networks.memory import MEMORY_KEYS, Memory, memory_settings
from covey.policies.networks.modules import Weights

_RLLIB_DEFAULTS = MODEL_DEFAULTS | dataclasses.asdict(DefaultModelConfig())
_RLLIB_DEFAULTS["central_critic"] = False  # RLlib has none


class _OwnKeys(Options):
    temperature: float = Field(1, ge=0)
    weights: Weights | None = None
    central_critic: StrictBool = False


def check_model_config(given: Mapping[str, Any], groups: Sequence[Group], searches: bool) -> None:
    """Refuse what the networks for `groups` would pass over, or could not be built from."""
    read = _keys_read(groups, searches)
    for key, value in given.items():
        if key in read or (key in _RLLIB_DEFAULTS and value == _RLLIB_DEFAULTS[key]):
            continue
        if key == "temperature":
            raise ValueError("model_config 'temperature' is not for search; give it to search()")
        if key not in _RLLIB_DEFAULTS and key not in ("board", "choice_hiddens"):
            raise unknown("model_config key", key, read)
        remedy = "remove it" if searches else "remove it, or give an rl_module_spec of your own"
        raise ValueError(
            f"model_config {key}={short_repr(value)} would not change covey's network for this "
            f"game; {remedy}"
        )
    _check_values(given)


def _keys_read(groups: Sequence[Group], searches: bool) -> list[str]:
    read = [*keys_of("fcnet"), *keys_of("head_fcnet"), "weights"]
    boards = [not searches and "board" in group.network for group in groups]
    if any("view_channels" in group.network for group in groups):
        read += ["conv_filters", *keys_of("conv")]
    if any("choices" in group.network for group in groups):
        read += ["choice_hiddens"]
    if any(boards):
        read += ["board", *keys_of("conv")]
    if not searches:
        read += ["central_critic", *MEMORY_KEYS]
        read += ["temperature"] if all(boards) else ["temperature", "vf_share_layers"]
    return read


def _check_values(given: Mapping[str, Any]) -> None:
    validate(_OwnKeys, {k: given[k] for k in _OwnKeys.model_fields if k in given}, "model_config")
    layers = Layers.of({**given, "version": VERSION})
    board_settings(given)
    for key in given.keys() & {"fcnet_hiddens", "choice_hiddens"}:
        check_widths(given[key], key)
    if given.get("conv_filters") is not None:
        check_filters(given["conv_filters"])
    for key in ("head_fcnet_activation", "head_fcnet_use_layernorm"):
        if not layers.head_widths and given.get(key, _RLLIB_DEFAULTS[key]) != _RLLIB_DEFAULTS[key]:
            raise ValueError(f"model_config {key} has no layer to act on; add head_fcnet_hiddens")
    for key in () if memory_settings(given).use_lstm else MEMORY_KEYS:
        if given.get(key, _RLLIB_DEFAULTS[key]) != _RLLIB_DEFAULTS[key]:
            raise ValueError(f"model_config {key} has no memory to act on; add use_lstm=True")
    LayerStyle.of(given, "lstm")
    try:
        if given.get("use_lstm"):
            Memory(2, 2, {**given, "lstm_cell_size": 2})
        for style in (layers.hidden, layers.heads):
            style.initialized(nn.Linear(2, 2))
        layers.convolutions.initialized(nn.Conv2d(2, 2, 3))
    except (TypeError, ValueError) as error:
        raise ValueError(f"model_config has an initializer that fails ({error}); fix it") from None
