"""Rows of unlike States in one pair of arrays, so that a batch can mix them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array


class PackedRows(NamedTuple):
    data: Array  # (W, bytes) of uint8
    objects: Array  # (W, n) for the leaves of dtype object


class Packing:
    """Where each array of one kind of State lies in a packed row. `blank` has one row of each."""

    def __init__(self, blank: Iterable[Array]) -> None:
        self.widths = [0, 0]  # of `data` and `objects`
        self._places = []
        for array in blank:
            side = int(array.dtype == object)
            start = self.widths[side]
            self.widths[side] += array.size if side else array.nbytes
            self._places.append((side, slice(start, self.widths[side]), array))

    def take(self, packed: PackedRows, rows: Array) -> list[Array]:
        """Contiguous copies, as kernels need them."""
        return [
            np.ndarray((len(rows), *blank.shape[1:]), blank.dtype, packed.data[rows, span])
            if not side
            else packed.objects[rows, span].reshape(len(rows), *blank.shape[1:])
            for side, span, blank in self._places
        ]

    def put(self, packed: PackedRows, rows: Array, arrays: Iterable[Array]) -> None:
        packed.objects[rows] = None  # or a row would keep alive what its last State named
        for (side, span, blank), array in zip(self._places, arrays, strict=True):
            flat = np.ascontiguousarray(array).reshape(len(rows), blank.size)
            packed[side][rows, span] = flat if side else flat.view(np.uint8)


def allocate_packed(packings: Sequence[Packing], worlds: int) -> PackedRows:
    """Each row has room for any one of `packings`."""
    data, objects = np.max([packing.widths for packing in packings], axis=0)
    return PackedRows(np.zeros((worlds, data), np.uint8), np.full((worlds, objects), None, object))
