"""Malfunctions that depend on what trains do, drawn step by step as flatland-rl draws them.

Each source has a ring of chances, and looks at its next slot for each train that meets its
condition. All share one Mersenne Twister. A source fills its ring from that at its first look, and
each hit takes its duration from it, so the Twister is a part of the State.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.shared_levels import table
from covey.envs.flatland.level import CLAUSES_AT, SOURCES_AT, Level, Tables, open_level
from covey.envs.flatland.malfunctions import (
    ALWAYS,
    AT_STATION,
    AT_STOP,
    CLAUSE,
    ON_MAP,
    RING,
    SOURCE,
    TWISTER_WORDS,
    Stream,
    twister_words,
)
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.state import DONE, STOPPED, on_map

_FIRST, _NEXT = range(2)
_EMPTY = -1


class Luck(NamedTuple):
    """W worlds of at most S sources. A Twister is its words and then its position."""

    twisters: Array  # (W, 625)
    rings: Array  # (W, S, 2, 625): Twisters that give a ring's first slot, and its next one
    looked: Array  # (W, S): the slot that was last looked at, or _EMPTY
    caused: Array  # (W, S): malfunctions so far


def allocate(worlds: int, sources: int) -> Luck:
    shape, words = (worlds, sources), TWISTER_WORDS + 1
    twisters, rings = np.zeros((worlds, words), np.uint32), np.zeros((*shape, 2, words), np.uint32)
    return Luck(twisters, rings, np.full(shape, _EMPTY, np.int64), np.zeros(shape, np.int64))


def begin(luck: Luck, row: int, level: Level) -> None:
    """Set a world's luck to that with which `level` starts."""
    luck.twisters[row], luck.rings[row], luck.looked[row], luck.caused[row] = 0, 0, _EMPTY, 0
    if not isinstance(stream := level.malfunctions.draws, Stream):
        return
    luck.twisters[row] = twister_words(stream.twister)
    for source, ring in enumerate(stream.rings):
        if ring is not None:
            luck.rings[row, source] = twister_words(ring.twister)
            luck.looked[row, source], luck.caused[row, source] = ring.looked, ring.caused
            _skip(luck.rings[row, source, _NEXT], 2 * (ring.looked + 1))


@helper
def _twist(twister: Array) -> None:
    for at in range(TWISTER_WORDS):
        mixed = (twister[at] & 0x80000000) | (twister[(at + 1) % TWISTER_WORDS] & 0x7FFFFFFF)
        twister[at] = twister[(at + 397) % TWISTER_WORDS] ^ (mixed >> 1) ^ (mixed & 1) * 0x9908B0DF
    twister[TWISTER_WORDS] = 0


@kernel
def _skip(twister: Array, words: int) -> None:
    words += min(twister[TWISTER_WORDS], TWISTER_WORDS)
    while words > TWISTER_WORDS:
        _twist(twister)
        words -= TWISTER_WORDS
    twister[TWISTER_WORDS] = words


@helper
def _word(twister: Array) -> int:
    if twister[TWISTER_WORDS] >= TWISTER_WORDS:
        _twist(twister)
    word = int(twister[twister[TWISTER_WORDS]])
    twister[TWISTER_WORDS] += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@helper
def _up_to(twister: Array, most: int) -> int:
    """As numpy's `randint`, which masks words until one fits, and draws none for a sure thing."""
    mask, drawn = 0, most + (most > 0)
    while mask < most:
        mask = 2 * mask + 1
    for _ in range(TWISTER_WORDS):  # a damaged Twister may give one word for ever
        if drawn > most:
            drawn = _word(twister) & mask
    return min(drawn, most)


@helper
def _look(luck: Luck, world: int, source: int) -> float:
    """The chance in a source's next slot."""
    shared, ring = luck.twisters[world], luck.rings[world, source]
    if luck.looked[world, source] == _EMPTY:
        for at in range(len(shared)):
            ring[_FIRST, at] = ring[_NEXT, at] = shared[at]
        _skip(shared, 2 * RING)
        _skip(ring[_NEXT], 2)  # the first look is at slot 1
        luck.looked[world, source] = 0
    luck.looked[world, source] += 1
    if luck.looked[world, source] >= RING:
        for at in range(len(shared)):
            ring[_NEXT, at] = ring[_FIRST, at]
        luck.looked[world, source] = 0
    high, low = _word(ring[_NEXT]) >> 5, _word(ring[_NEXT]) >> 6
    return (high * 2**26 + low) / 2**53


@helper
def _holds(level: Tables, clause: Any, service: Any, train: Any) -> bool:
    if clause.kind == ALWAYS:
        return True
    if clause.kind == ON_MAP or train.state != STOPPED:
        return clause.kind == ON_MAP and on_map(train.state)
    here, found = (
        level.places[train.place],
        clause.kind == AT_STATION and train.place == service.start,
    )
    for stop in level.stops[service.first_stop : service.end_stop]:
        found |= clause.kind == AT_STATION and stop.place == train.place
        if clause.kind == AT_STOP and stop.place != NOWHERE:
            found |= level.places[stop.place].cell == here.cell
    return found or (clause.row == here.row and clause.column == here.column)


@kernel
def strike(levels: Array, running: Array, time: Array, trains: Array, kept: Any) -> None:
    """Break trains down at the start of the step after `time`. `kept` is a Luck."""
    luck = Luck(*kept)
    for world in range(len(levels)):
        level, step = open_level(levels[world]), time[world] + 1
        sources = table(levels[world], SOURCES_AT, SOURCE)[: luck.looked.shape[1]]
        clauses = table(levels[world], CLAUSES_AT, CLAUSE)
        for index in range(len(sources) if running[world] else 0):
            source = sources[index]
            for number in range(len(level.services) if step >= source.earliest else 0):
                train, eligible = trains[world, number], False
                for clause in clauses[source.first_clause : source.end_clause]:
                    if not eligible and clause.first <= step < clause.end:
                        eligible = _holds(level, clause, level.services[number], train)
                if not eligible or luck.caused[world, index] >= source.most:
                    continue
                if _look(luck, world, index) < source.probability:
                    extra = _up_to(luck.twisters[world], source.longest - source.shortest)
                    if train.broken == 0:
                        train.broken = source.shortest + extra + 1
                        train.malfunctions += train.state != DONE
                        luck.caused[world, index] += 1
