"""Ratings from one Plackett–Luce fit to all finishing orders, with intervals over seeds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse, stats

from covey.core.jit import Array, kernel

#: Elo's scale: 400 points more are ten times the odds of finishing ahead.
POINTS = 400 / math.log(10)
RESAMPLES = 200
#: Of log strengths. Wide, and there only so that a player who never loses has a finite rating.
PRIOR_DEVIATION = 3.0


class Contest(NamedTuple):
    """Players who met on one seed. Equal results are ties."""

    seed: int
    players: Sequence[int]
    results: Sequence[float]


class Ratings(NamedTuple):
    """For P players, in points. Margins are half a 95% interval, and infinite with one seed."""

    ratings: Array  # (P,) with mean 0
    margins: Array  # (P,)
    pair_margins: Array  # (P, P) of the difference between two ratings


def fit_ratings(contests: Iterable[Contest], players: int) -> Ratings:
    """The result depends on the contests, and not on their order."""
    counted = Counter((contest.seed, _finishing_order(contest)) for contest in contests)
    seeds = {seed: row for row, seed in enumerate(sorted({seed for seed, _ in counted}))}
    orders = {order: row for row, order in enumerate(sorted({order for _, order in counted}))}
    where = [orders[order] for _, order in counted], [seeds[seed] for seed, _ in counted]
    by_seed = sparse.csr_array((list(counted.values()), where), (len(orders), len(seeds)), float)
    model = _Model(list(orders), players)

    weights = by_seed @ np.ones(len(seeds))
    fitted = model.fit(weights, np.zeros(players), np.eye(players))
    if len(seeds) < 2:
        return Ratings(fitted * POINTS, np.full(players, np.inf), np.full((players,) * 2, np.inf))
    covariance = linalg.inv(model.curvature(fitted, weights))
    scale = linalg.cholesky(covariance, lower=True)
    rng, n = np.random.default_rng(0), len(seeds)
    draws = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(RESAMPLES))
    resampled = np.cov([model.fit(by_seed @ draw, fitted, scale) for draw in draws], rowvar=False)

    # Resampling few seeds understates the spread, hence Student's factor. It finds none at all for
    # a player who never lost, hence the model's own spread as a floor.
    centre = np.eye(players) - 1 / players
    spreads = [
        resampled * n / (n - 1) * stats.t.ppf(0.975, n - 1) ** 2,
        centre @ covariance @ centre * stats.norm.ppf(0.975) ** 2,
    ]
    own = np.max([np.diag(spread) for spread in spreads], axis=0)
    pairs = np.max([np.add.outer(np.diag(s), np.diag(s)) - 2 * s for s in spreads], axis=0)
    return Ratings(fitted * POINTS, np.sqrt(own) * POINTS, np.sqrt(pairs.clip(0)) * POINTS)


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

    def fit(self, weights: Array, start: Array, scale: Array) -> Array:
        """`scale` stretches the search so that the loss is about round, which takes few steps."""

        def stretched(step: Array) -> tuple[float, Array]:
            value, slope = self.loss(start + scale @ step, weights)
            return value, scale.T @ slope

        tolerances = {"ftol": 1e-14, "gtol": 1e-6}
        zero = np.zeros(self.players)
        found = optimize.minimize(stretched, zero, jac=True, method="L-BFGS-B", options=tolerances)
        logs = start + scale @ found.x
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
