"""Who plays where, on which seed. A longer schedule starts with the same games."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from covey.core.jit import Array
from covey.evaluation.ratings import POINTS, Ratings

#: In a seating: the seat is given to the game's filler.
EMPTY = -1
_ORDERS_TRIED = 40
#: In which a new version plays its games. Each is chosen from the results of those before.
_WAVES = 8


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


def games_on_a_ladder(entries: int, seats: int, games: int, own_seeds: bool) -> int:
    """For a new version, where the first played `games` each.

    A large table of chosen rivals tells more than one of a round robin, so fewer will do.
    """
    fewer = games * 3 // 4 if entries > seats > 3 else games
    return max(fewer, 1) if own_seeds else max(fewer // seats * seats, min(games, seats))


def ladder_wave(
    fitted: Ratings, met: Array, seats: int, wanted: int, own_seeds: bool
) -> Iterator[Fixture]:
    """The next games of those who have fewer than `wanted`. At a table, each takes every seat.

    `met` (P, P) counts the games of each pair, and on its diagonal those of each player. A rival
    tells most if the game is even, and less the more often they have met.
    """
    count, met = len(met), met.copy()
    logs, covariance = (
        fitted.ratings[:count] / POINTS,
        fitted.covariance[:count, :count] / POINTS**2,
    )
    variances = covariance.diagonal() + covariance.diagonal()[:, None] - 2 * covariance
    chances = special.expit((logs[:, None] - logs) / np.sqrt(1 + np.pi / 8 * variances))
    due = np.minimum(wanted - met.diagonal(), seats * math.ceil(wanted / seats / _WAVES))
    rounds = itertools.count()
    while due[player := int(due.argmax())] > 0:
        worth = chances[player] * (1 - chances[player]) / (1 + met[player] / seats)
        worth[player] = -1
        # Those who are due games themselves come first, which saves games.
        rivals = np.lexsort((-worth, (due <= 0) | (worth < 0)))[: min(seats, count) - 1]
        table = np.r_[player, rivals, np.full(max(seats - count, 0), EMPTY)]
        games, round = int(min(seats, wanted - met[player, player])), next(rounds)
        for turn in range(games if own_seeds else seats):
            seating = tuple(np.roll(table, turn).tolist())
            yield Fixture(next(rounds) if own_seeds and turn else round, seating)
            met[np.ix_(seated := table[table != EMPTY], seated)] += 1
            due[seated] -= 1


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
