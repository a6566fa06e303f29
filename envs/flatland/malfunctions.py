"""When trains break down, drawn in a form that flatland-rl can be made to play too.

In each step flatland-rl looks at one slot of a ring for each train in turn. Each slot is a hit with
probability 1 - exp(-rate), and a hit takes its duration from a Mersenne Twister. With one
source for all trains, that gives a schedule. Any other sources are `effects`.
"""

import math
import operator
import threading
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from covey.core.jit import Array
from covey.core.options import Options
from covey.envs.flatland.rail import MAX_SIDE, NOWHERE
from covey.envs.flatland.timetable import MAX_STEPS, NEVER

RING = 1_000_000
MAX_BREAKDOWNS = 5_000_000
MAX_EFFECTS, MAX_CELLS = 20, 1000
TWISTER_WORDS = 624

BREAKDOWN = np.dtype([("time", "i4"), ("train", "i4"), ("steps", "i4")])
SOURCE = np.dtype(
    [
        ("probability", "f8"),
        *((name, "i8") for name in ("shortest", "longest", "earliest", "most")),
        *((name, "i8") for name in ("first_clause", "end_clause")),
    ]
)
#: A source looks at the trains for which any of its clauses holds, from step `first` until `end`.
CLAUSE = np.dtype([(name, "i8") for name in ("kind", "first", "end", "row", "column")])
_STATES = ("always", "on_map", "at_station", "at_stop", "at_cells")
ALWAYS, ON_MAP, AT_STATION, AT_STOP, AT_CELLS = range(5)

Duration = Annotated[int, Field(ge=0, le=MAX_STEPS)]
_Word = Annotated[int, Field(ge=0, lt=2**32)]
_Words = Annotated[list[_Word], Field(min_length=TWISTER_WORDS + 1, max_length=TWISTER_WORDS + 1)]

_Count = Annotated[int, Field(ge=0, le=NEVER)]
_Coordinate = Annotated[int, Field(ge=0, lt=MAX_SIDE)]

_scratch = threading.local()


def _usable(twister: int | list[int]) -> int | list[int]:
    if isinstance(twister, list):
        if twister[-1] > TWISTER_WORDS:
            raise ValueError(f"the generator's position must be at most {TWISTER_WORDS}")
        if not any(twister[1:-1]):
            raise ValueError("the generator's words are all zero")
    return twister


#: Its seed, or its words and then its position.
Twister = Annotated[_Word | _Words, AfterValidator(_usable)]


def _generator(twister: int | list[int]) -> np.random.RandomState:
    """Valid until the next call: making a generator takes longer than an episode's draws."""
    if not hasattr(_scratch, "twister"):
        _scratch.twister = np.random.RandomState(0)
    if isinstance(twister, int):
        _scratch.twister.seed(twister)
    else:
        _scratch.twister.set_state(("MT19937", twister[:-1], twister[-1]))
    return _scratch.twister


def twister_words(twister: int | list[int]) -> list[int]:
    _, words, position, *_ = _generator(twister).get_state()
    return [*np.asarray(words).tolist(), int(position)]


def chance_of(rate: float) -> float:
    return 1 - math.exp(-rate)


class Draws(Options):
    """One episode's luck, without effects."""

    hits: list[Annotated[int, Field(ge=0, lt=RING)]] = Field(max_length=RING)
    durations: Twister


class Ring(Options):
    """Of a source that was in use before the episode."""

    twister: Twister
    looked: int = Field(0, ge=0, lt=RING)
    caused: _Count = 0


class Stream(Options):
    """One episode's luck, with effects."""

    twister: Twister
    rings: list[Ring | None] = Field([], max_length=MAX_EFFECTS + 1)


class Condition(Options):
    """Those that start with "at" are for a stopped train.

    A station is its start or a place of one of its stops, and a stop is such a place's cell.
    """

    state: Literal["always", "on_map", "at_station", "at_stop", "at_cells"] = "always"
    steps: tuple[_Count, _Count] = (0, NEVER)
    cells: list[tuple[_Coordinate, _Coordinate]] = Field([], max_length=MAX_CELLS)

    @model_validator(mode="after")
    def _cells_count(self) -> Self:
        if self.cells and self.state != "at_cells":
            raise ValueError('only the state "at_cells" takes cells')
        return self


class _Source(Options):
    rate: float = Field(0.0, ge=0)
    min_duration: Duration = 0
    max_duration: Duration = 0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_duration > self.max_duration:
            raise ValueError("the shortest malfunction is longer than the longest; swap them")
        return self

    @property
    def probability(self) -> float:
        return chance_of(self.rate)


class Effect(_Source):
    """From step `earliest` on, `most` malfunctions of trains that meet a condition in `when`."""

    earliest: _Count = 0
    most: _Count | None = None
    when: list[Condition] | None = Field(None, max_length=MAX_EFFECTS)


class Malfunctions(_Source):
    """The level's own source, which acts after any `effects`."""

    #: None in a level that does not say which malfunctions happen.
    draws: Draws | Stream | None = None
    effects: list[Effect] = Field([], max_length=MAX_EFFECTS, exclude_if=operator.not_)

    @model_validator(mode="after")
    def _draws_fit(self) -> Self:
        if self.draws is not None and isinstance(self.draws, Stream) != bool(self.effects):
            raise ValueError("draws are a twister with effects, and hits and durations without")
        if isinstance(self.draws, Stream) and len(self.draws.rings) > len(self.sources):
            raise ValueError("there are more rings than sources")
        return self

    @property
    def sources(self) -> list[Effect]:
        """Those that are drawn step by step."""
        if not self.effects or not self.rate:
            return self.effects
        return [
            *self.effects,
            Effect(**{name: getattr(self, name) for name in _Source.model_fields}),
        ]

    @property
    def fixed(self) -> bool:
        return self.draws is not None or not any(own.probability for own in (self, *self.effects))

    def drawn(self, rng: np.random.Generator, trains: int, horizon: int) -> Self:
        if self.effects:
            return self.model_copy(update={"draws": Stream(twister=int(rng.integers(2**32)))})
        slots = min(trains * horizon + 1, RING)
        hits = rng.choice(slots, rng.binomial(slots, self.probability), replace=False)
        draws: dict[str, Any] = {"hits": hits.tolist(), "durations": int(rng.integers(2**32))}
        return self.model_copy(update={"draws": Draws.model_construct(**draws)})

    def schedule(self, trains: int, horizon: int) -> Array:
        """Every hit in order of time, also those on a train that is broken already."""
        if not isinstance(self.draws, Draws) or self.probability == 0:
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
        schedule["steps"] = _generator(self.draws.durations).randint(*limits, len(looks)) + 1
        return schedule

    def tables(self) -> tuple[Array, Array]:
        """The `sources`, and their clauses."""
        sources, clauses = [], list[tuple[int, ...]]()
        for own in self.sources if self.draws else ():
            first, most = len(clauses), NEVER if own.most is None else own.most
            for condition in [Condition()] if own.when is None else own.when:
                cells = condition.cells or [(NOWHERE, NOWHERE)]
                clauses += [(_STATES.index(condition.state), *condition.steps, *at) for at in cells]
            limits = own.min_duration, own.max_duration, own.earliest, most
            sources.append((own.probability, *limits, first, len(clauses)))
        return np.array(sources, SOURCE), np.array(clauses, CLAUSE)
