"""Layers as RLlib's `model_config` keys describe them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import torch
from torch import nn

from covey.core.options import short_repr, unknown

L = TypeVar("L", nn.Linear, nn.Conv2d)

#: Under "version" in a module's `model_config`. A network stored without it was built by none of
#: the keys here but `fcnet_activation`, whatever else its config holds.
VERSION = 2
MAX_WIDTH, MAX_DEPTH = 8192, 32

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "linear": nn.Identity,
}
_INITIALIZERS = {name: f for name, f in vars(nn.init).items() if name[0] != "_" == name[-1]}


def initializer_keys(part: str) -> list[str]:
    return [f"{part}_{of}_initializer{end}" for of in ("kernel", "bias") for end in ("", "_kwargs")]


def keys_of(part: str) -> list[str]:
    """The keys that style the layers of "fcnet", "head_fcnet" or "conv"."""
    names = ["activation"] if part == "conv" else ["activation", "use_layernorm", "hiddens"]
    return [*initializer_keys(part), *(f"{part}_{name}" for name in names)]


def check_widths(widths: Any, key: str = "fcnet_hiddens") -> list[int]:
    fits = isinstance(widths, list | tuple) and 0 < len(widths) <= MAX_DEPTH
    if not fits or not all(isinstance(w, int) and 0 < w <= MAX_WIDTH for w in widths):
        raise ValueError(
            f"{key} {short_repr(widths)} must list 1 to {MAX_DEPTH} widths up to {MAX_WIDTH}"
        )
    return list(widths)


def quiet_linear(inputs: int, outputs: int) -> nn.Linear:
    """An output layer that starts near zero, so that a new policy is nearly uniform."""
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight.mul_(0.05)
        layer.bias.zero_()
    return layer


@dataclass(frozen=True)
class LayerStyle:
    activation: type[nn.Module] = nn.ReLU
    layernorm: bool = False
    kernel: Callable[[torch.Tensor], Any] | None = None
    bias: Callable[[torch.Tensor], Any] | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any], part: str) -> Self:
        activation = settings.get(f"{part}_activation", "relu")
        if not isinstance(activation, str) or activation not in _ACTIVATIONS:
            raise unknown(f"{part}_activation", activation, _ACTIVATIONS)
        return cls(
            _ACTIVATIONS[activation],
            bool(settings.get(f"{part}_use_layernorm")),
            _initializer(settings, f"{part}_kernel_initializer"),
            _initializer(settings, f"{part}_bias_initializer"),
        )

    def initialized(self, layer: L) -> L:
        for initialize, values in ((self.kernel, layer.weight), (self.bias, layer.bias)):
            if initialize is not None and values is not None:
                with torch.no_grad():
                    initialize(values)
        return layer

    def mlp(self, inputs: int, widths: Sequence[int]) -> nn.Sequential:
        layers: list[nn.Module] = []
        for width in widths:
            layers.append(self.initialized(nn.Linear(inputs, width)))
            layers += [nn.LayerNorm(width)] if self.layernorm else []
            layers.append(self.activation())
            inputs = width
        return nn.Sequential(*layers)


def _initializer(settings: Mapping[str, Any], key: str) -> Callable[[torch.Tensor], Any] | None:
    given, arguments = settings.get(key), settings.get(f"{key}_kwargs") or {}
    if given is None:
        if arguments:
            raise ValueError(f"{key}_kwargs has no effect without {key}; give that too")
        return None
    if not callable(given) and str(given) not in _INITIALIZERS:
        raise unknown(key, given, _INITIALIZERS)
    return partial(given if callable(given) else _INITIALIZERS[given], **arguments)


@dataclass(frozen=True)
class Layers:
    """The styles of a network's hidden layers, convolutions and heads."""

    hidden: LayerStyle
    convolutions: LayerStyle
    heads: LayerStyle
    head_widths: tuple[int, ...]
    has_memory: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], always: Sequence[str] = ("fcnet_activation",)) -> Self:
        """From a `model_config`. Of one with no version, only the keys in `always` count."""
        has_memory = bool(settings.get("use_lstm"))
        if settings.get("version") != VERSION:
            settings = {key: settings[key] for key in always if key in settings}
        widths = settings.get("head_fcnet_hiddens")
        return cls(
            LayerStyle.of(settings, "fcnet"),
            LayerStyle.of(settings, "conv"),
            LayerStyle.of(settings, "head_fcnet"),
            tuple(check_widths(widths, "head_fcnet_hiddens")) if widths else (),
            has_memory,
        )

    @property
    def is_plain(self) -> bool:
        """Whether there are only linear layers and ReLUs, and each head is one layer."""
        relu = self.hidden.activation is self.convolutions.activation is nn.ReLU
        return relu and not (self.hidden.layernorm or self.head_widths or self.has_memory)

    def head(
        self, inputs: int, outputs: int, last: Callable[[int, int], nn.Linear] = quiet_linear
    ) -> nn.Module:
        """The head's hidden layers, if any, and an output layer made by `last`."""
        if not self.head_widths:
            return self.heads.initialized(last(inputs, outputs))
        hidden = self.heads.mlp(inputs, self.head_widths)
        return hidden.append(self.heads.initialized(last(self.head_widths[-1], outputs)))
