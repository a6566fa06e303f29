"""`observation="choices"`: a row of features for each unit, and how units settle on actions.

A row is the unit's context, and then equally many features for each of its choices. An agent that
is one unit observes one row. An agent with many observes a table of rows, with zeros below the
last, and each row starts with a header. A Kaggle submission holds this file's text.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel

# The header. Choice k adds `k * row[STRIDE]` to the agent's action number `row[SLOT]`.
SLOT, STRIDE, CLAIMS = range(3)
# From CLAIMS on, for each choice. Place p, which only one unit can take, is FIRST_PLACE + p.
NOT_OFFERED, NO_PLACE, FIRST_PLACE = range(3)
#: In `UnitRewards.successors`: the unit does not go on.
GONE = -1


class ChoiceLayout(NamedTuple):
    """As a dict, it is `Group.network["choices"]`."""

    context: int
    choices: int
    features: int
    #: The most units in an agent's table, or 0 if an agent is one unit.
    units: int = 0

    @property
    def header(self) -> int:
        return CLAIMS + self.choices if self.units else 0

    @property
    def shape(self) -> tuple[int, ...]:
        width = self.header + self.context + self.choices * self.features
        return (self.units, width) if self.units else (width,)


class UnitRewards(NamedTuple):
    """What one step brought to the units of N agents, by their rows in the tables before it."""

    successors: Array  # (N, units) its row in the next table, or GONE
    rewards: Array  # (N, units)
    covered: Array  # (N,) the agent's own reward that these stand for. Its units share any other.
    #: (N, units, K) Above 0 for at most one choice of a unit, a rare and costly one: how often to
    #: take it if it just breaks even. Otherwise a learner soon takes it always or never, for good.
    priors: Array
    temperatures: Array  # (N,) the gain that makes such a choice e times as likely


@kernel
def decide_in_turn(rows: Array, owners: Array, logits: Array, noise: Array) -> tuple[Array, Array]:
    """Each unit's choice (n,), and the choices (n, K) that were still open at its turn.

    `rows` are grouped by `owners`. The next to decide is the unit that would lose most by taking
    its second choice. It takes the open choice with the highest `logits + noise`.
    """
    chosen, regrets = np.zeros(len(rows), np.int64), np.empty(len(rows))
    still_open = np.empty(logits.shape, np.bool_)
    for unit in range(len(rows)):
        for choice in range(logits.shape[1]):
            still_open[unit, choice] = rows[unit, CLAIMS + choice] != NOT_OFFERED
        regrets[unit] = _regret(logits[unit], still_open[unit])
    start = 0
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and owners[stop] == owners[start]:
            stop += 1
        for _ in range(start, stop):
            unit = start
            for other in range(start, stop):
                unit = other if regrets[other] > regrets[unit] else unit
            chosen[unit], regrets[unit] = _best(logits[unit], noise[unit], still_open[unit]), -1.0
            place = rows[unit, CLAIMS + chosen[unit]]
            for other in range(start, stop if place >= FIRST_PLACE else start):
                if regrets[other] >= 0 and _close(rows[other], place, still_open[other]):
                    regrets[other] = _regret(logits[other], still_open[other])
        start = stop
    return chosen, still_open


@helper
def _regret(logits: Array, still_open: Array) -> float:
    best = second = -np.inf
    for choice in range(len(logits)):
        if still_open[choice]:
            best, second = max(best, logits[choice]), max(second, min(best, logits[choice]))
    return best - second if second > -np.inf else np.inf


@helper
def _best(logits: Array, noise: Array, still_open: Array) -> int:
    """A unit with no choice left takes its first, which is then marked as open."""
    best, most = 0, -np.inf
    for choice in range(len(logits)):
        if still_open[choice] and logits[choice] + noise[choice] > most:
            best, most = choice, logits[choice] + noise[choice]
    still_open[best] = True
    return best


@helper
def _close(row: Array, place: float, still_open: Array) -> bool:
    closed = False
    for choice in range(len(still_open)):
        if row[CLAIMS + choice] == place:
            still_open[choice], closed = False, True
    return closed


def unit_rows(tables: Array) -> tuple[Array, Array, Array]:
    """The rows of `tables` (N, units, width) that hold a unit, each with its table and number."""
    owners, numbers = np.nonzero(tables[:, :, STRIDE])
    return tables[owners, numbers].astype(np.float32, copy=False), owners, numbers


def joint_actions(rows: Array, owners: Array, chosen: Array, shape: tuple[int, int]) -> Array:
    """The actions (N, U) of agents whose units have `chosen`."""
    actions, (slots, strides) = np.zeros(shape, np.int64), rows[:, :CLAIMS].astype(np.int64).T
    np.add.at(actions, (owners, slots), chosen * strides)
    return actions
