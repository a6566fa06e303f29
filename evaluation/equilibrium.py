"""The Nash equilibrium of a zero-sum table."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from covey.core.jit import Array

_SLACK = 1e-7  # of the table's span, and about the solver's own tolerance
_LEAST_WEIGHT = 1e-5  # a smaller one comes of that slack


class Equilibrium(NamedTuple):
    """The chance of each row and of each column, and what the rows then earn."""

    rows: Array
    columns: Array
    value: float


def solve(table: Array) -> Equilibrium:
    """`table` (rows, columns) is what the rows' side earns, and the other side loses.

    Of several equilibria it gives one with every player that any has, so twins share their weight.
    """
    table = np.asarray(table, float)
    scaled = (table - table.min()) / (np.ptp(table) or 1)
    rows, columns = _maximin(scaled), _maximin(-scaled.T)
    rows, columns = _spread(scaled, rows, columns), _spread(-scaled.T, columns, rows)
    return Equilibrium(rows, columns, float(rows @ table @ columns))


def _maximin(table: Array) -> Array:
    """The mixture of rows whose worst column is best. The last variable is what that one pays."""
    count, columns = table.shape
    found = optimize.linprog(
        c=np.r_[np.zeros(count), -1],
        A_ub=np.c_[-table.T, np.ones(columns)],
        b_ub=np.zeros(columns),
        A_eq=[np.r_[np.ones(count), 0]],
        b_eq=[1],
        bounds=[(0, None)] * count + [(None, None)],
    )
    return _tidy(found.x[:count])


def _spread(table: Array, own: Array, other: Array) -> Array:
    """The mean of `own` and, for each best reply to `other` that it lacks, a mixture with that."""
    replies, assured, mixtures = table @ other, (own @ table).min(), [own]
    for row in np.flatnonzero((replies >= replies.max() - _SLACK) & (own == 0)):
        found = optimize.linprog(
            c=-np.eye(len(own))[row],
            A_ub=-table.T,
            b_ub=np.full(len(other), -assured),
            A_eq=[np.ones(len(own))],
            b_eq=[1],
        )
        if found.success and found.x[row] > _LEAST_WEIGHT:
            mixtures.append(found.x)
    return _tidy(np.mean(mixtures, axis=0))


def _tidy(weights: Array) -> Array:
    weights = np.where(weights > _LEAST_WEIGHT, weights, 0)
    return weights / weights.sum()
