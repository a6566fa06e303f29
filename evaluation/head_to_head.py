"""Short contests between players in memory, for use during training."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array
from covey.evaluation.matches import WORLDS_AT_ONCE, Bounds, Match, Side
from covey.evaluation.ratings import Contest, fit_ratings, rating_gap
from covey.evaluation.repeats import is_one_game

#: A player's bots, for every open seat.
Team = Sequence[Bot]

#: For games that would otherwise repeat. Connect Four has about 2,400 such openings.
OPENING_MOVES = 4
_DECISIONS_A_STEP = 100  # what a step of a batch costs, however few act in it


class _Games(NamedTuple):
    scores: Array  # (n, T), and minus infinity after a forfeit
    digests: Array
    lengths: Array
    work: int


def team_scores(
    game: Game[Any], players: Sequence[Team], seatings: Array, seeds: Array, bounds: Bounds
) -> Array:
    """One game for each row of `seatings` (n, T), which names each team's player: (n, T)."""
    return _play(game, players, seatings, seeds, bounds).scores


class Leads(NamedTuple):
    leads: Array  # (n,)
    #: What the games cost, in decisions of an agent. It stands for their time, and repeats.
    work: int


def leads_of(
    game: Game[Any],
    players: Sequence[Team],
    seatings: Array,
    teams: Array,
    seeds: Array,
    bounds: Bounds,
) -> Leads:
    """As `team_scores`, but in each game the score of `teams[i]` less the other teams' mean.

    A forfeit scores the least there is, or else the least of these games and at most 0.
    """
    games = _play(game, players, seatings, seeds, bounds)
    played, least = np.isfinite(games.scores), game.score_range[0]
    scores = np.where(
        played, games.scores, least if np.isfinite(least) else games.scores[played].min(initial=0)
    )
    own = scores[np.arange(len(seeds)), teams]
    others = (scores.sum(axis=1) - own) / (len(game.teams) - 1)
    return Leads(own - others, games.work)


def _play(
    game: Game[Any], players: Sequence[Team], seatings: Array, seeds: Array, bounds: Bounds
) -> _Games:
    members, parts = game.team_of[:, None] == np.arange(len(game.teams)), []
    work = 0
    for start in range(0, len(seeds), WORLDS_AT_ONCE):
        seated = seatings[start : start + WORLDS_AT_ONCE]
        sides = []
        for number, bots in enumerate(players):
            holds = np.zeros((len(seated), len(game.full.agents)), np.bool_)
            holds[:, game.seats] = seated[:, game.team_of] == number
            for bot in bots:
                if len(rows := np.flatnonzero(holds[:, bot.agents].any(axis=1))):
                    sides.append(Side([bot], rows, seats=holds[rows]))
        match = Match(game, sides, seeds[start : start + WORLDS_AT_ONCE], bounds)
        scores = match.play().scores @ (members / members.sum(axis=0))
        for row, forfeits in enumerate(match.forfeits):
            lost = np.isin(game.seats, [agent for _, agent, _ in forfeits])
            scores[row, game.team_of[lost]] = -np.inf
        parts.append((scores, match.digests.values, match.worlds.lengths))
        work += match.decisions + _DECISIONS_A_STEP * int(match.worlds.lengths.max())
    scores, digests, lengths = map(np.concatenate, zip(*parts, strict=True))
    return _Games(scores, digests, lengths, work)


def _contest(
    game: Game[Any], players: Sequence[Team], seatings: Array, seeds: Array, bounds: Bounds
) -> tuple[Array, Array]:
    """`team_scores`, and which of the games are copies of an earlier one.

    If some players repeat one game on every seed, all is played again from random openings.
    """
    games, copies = _play(game, players, seatings, seeds, bounds), np.zeros(len(seeds), np.bool_)
    for seating in np.unique(seatings, axis=0):
        rows = np.flatnonzero((seatings == seating).all(axis=1))
        if (games.scores[rows] == games.scores[rows[0]]).all():
            copies[rows[1:]] = is_one_game(game, seeds[rows].tolist(), games.digests[rows].tolist())
    # An opening is at most half of the game, or luck would decide it.
    moves = min(OPENING_MOVES, int(games.lengths[copies].min()) // 2) if copies.any() else 0
    if moves and not bounds.opening_moves:
        return _contest(game, players, seatings, seeds, bounds._replace(opening_moves=moves))
    return games.scores, copies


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
    scores, copies = _contest(game, [first, second], *every, bounds)
    scores = scores.reshape(len(seeds), *seatings.shape)[
        ~copies.reshape(len(seeds), -1).all(axis=1)
    ]
    own, other = scores[:, where.reshape(2, -1), np.arange(len(game.teams))].sum(axis=2).T
    return Duel(*(int(kind.sum()) for kind in (own > other, own == other, own < other)))


class Rating(NamedTuple):
    """Above the first anchor, with its 95% interval, and the share won against each anchor."""

    rating: float
    low: float
    high: float
    shares: list[float]


def rate(
    game: Game[Any], player: Team, anchors: Sequence[Team], seeds: Array, bounds: Bounds
) -> Rating:
    """On each seed all stand in a ring, and every run of neighbours plays a game.

    The anchors are repeated if there are more seats than players.
    """
    count, seats = len(anchors) + 1, len(game.teams)
    ring = np.array([0, *itertools.islice(itertools.cycle(range(1, count)), max(count, seats) - 1)])
    runs = (np.arange(len(ring))[:, None] + np.arange(seats)) % len(ring)
    seatings = np.concatenate(
        [np.random.default_rng(seed).permutation(ring)[runs] for seed in seeds]
    )
    scores, copies = _contest(game, [player, *anchors], seatings, seeds.repeat(len(ring)), bounds)
    contests, (won, met) = [], np.zeros((2, count, len(seeds)))
    for number in np.flatnonzero(~copies).tolist():
        seed, seating, results = number // len(ring), seatings[number], scores[number]
        present, firsts = np.unique(seating, return_index=True)  # a player counts once a game
        contests.append(Contest(seed, present.tolist(), results[firsts].tolist()))
        for other, result in zip(seating, results, strict=True) if 0 in seating else ():
            won[other, seed] += (results[firsts[0]] > result) + (results[firsts[0]] == result) / 2
            met[other, seed] += 1
    direct = won[1, met[1] > 0] / met[1, met[1] > 0]
    rating, ends = rating_gap(fit_ratings(contests, count), 0, 1, direct)
    totals = zip(won[1:].sum(axis=1).tolist(), met[1:].sum(axis=1).tolist(), strict=True)
    return Rating(rating, *ends, [wins / games if games else np.nan for wins, games in totals])
