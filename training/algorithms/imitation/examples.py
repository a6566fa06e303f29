"""Examples to imitate, the teachers that make them, and the pool that keeps them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from covey.core.jit import Array
from covey.core.options import Options

#: By the id of a game, its Teacher, which takes the game, the settings and gamma.
TEACHERS = {"Halite-v0": "covey.training.algorithms.imitation.halite:HaliteTeacher"}


class ImitationSettings(Options):
    teacher: str = "miner"
    rivals: list[str] = Field(["miner", "idle"], min_length=1)
    student_share: float = Field(0.5, ge=0, le=1)
    kept_share: float = Field(0.5, gt=0, le=1)
    replays: str | None = None
    best_seats: int = Field(2, ge=1, le=4)
    pool_capacity: int = Field(16_384, ge=1)
    replay_ratio: float = Field(2.0, gt=0)


class Examples(NamedTuple):
    """One row for each turn of one player."""

    planes: Array  # (N, planes, size, size) of float16
    legal: Array  # (N, C, CHOICES)
    actions: Array  # (N, C)
    returns: Array  # (N,) discounted, to start the critic with


class Teacher(Protocol):
    """What imitation needs to know of a game."""

    #: If the examples come from files, what reads them.
    library: Any

    def turns(self, state: Any, seat: int, actions: Array) -> tuple[Array, Array, Array]:
        """The first three columns of Examples, for the `actions` of `seat` in each world."""

    def scores(self, state: Any, seat: int) -> Array: ...

    def varied(self, examples: Examples, rng: np.random.Generator) -> Examples:
        """`examples` under one of the game's symmetries."""


def discounted(rewards: Array, gamma: float) -> Array:
    returns = rewards.astype(np.float32)
    for step in range(len(returns) - 2, -1, -1):
        returns[step] += gamma * returns[step + 1]
    return returns


class ExamplePool:
    """Up to `capacity` examples. Once it is full, new ones replace others at random."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, 0
        self._columns: Sequence[Array] = ()

    def add(self, examples: Examples, rng: np.random.Generator) -> None:
        if not self._columns:
            self._columns = [np.empty((self.capacity, *c.shape[1:]), c.dtype) for c in examples]
        count = len(examples.returns)
        free = np.arange(self.size, min(self.size + count, self.capacity))
        self.size += len(free)
        places = np.concatenate([free, rng.integers(self.size, size=count - len(free))])
        for column, values in zip(self._columns, examples, strict=True):
            column[places] = values

    def draw(self, count: int, rng: np.random.Generator) -> Examples:
        rows = rng.integers(self.size, size=count)
        return Examples(*(column[rows] for column in self._columns))

    def get_state(self) -> list[Array]:
        return [column[: self.size].copy() for column in self._columns]

    def set_state(self, columns: Sequence[Array]) -> None:
        self.size, self._columns = 0, ()
        if columns:
            kept = Examples(*(column[: self.capacity] for column in columns))
            self.add(kept, np.random.default_rng(0))  # all fit, so nothing is drawn
