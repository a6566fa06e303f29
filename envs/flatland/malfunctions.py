"""When trains break down, drawn in a form that flatland-rl can be made to play too.

In each step flatland-rl looks at one slot of a ring for each train in turn. Each slot is a hit with
probability 1 - exp(-rate), and a hit takes its duration from a Mersenne Twister.
"""

import math
import threading
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from covey.core.jit import Array
from covey.core.options import Options
from covey.envs.flatland.timetable import MAX_STEPS

RING = 1_000_000
MAX_BREAKDOWNS = 5_000_000
TWISTER_WORDS = 624

BREAKDOWN = np.dtype([("time", "i4"), ("train", "i4"), ("steps", "i4")])

Duration = Annotated[int, Field(ge=0, le=MAX_STEPS)]
_Word = Annotated[int, Field(ge=0, lt=2**32)]
_Words = Annotated[list[_Word], Field(min_length=TWISTER_WORDS + 1, max_length=TWISTER_WORDS + 1)]

_scratch = threading.local()


class Draws(Options):
    """One episode's luck."""

    hits: list[Annotated[int, Field(ge=0, lt=RING)]] = Field(max_length=RING)
    #: The Twister's seed, or its words and then its position.
    durations: _Word | _Words

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if isinstance(self.durations, list):
            if self.durations[-1] > TWISTER_WORDS:
                raise ValueError(f"the generator's position must be at most {TWISTER_WORDS}")
            if not any(self.durations[1:-1]):
                raise ValueError("the generator's words are all zero")
        return self

    def twister(self) -> np.random.RandomState:
        """Valid until the next call: making a generator takes longer than an episode's draws."""
        if not hasattr(_scratch, "twister"):
            _scratch.twister = np.random.RandomState(0)
        if isinstance(self.durations, int):
            _scratch.twister.seed(self.durations)
        else:
            _scratch.twister.set_state(("MT19937", self.durations[:-1], self.durations[-1]))
        return _scratch.twister


class Malfunctions(Options):
    rate: float = Field(0.0, ge=0)
    min_duration: Duration = 0
    max_duration: Duration = 0
    #: None in a level that does not say which malfunctions happen.
    draws: Draws | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_duration > self.max_duration:
            raise ValueError("the shortest malfunction is longer than the longest; swap them")
        return self

    @property
    def probability(self) -> float:
        return 1 - math.exp(-self.rate)

    @property
    def fixed(self) -> bool:
        return self.draws is not None or self.probability == 0

    def drawn(self, rng: np.random.Generator, trains: int, horizon: int) -> Self:
        slots = min(trains * horizon + 1, RING)
        hits = rng.choice(slots, rng.binomial(slots, self.probability), replace=False)
        draws: dict[str, Any] = {"hits": hits.tolist(), "durations": int(rng.integers(2**32))}
        return self.model_copy(update={"draws": Draws.model_construct(**draws)})

    def schedule(self, trains: int, horizon: int) -> Array:
        """Every hit in order of time, also those on a train that is broken already."""
        if self.draws is None or self.probability == 0:
            return np.zeros(0, BREAKDOWN)
        laps = trains * horizon // RING + 1
        if laps * len(self.draws.hits) > MAX_BREAKDOWNS:
            raise ValueError(
                f"more than {MAX_BREAKDOWNS:,} malfunctions in an episode; make them rarer"
            )
        hits = np.unique(np.array(self.draws.hits, np.int64))
        # The first look is at slot 1.
        looks = (RING * np.arange(laps)[:, None] + hits - 1).ravel()
        looks = looks[(looks >= 0) & (looks < trains * horizon)]
        schedule = np.empty(len(looks), BREAKDOWN)
        schedule["time"], schedule["train"] = looks // trains + 1, looks % trains
        limits = self.min_duration, self.max_duration + 1
        schedule["steps"] = self.draws.twister().randint(*limits, len(looks)) + 1
        return schedule
