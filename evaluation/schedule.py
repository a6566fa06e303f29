"""Who plays where, on which seed. A longer schedule starts with the same games."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array

#: In a seating: the seat is given to the game's filler.
EMPTY = -1
_ORDERS_TRIED = 40


class Fixture(NamedTuple):
    """One game. Those of a round share a seed."""

    round: int
    seating: tuple[int, ...]  # the entry in each seat


def games_to_meet(seeds: int, entries: int, seats: int, challenger: bool, own_seeds: bool) -> int:
    """Games for each entry, in whole rounds, in which a pair meets on about so many `seeds`."""
    # On a shared seed, an entry of a ring meets its neighbours on both sides.
    met = (seats - 1) * (1 if challenger or own_seeds else 2)
    needed = seeds * max(1, (entries - 1) / met)
    return seats * math.ceil(needed / seats if own_seeds else needed)


def alone(entries: int, games: int) -> Iterator[Fixture]:
    for round, entry in itertools.product(range(games), range(entries)):
        yield Fixture(round, (entry,))


def cross_play(seatings: Sequence[tuple[int, ...]], games: int) -> Iterator[Fixture]:
    """Each round has each of `seatings`, until there are `games` in all."""
    for number in range(games):
        round, place = divmod(number, len(seatings))
        yield Fixture(round, seatings[place])


def round_robin(entries: int, seats: int, games: int) -> Iterator[Fixture]:
    """In a round the entries stand in a ring, and each run of `seats` neighbours plays a game.

    So every entry takes every seat once on every seed. The ring is chosen to even out who has met
    whom. With more entries than seats, `games` is rounded up to whole rounds.
    """
    ring = np.r_[np.arange(entries), np.full(max(seats - entries, 0), EMPTY)]
    runs = (np.arange(len(ring))[:, None] + np.arange(seats)) % len(ring)
    met, rng = np.zeros((entries, entries), np.int64), np.random.default_rng(0)

    def after(tables: Array) -> Array:
        counts = met.copy()
        np.add.at(counts, (tables[:, :, None], tables[:, None, :]), 1)
        return counts

    for round in range(-(-games // seats)):
        if entries > seats:
            candidates = [_ring_of_strangers(met, seats, rng)[runs] for _ in range(_ORDERS_TRIED)]
            tables = min(candidates, key=lambda tables: (after(tables) ** 2).sum())
            met = after(tables)
        else:
            tables = (rng.permutation(ring) if round else ring)[runs][: games - round * seats]
        for seating in tables.tolist():
            yield Fixture(round, tuple(seating))


def _ring_of_strangers(met: Array, seats: int, rng: np.random.Generator) -> Array:
    """Each next entry is one that has met those just before it least."""
    ring, luck = [int(rng.integers(len(met)))], rng.random(len(met))
    for _ in range(len(met) - 1):
        luck[ring[-1]] = np.inf
        before = ring[1 - seats :]
        ring.append(int((np.arange(1, len(before) + 1) @ met[before] + luck).argmin()))
    return np.array(ring)


def challenge(entries: int, seats: int, games: int) -> Iterator[Fixture]:
    """Entry 0 plays every game, against those of the pool who have played least."""
    played, rng = np.zeros(entries - 1), np.random.default_rng(0)
    for round in range(-(-games // seats)):
        pool = np.argsort(played + rng.random(entries - 1) / 2)[: seats - 1]
        played[pool] += 1
        rivals = np.r_[pool + 1, np.full(seats - 1 - len(pool), EMPTY)]
        table = np.r_[0, rng.permutation(rivals)]
        for turn in range(min(seats, games - round * seats)):
            yield Fixture(round, tuple(np.roll(table, turn).tolist()))
