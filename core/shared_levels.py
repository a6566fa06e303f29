"""Large read-only data that rows of a State share, and that kernels read without a copy.

A State names such data with a leaf of dtype object. Copying a row copies the reference, so the
data lives exactly as long as some row holds it, and Python's own heap is the pool. A kernel cannot
take objects: it is given `addresses` of them, and opens their arrays with `table` and `matrix`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numba
import numpy as np
from numba.extending import intrinsic

from covey.core.jit import Array, inline

_ENTRY = 3  # an array's address, rows and columns


class SharedArrays:
    """Immutable arrays of one or two dimensions."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = tuple(np.ascontiguousarray(array) for array in arrays)
        for array in self._arrays:
            array.flags.writeable = False
        entries = [(array.ctypes.data, len(array), array.shape[-1]) for array in self._arrays]
        self._index = np.array(entries, np.int64)
        self.address: int = self._index.ctypes.data


class SharedLevel(SharedArrays, ABC):
    """Such arrays as a State can hold."""

    @abstractmethod
    def to_data(self) -> Any:
        """Plain data for snapshots, which `Game.shared_level_from` turns back."""

    @abstractmethod
    def __reduce__(self) -> tuple[Any, ...]:
        """Must go through `__init__`, since an address means nothing in another process."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def addresses(leaf: Array) -> Array:
    """For a kernel to open, for as long as `leaf` is left unchanged. Never store them."""
    return np.array([pooled.address for pooled in leaf.tolist()], np.int64)


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), generate


@inline
def table(address: int, number: int, dtype: Any) -> Array:
    """Array `number` of the SharedLevel at `address`, which has one dimension."""
    index = numba.carray(_pointer(address), (number + 1, _ENTRY), np.int64)  # type: ignore
    return numba.carray(_pointer(index[number, 0]), index[number, 1], dtype)


@inline
def matrix(address: int, number: int, dtype: Any) -> Array:
    """Array `number` of the SharedLevel at `address`, which has two dimensions."""
    index = numba.carray(_pointer(address), (number + 1, _ENTRY), np.int64)  # type: ignore
    shape = (index[number, 1], index[number, 2])
    return numba.carray(_pointer(index[number, 0]), shape, dtype)
