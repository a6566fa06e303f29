"""Ratings from one Plackett–Luce fit to all finishing orders, with intervals over seeds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse, special

from covey.core.jit import Array, kernel
from covey.evaluation.intervals import TAIL, Interval, interval

#: Elo's scale: 400 points more are ten times the odds of finishing ahead.
POINTS = 400 / math.log(10)
#: Of log strengths. Wide, and there only so that a player who never loses has a finite rating.
PRIOR_DEVIATION = 3.0
_DEVIATIONS = -special.ndtri(TAIL)


class Contest(NamedTuple):
    """Players who met on one seed. Equal results are ties."""

    seed: int
    players: Sequence[int]
    results: Sequence[float]


class Ratings(NamedTuple):
    """For P players, in points."""

    ratings: Array  # (P,) with mean 0
    intervals: Array  # (P, 2)
    covariance: Array  # (P, P) if all games were independent


def fit_ratings(contests: Iterable[Contest], players: int) -> Ratings:
    """The result depends on the contests, and not on their order.

    The fit's own interval trusts large samples and independent games. So each is widened to hold
    every rating that agrees with the exact interval of that player's share of wins, by seed.
    """
    counted = Counter((contest.seed, _finishing_order(contest)) for contest in contests)
    seeds = {seed: row for row, seed in enumerate(sorted({seed for seed, _ in counted}))}
    orders = {order: row for row, order in enumerate(sorted({order for _, order in counted}))}
    where = [orders[order] for _, order in counted], [seeds[seed] for seed, _ in counted]
    by_seed = sparse.csr_array((list(counted.values()), where), (len(orders), len(seeds)), float)
    model, weights = _Model(list(orders), players), by_seed @ np.ones(len(seeds))
    logs, centre = model.fit(weights), np.eye(players) - 1 / players
    covariance = centre @ linalg.inv(model.curvature(logs, weights)) @ centre
    bounds = logs[:, None] + np.outer(np.sqrt(np.diag(covariance)), [-_DEVIATIONS, _DEVIATIONS])

    present, beaten = _standings(list(orders), players)
    rivals = sparse.diags_array(present.sum(axis=1) - 1.0) @ present
    met = (present.T @ sparse.diags_array(weights) @ present).toarray() * (1 - np.eye(players))
    by_player = [(table.T @ by_seed).toarray() for table in (beaten, rivals)]
    for player, (won, faced) in enumerate(zip(*by_player, strict=True)):
        for log in _logs_that_fit(won[faced > 0] / faced[faced > 0], logs, met[player]):
            moved = logs[player] + (log - logs[player]) * centre[0, 0]  # as the mean moves too
            bounds[player] = min(bounds[player, 0], moved), max(bounds[player, 1], moved)
    return Ratings(logs * POINTS, bounds * POINTS, covariance * POINTS**2)


def rating_gap(fitted: Ratings, first: int, second: int, shares: Array) -> tuple[float, Interval]:
    """How far `first` is above `second`, of whose games it won `shares` on each seed."""
    signs = np.eye(len(fitted.ratings))[first] - np.eye(len(fitted.ratings))[second]
    gap, margin = signs @ fitted.ratings, _DEVIATIONS * np.sqrt(signs @ fitted.covariance @ signs)
    exact = [POINTS * log for log in _logs_that_fit(shares, np.zeros(1), np.ones(1))]
    ends = [gap - margin, gap + margin, *exact]
    return float(gap), (float(min(ends)), float(max(ends)))


def _logs_that_fit(shares: Array, rivals: Array, meetings: Array) -> list[float]:
    """The log strengths that would win each end of the interval of `shares` from those `rivals`.

    An end of 0 or 1 has none, and is left to the prior.
    """

    def surplus(log: float, share: float) -> float:
        return np.average(special.expit(log - rivals), weights=meetings) - share

    ends = interval(shares, (0, 1)) if len(shares) else None
    limits = rivals.min() - 40, rivals.max() + 40
    return [optimize.brentq(surplus, *limits, (end,)) for end in ends or () if 0 < end < 1]


def _standings(orders: list[tuple[tuple[int, ...], ...]], players: int) -> list[Any]:
    """Sparse tables (orders, P): who took part, and how many it beat, a tie counting half."""
    cells = [
        (row, player, behind + (len(group) - 1) / 2)
        for row, order in enumerate(orders)
        for group, behind in zip(order, np.cumsum([0, *map(len, order)]), strict=False)
        for player in group
    ]
    rows, columns, beaten = zip(*cells, strict=True)
    shape = len(orders), players
    return [sparse.csr_array((v, (rows, columns)), shape) for v in (np.ones(len(rows)), beaten)]


def _finishing_order(contest: Contest) -> tuple[tuple[int, ...], ...]:
    """Groups of tied players, last first."""
    groups: dict[float, list[int]] = {}
    for player, result in sorted(zip(contest.players, contest.results, strict=True)):
        groups.setdefault(result, []).append(player)
    return tuple(tuple(groups[result]) for result in sorted(groups))


class _Model:
    def __init__(self, orders: list[tuple[tuple[int, ...], ...]], players: int) -> None:
        groups = [group for order in orders for group in order]
        self.players = players
        self.tables = (
            np.cumsum([0, *map(len, orders)]),
            np.cumsum([0, *map(len, groups)]),
            np.array([player for group in groups for player in group], np.int64),
        )

    def loss(self, logs: Array, weights: Array) -> tuple[float, Array]:
        slope = logs / PRIOR_DEVIATION**2
        value = float(logs @ slope) / 2
        return value + _add_losses(logs, weights, *self.tables, slope), slope

    def fit(self, weights: Array) -> Array:
        settings = {"jac": True, "method": "L-BFGS-B", "options": {"ftol": 1e-14, "gtol": 1e-6}}
        logs = optimize.minimize(self.loss, np.zeros(self.players), (weights,), **settings).x
        return logs - logs.mean()

    def curvature(self, logs: Array, weights: Array) -> Array:
        slopes = optimize.approx_fprime(logs, lambda at: self.loss(at, weights)[1], 1e-6)
        return (slopes + slopes.T) / 2


@kernel
def _add_losses(
    logs: Array, weights: Array, first_group: Array, first: Array, members: Array, slope: Array
) -> float:
    """Minus the log-likelihood of the weighted orders. Its gradient is added to `slope`.

    Each place goes to one of those still unplaced, in proportion to strength. In a tie each player
    takes each of the places equally often, against the share of the others who would be left. For
    two players that is half a win each.
    """
    strengths, loss = np.exp(logs - logs.max()), 0.0
    for order in range(len(weights)):
        if weights[order] == 0:
            continue
        start, behind = first[first_group[order]], 0.0
        for group in range(first_group[order], first_group[order + 1]):
            tied = members[first[group] : first[group + 1]]
            weight, together = weights[order] / len(tied), 0.0
            for player in tied:
                together += strengths[player]
            on_tied, on_behind = 0.0, 0.0
            for player in tied:
                own = strengths[player]
                for place in range(len(tied)):
                    left = place / max(len(tied) - 1, 1)
                    field = own + left * (together - own) + behind
                    loss -= weight * np.log(own / field)
                    slope[player] += weight * ((1 - left) * own / field - 1)
                    on_tied += weight * left / field
                    on_behind += weight / field
            for player in tied:
                slope[player] += on_tied * strengths[player]
            for player in members[start : first[group]]:
                slope[player] += on_behind * strengths[player]
            behind += together
    return loss
