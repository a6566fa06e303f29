"""The time that a player's moves take, in a summary whose size does not grow with their number."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numba.core import event

_STEP = 1.02  # so quantiles are within 1%
_SHORTEST = 1e-9


@dataclass
class Timing:
    counts: Counter[int] = field(default_factory=Counter)
    total: float = 0.0
    worst: float = 0.0

    def add(self, seconds: float, moves: int = 1) -> None:
        """`moves` were made together in `seconds`."""
        each = max(seconds / moves, _SHORTEST)
        self.counts[round(math.log(each, _STEP))] += moves
        self.total += seconds
        self.worst = max(self.worst, each)

    def merge(self, other: "Timing") -> None:
        self.counts.update(other.counts)
        self.total += other.total
        self.worst = max(self.worst, other.worst)

    def to_data(self) -> list[Any]:
        return [list(self.counts.items()), self.total, self.worst]

    @classmethod
    def from_data(cls, data: list[Any]) -> "Timing":
        return cls(Counter(dict(data[0])), data[1], data[2])

    def quantile(self, share: float) -> float:
        left = share * self.counts.total()
        for step in sorted(self.counts):
            left -= self.counts[step]
            if left <= 0:
                return min(_STEP**step, self.worst)
        return 0.0

    def summary(self) -> dict[str, float]:
        return {
            "mean": self.total / max(self.counts.total(), 1),
            "median": self.quantile(0.5),
            "p99": self.quantile(0.99),
            "worst": self.worst,
        }


class Usage(NamedTuple):
    """A submission's limits on time in one game, and what it took of its reserve and of memory."""

    turn_seconds: float
    overage_seconds: float
    overage_used: float
    #: The most that it held, or 0 where the system does not say.
    memory_bytes: int


@contextlib.contextmanager
def without_compiling() -> Iterator[Callable[[], float]]:
    """A clock that stands still while numba compiles or loads a kernel, which it does only once."""
    compiling = event.TimingListener()
    with event.install_listener("numba:compiler_lock", compiling):
        yield lambda: time.perf_counter() - (compiling.duration if compiling.done else 0)
