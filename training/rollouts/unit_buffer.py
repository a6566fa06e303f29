"""Units' decisions as flat arrays, chained from step to step as units come and go."""

from typing import Any, NamedTuple

import numpy as np
import tree
from ray.rllib.core.columns import Columns

from covey.core.choices import GONE
from covey.core.jit import Array
from covey.training.rollouts.buffer import ENDED, NO_ROW, OPEN


class Units(NamedTuple):
    """The n units of N agents."""

    worlds: Array  # (N,)
    agents: Array  # (N,)
    owners: Array  # (n,) among the N
    numbers: Array  # (n,) its row in its agent's table


class UnitBuffer:
    """Its tables are like a RolloutBuffer's. `shape` is (worlds, agents, most units)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        #: For each row of each agent's next table, the decision that leads to it.
        self._leading = np.full(shape, NO_ROW)
        self._open = np.zeros(shape[:2], np.bool_)
        self._parts: list[dict[str, Any]] = []
        self._links: list[tuple[Array, Array]] = []
        self._size = 0

    def has_open(self) -> Array:
        """Which agents (W, A) have a unit whose next observation is still to come."""
        return self._open

    def decide(self, units: Units, columns: dict[str, Any], onward: Array, rewards: Array) -> None:
        """`onward` (n,) is each unit's row in its agent's next table, or GONE."""
        outcome = {Columns.REWARDS: rewards.astype(np.float32)}
        rows = self._append(units, columns | outcome | {"successors": np.full(len(onward), ENDED)})
        owners = units.owners[going := onward != GONE]
        at = units.worlds[owners], units.agents[owners]
        self._leading[(*at, onward[going])], self._open[at] = rows[going], True

    def cut(self, rows: Array, units: Units) -> None:
        """End these units' chains at `rows`, whose values stand in for the rest."""
        columns = tree.map_structure(
            lambda array: np.zeros((len(rows), *array.shape[1:]), array.dtype), self._parts[0]
        )
        columns[Columns.OBS]["observation"], columns["successors"][:] = rows, OPEN
        self._append(units, columns)

    def _append(self, units: Units, columns: dict[str, Any]) -> Array:
        rows = np.arange(self._size, self._size + len(units.owners))
        earlier = self._leading[
            units.worlds[units.owners], units.agents[units.owners], units.numbers
        ]
        self._links.append((earlier[earlier != NO_ROW], rows[earlier != NO_ROW]))
        self._leading[units.worlds, units.agents] = NO_ROW
        self._open[units.worlds, units.agents] = False
        self._parts.append(columns)
        self._size += len(rows)
        return rows

    def take(self) -> dict[str, Any] | None:
        """The table so far. Every chain must have ended or been cut."""
        if not self._size:
            return None
        table = tree.map_structure(lambda *parts: np.concatenate(parts), *self._parts)
        for earlier, later in self._links:
            table["successors"][earlier] = later
        self._parts, self._links, self._size = [], [], 0
        return table
