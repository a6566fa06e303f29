"""`use_lstm`: an LSTM between a network's encoder and its heads."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field, StrictBool
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from covey.core.options import Options, validate
from covey.policies.networks.layers import LayerStyle, initializer_keys

MAX_CELL_SIZE = 4096


class MemorySettings(Options):
    """Keys of `model_config`, with RLlib's defaults."""

    use_lstm: StrictBool = False
    lstm_cell_size: int = Field(256, ge=1, le=MAX_CELL_SIZE)
    #: The most decisions of one agent that a gradient flows back through.
    max_seq_len: int = Field(20, ge=1)


MEMORY_KEYS = (*MemorySettings.model_fields, *initializer_keys("lstm"))


def memory_settings(model_config: Mapping[str, Any]) -> MemorySettings:
    given = {key: model_config[key] for key in MemorySettings.model_fields if key in model_config}
    return validate(MemorySettings, given, "model_config")


class Memory(nn.Module):
    """What an LSTM recalls, as a term to add to features, so that no head changes its shape."""

    def __init__(self, inputs: int, outputs: int, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.size = size = memory_settings(settings).lstm_cell_size
        self.lstm = nn.LSTM(inputs, size, batch_first=True)
        self.read = nn.Linear(size, outputs)
        style = LayerStyle.of(settings, "lstm")
        with torch.no_grad():
            # The forget gate starts open, or early steps would fade before any gradient saw them.
            self.lstm.get_parameter("bias_ih_l0")[size : 2 * size] += 1
            for name, values in self.lstm.named_parameters():
                if initialize := style.bias if name.startswith("bias") else style.kernel:
                    initialize(values)

    def initial_state(self) -> Tensor:
        """The hidden state, and then the cell's."""
        return torch.zeros(2, self.size)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, T, inputs) and (B, 2, size): (B, T, size) to `read`, and the state after."""
        hidden, cell = state.transpose(0, 1).contiguous().split(1)
        outputs, after = self.lstm(features, (hidden, cell))
        return outputs, torch.cat(after).transpose(0, 1)


class Steps:
    """A batch as plain rows, which is what encoders and heads take.

    With `memories`, by name, the batch is RLlib's for a stateful module: (B, T, ...), with a state
    for each sequence. On a CPU its padding is left out of the rows. A GPU would have to wait for
    their number.
    """

    def __init__(self, batch: Mapping[str, Any], memories: nn.ModuleDict) -> None:
        self._batch, self._memories, seen = batch, memories, batch[Columns.OBS]
        self._shape = seen["action_mask"].shape[:2] if memories else None
        self._real: Tensor | None = None
        lengths = batch.get(Columns.SEQ_LENS)
        if self._shape and lengths is not None and seen["action_mask"].is_cpu:
            times = torch.arange(self._shape[1], device=seen["action_mask"].device)
            real = times < torch.as_tensor(lengths, device=times.device)[:, None]
            self._real = None if real.all() else torch.nonzero(real.flatten())[:, 0]
        self.observations = self._rows(seen["observation"])
        self.masks = self._rows(seen["action_mask"])
        #: Of each memory that was asked, after the last of the T steps.
        self.state_out: dict[str, Tensor] = {}

    def _rows(self, column: Tensor) -> Tensor:
        if self._shape is None:
            return column
        rows = column.flatten(0, 1)
        return rows if self._real is None else rows.index_select(0, self._real)

    def as_batch(self, rows: Tensor) -> Tensor:
        """`rows` in the batch's own shape, with zeros for padding that was left out."""
        if self._shape is None:
            return rows
        if self._real is not None:
            blank = rows.new_zeros(self._shape[0] * self._shape[1], *rows.shape[1:])
            rows = blank.index_copy(0, self._real, rows)
        return rows.unflatten(0, self._shape)

    def recalled(self, name: str, features: Tensor) -> Tensor:
        """For each row, what the memory `name` makes of `features` up to that step."""
        memory: Any = self._memories[name]
        state = self._batch[Columns.STATE_IN][name]
        outputs, self.state_out[name] = memory(self.as_batch(features), state)
        return memory.read(self._rows(outputs))
