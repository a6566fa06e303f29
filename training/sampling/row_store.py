"""Large rows that a table names by number: global states, and observations on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covey.core.jit import Array


class RowStore:
    """A row keeps its number from one rollout to the next. `join` concatenates rows."""

    def __init__(self, join: Callable[[list[Any]], Any] = np.concatenate) -> None:
        self._join, self._count = join, 0
        self._parts: list[Any] = []
        self._kept = np.zeros(0, np.int64)  # the numbers of the rows that the last `take` left
        self._first_new = 0

    def add(self, rows: Any) -> int:
        """The number of the first of `rows`. The others follow it."""
        self._parts.append(rows)
        self._count += len(rows)
        return self._count - len(rows)

    def take(self, columns: list[Array], still_needed: Array) -> tuple[Any, list[Array]]:
        """All rows, and the places there of each column of numbers. Only `still_needed` stay."""
        rows, kept = self._join(self._parts), np.unique(still_needed)
        places = [self._places(column) for column in columns]
        self._parts, self._kept, self._first_new = [rows[self._places(kept)]], kept, self._count
        return rows, places

    def _places(self, numbers: Array) -> Array:
        places, old = numbers + (len(self._kept) - self._first_new), numbers < self._first_new
        places[old] = np.searchsorted(self._kept, numbers[old])
        return places
