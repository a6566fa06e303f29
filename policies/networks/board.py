"""A convolutional actor and critic for boards that wrap around and have an action for each cell."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from covey.core.options import Options, validate
from covey.policies.networks.encoders import mask_logits
from covey.policies.networks.layers import Layers, check_widths
from covey.policies.networks.memory import Steps
from covey.policies.networks.modules import ACTOR, GameModule, MaskedModule, load_given_weights


class BoardSettings(Options):
    """`model_config["board"]`."""

    channels: int = Field(16, ge=1, le=512)
    #: One residual 3x3 convolution for each. Together they see as far as their sum.
    dilations: list[int] = Field([1, 2, 4], max_length=32)
    #: The head reads the convolutions' output within this many moves of its cell.
    reach: int = Field(3, ge=0, le=8)


def board_settings(model_config: Mapping[str, Any]) -> BoardSettings:
    shape = validate(BoardSettings, model_config.get("board", {}), "board setting")
    if not all(0 < dilation <= 64 for dilation in shape.dilations):
        raise ValueError("board setting 'dilations': each must be from 1 to 64")
    return shape


def offsets_within(reach: int) -> list[tuple[int, int]]:
    steps = range(-reach, reach + 1)
    return [
        (down, across) for down in steps for across in steps if abs(down) + abs(across) <= reach
    ]


class BoardNetwork(nn.Module):
    """Narrow convolutions over the whole board, then a wide head that all cells share.

    Few cells have a choice to make, so the head runs on those alone. Tensors are laid out
    (batch, row, column, channel), which is the fastest on a CPU.
    """

    def __init__(self, planes: int, size: int, choices: int, settings: dict[str, Any]) -> None:
        super().__init__()
        self.shape = shape = board_settings(settings)
        self.layers = layers = Layers.of(settings, always=())
        width, widths = shape.channels, check_widths(settings.get("fcnet_hiddens", [128, 64]))
        self.stem = layers.convolutions.initialized(nn.Linear(planes, width))
        self.activation = layers.convolutions.activation()
        self.convolutions = nn.ModuleList(
            layers.convolutions.initialized(nn.Conv2d(width, width, 3, dilation=dilation))
            for dilation in shape.dilations
        )
        grid = torch.arange(size * size).view(size, size)
        around = [
            grid.roll((-down, -across), (0, 1)) for down, across in offsets_within(shape.reach)
        ]
        self.around: Tensor
        self.register_buffer("around", torch.stack(around, -1).flatten(0, 1), persistent=False)
        self.head = layers.hidden.mlp(len(around) * width + planes, widths)
        self.choices, self.choose = choices, layers.head(widths[-1], choices)
        self.critic = nn.Sequential(
            layers.hidden.mlp(width + planes, widths), layers.head(widths[-1], 1, nn.Linear)
        )

    def trunk(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs, centred, and the features of every cell."""
        inputs = (planes.permute(0, 2, 3, 1).float().contiguous() - 0.25) * 4
        hidden = self.activation(self.stem(inputs))
        for convolution, dilation in zip(self.convolutions, self.shape.dilations, strict=True):
            wrapped = _wrap(hidden, dilation).permute(0, 3, 1, 2)
            hidden = hidden + self.activation(convolution(wrapped).permute(0, 2, 3, 1))
        return inputs, hidden

    def logits(self, inputs: Tensor, hidden: Tensor, legal: Tensor) -> Tensor:
        """(batch, cells * choices), as `legal` is."""
        cells, by_cell = len(self.around), legal.reshape(-1, self.choices)
        deciding = torch.nonzero(by_cell.sum(1, dtype=torch.int8) > 1)[:, 0]
        cell = deciding % cells
        near = self.around[cell] + (deciding - cell)[:, None]
        seen = hidden.flatten(0, 2).index_select(0, near.flatten())
        seen = seen.view(len(deciding), near.shape[1] * hidden.shape[-1])
        own = self.choose(self.head(torch.cat([seen, inputs.flatten(0, 2)[deciding]], 1)))
        logits = own.new_zeros(by_cell.shape).index_copy(0, deciding, own)
        return mask_logits(logits, by_cell).view(legal.shape)

    def summary(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        # Detached, so that the critic's large early errors cannot undo a warm start.
        return torch.cat([hidden.detach().mean((1, 2)), inputs.mean((1, 2))], 1)


def _wrap(board: Tensor, margin: int) -> Tensor:
    for axis in (1, 2):
        size = board.shape[axis]
        laps, rest = divmod(margin, size)
        before, after = board.narrow(axis, size - rest, rest), board.narrow(axis, 0, rest)
        board = torch.cat([before, *[board] * (2 * laps + 1), after], axis)
    return board


class BoardModule(GameModule):
    """In `model_config`, `board` shapes the convolutions, and the `fcnet_` keys the head.

    A memory is the player's, not a cell's: it reads the board's means, and adds to every cell.
    """

    def setup(self) -> None:
        MaskedModule.setup(self)
        planes, size, _ = self.observation_space["observation"].shape
        self.network = BoardNetwork(planes, size, int(self.action_space.nvec[0]), self.model_config)
        channels = self.network.shape.channels
        self._add_switched_parts([ACTOR], channels + planes, channels)
        load_given_weights(self)

    def _trunk(self, steps: Steps) -> tuple[Tensor, Tensor]:
        inputs, hidden = self.network.trunk(steps.observations)
        if self.memories:
            means = torch.cat([hidden.mean((1, 2)), inputs.mean((1, 2))], 1)
            hidden = hidden + steps.recalled(ACTOR, means)[:, None, None]
        return inputs, hidden

    def _act(self, steps: Steps, learning: bool) -> tuple[Tensor, Tensor | None]:
        parts = self._trunk(steps)
        summary = self.network.summary(*parts) if learning else None
        return self.network.logits(*parts, steps.masks), summary

    def _critic_features(self, steps: Steps) -> Tensor:
        return self.network.summary(*self._trunk(steps))

    def _own_values(self, features: Tensor) -> Tensor:
        return self.network.critic(features)
