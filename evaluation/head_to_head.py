"""Short contests between players in memory, for use during training."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array
from covey.evaluation.matches import WORLDS_AT_ONCE, Bounds, Side, play_sides
from covey.evaluation.ratings import Contest, fit_ratings

#: A player's bots, for every open seat.
Team = Sequence[Bot]


def team_scores(
    game: Game[Any], players: Sequence[Team], seatings: Array, seeds: Array, bounds: Bounds
) -> Array:
    """One game for each row of `seatings` (n, T), which names each team's player: (n, T)."""
    parts = []
    for start in range(0, len(seeds), WORLDS_AT_ONCE):
        seated = seatings[start : start + WORLDS_AT_ONCE]
        sides = []
        for number, bots in enumerate(players):
            holds = np.zeros((len(seated), len(game.full.agents)), np.bool_)
            holds[:, game.seats] = seated[:, game.team_of] == number
            for bot in bots:
                if len(rows := np.flatnonzero(holds[:, bot.agents].any(axis=1))):
                    sides.append(Side([bot], rows, seats=holds[rows]))
        parts.append(play_sides(game, sides, seeds[start : start + WORLDS_AT_ONCE], (), bounds))
    members = game.team_of[:, None] == np.arange(len(game.teams))
    return np.concatenate([part.scores for part in parts]) @ (members / members.sum(axis=0))


class Duel(NamedTuple):
    """In seeds."""

    wins: int
    ties: int
    losses: int

    @property
    def share(self) -> float:
        return (self.wins + self.ties / 2) / sum(self)

    @property
    def p_value(self) -> float:
        """How often a player that is no better would win this many of the decided seeds."""
        return float(stats.binom.sf(self.wins - 1, self.wins + self.losses, 0.5))


def duel(game: Game[Any], first: Team, second: Team, seeds: Array, bounds: Bounds) -> Duel:
    """On each seed, each plays each team against the other. The higher total wins the seed."""
    alone = np.eye(len(game.teams), dtype=np.int64)
    seatings, where = np.unique(np.r_[1 - alone, alone], axis=0, return_inverse=True)
    every = np.tile(seatings, (len(seeds), 1)), seeds.repeat(len(seatings))
    scores = team_scores(game, [first, second], *every, bounds).reshape(len(seeds), *seatings.shape)
    totals = scores[:, where.reshape(2, -1), np.arange(len(game.teams))].sum(axis=2)
    lead = np.sign(totals[:, 0] - totals[:, 1])
    return Duel(*(int(np.count_nonzero(lead == sign)) for sign in (1, 0, -1)))


def rate(
    game: Game[Any], player: Team, anchors: Sequence[Team], seeds: Array, bounds: Bounds
) -> tuple[float, float, list[float]]:
    """Its rating above the first anchor, half the 95% interval, and its share against each anchor.

    On each seed all stand in a ring, repeated if there are more seats, and every run of neighbours
    plays a game.
    """
    count, seats = len(anchors) + 1, len(game.teams)
    ring = np.array([0, *itertools.islice(itertools.cycle(range(1, count)), max(count, seats) - 1)])
    runs = (np.arange(len(ring))[:, None] + np.arange(seats)) % len(ring)
    seatings = np.concatenate(
        [np.random.default_rng(seed).permutation(ring)[runs] for seed in seeds]
    )
    scores = team_scores(game, [player, *anchors], seatings, seeds.repeat(len(ring)), bounds)
    contests, ahead = [], [list[float]() for _ in range(count)]
    for number, (seating, results) in enumerate(zip(seatings, scores, strict=True)):
        present, firsts = np.unique(seating, return_index=True)  # a player counts once a game
        contests.append(Contest(number // len(ring), present.tolist(), results[firsts].tolist()))
        for other, result in zip(seating, results, strict=True) if 0 in seating else ():
            ahead[other].append((1 + np.sign(results[firsts[0]] - result)) / 2)
    fitted = fit_ratings(contests, count)
    shares = [float(np.mean(own)) if own else np.nan for own in ahead[1:]]
    return float(fitted.ratings[0] - fitted.ratings[1]), float(fitted.pair_margins[0, 1]), shares
