"""Means over the rows that count, which a GPU takes without making the host wait."""

from typing import NamedTuple

import torch
from torch import Tensor


class Rows(NamedTuple):
    """Columns with a row for each step or unit. Padding and units with no choice do not count."""

    columns: dict[str, Tensor]
    counted: Tensor | None = None

    def counted_only(self) -> "Rows":
        """It saves work on a CPU. A GPU would make the host wait to learn their number."""
        if self.counted is None:
            return self
        rows = torch.nonzero(self.counted)[:, 0]
        return Rows({name: column.index_select(0, rows) for name, column in self.columns.items()})

    def size(self) -> Tensor:
        first = next(iter(self.columns.values()))
        return first.new_tensor(len(first)) if self.counted is None else self.counted.sum()

    def mean(self, values: Tensor) -> Tensor:
        if self.counted is None:
            return values.sum() / max(len(values), 1)
        return torch.where(self.counted, values, 0).sum() / self.size().clamp(min=1)


def deciding_units(masks: Tensor, units: int) -> Tensor:
    """Which of the `units` of all steps, counted in one run, have more than one legal choice."""
    return masks.reshape(units, -1).sum(1, dtype=torch.int16) > 1
