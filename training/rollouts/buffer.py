"""Agents' decisions as flat arrays, and their advantages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tree
from ray.rllib.core.columns import Columns

from covey.core.jit import Array, kernel

ENDED = -1  # in `successors`: the agent terminated
OPEN = -2  # in `successors`: not a step to learn from, but only there for its value
NO_ROW = -1


@dataclass
class Rollout:
    """What the array runner returns in place of a list of episodes.

    For each policy it has one or more tables with a row for each decision, oldest first. Beside
    RLlib's columns, "successors" has the row of the same agent's next observation. With
    memory, each row has the state before it. With a central critic, tables share their states.
    """

    tables: list[tuple[str, dict[str, Any]]]
    env_step_count: int
    agent_step_count: int
    #: Whether a row is the decision of one unit, and not of a whole agent.
    by_unit: bool = False

    def __len__(self) -> int:
        return self.env_step_count

    def env_steps(self) -> int:
        return self.env_step_count

    def agent_steps(self) -> int:
        return self.agent_step_count


class RolloutBuffer:
    """Chains the decisions of some agents, each with the reward up to that agent's next one."""

    def __init__(self, worlds: int, agents: int) -> None:
        self._latest = np.full((worlds, agents), NO_ROW)
        self._parts: list[dict[str, Any]] = []
        self._links: list[tuple[Array, Any, Array]] = []  # rows, their successors, their rewards
        self._size = 0

    def has_open(self) -> Array:
        """Which agents (W, A) have a decision whose outcome is not yet known."""
        return self._latest != NO_ROW

    def decide(self, worlds: Array, agents: Array, columns: dict[str, Any], owed: Array) -> None:
        self._latest[worlds, agents] = self._append(worlds, agents, columns, owed)

    def cut(self, worlds: Array, agents: Array, inputs: dict[str, Any], owed: Array) -> None:
        """End these agents' chains at the critic's `inputs`, whose value stands in for the rest."""
        columns = tree.map_structure(
            lambda array: np.zeros((len(worlds), *array.shape[1:]), array.dtype), self._parts[0]
        )
        self._append(worlds, agents, columns | inputs, owed)
        self._latest[worlds, agents] = NO_ROW

    def terminate(self, worlds: Array, agents: Array, owed: Array) -> None:
        self._link(worlds, agents, np.full(len(worlds), ENDED), owed)
        self._latest[worlds, agents] = NO_ROW

    def _append(self, worlds: Array, agents: Array, columns: dict[str, Any], owed: Array) -> Array:
        rows = np.arange(self._size, self._size + len(worlds))
        self._size += len(worlds)
        self._parts.append(columns)
        self._link(worlds, agents, rows, owed)
        return rows

    def _link(self, worlds: Array, agents: Array, successors: Array, owed: Array) -> None:
        # Reward from before an agent's first decision stays owed, and goes to that decision.
        known = self._latest[worlds, agents] != NO_ROW
        at = worlds[known], agents[known]
        self._links.append((self._latest[at], successors[known], owed[at]))
        owed[at] = 0

    def still_open(self, column: str) -> Array:
        """Straight after `take`: `column` of the decisions that stayed."""
        return self._parts[0][column]

    def take(self) -> dict[str, Any] | None:
        """The table so far. Decisions that are still open also stay, to head the next table."""
        if not self._size:
            return None
        columns = tree.map_structure(lambda *parts: np.concatenate(parts), *self._parts)
        successors, rewards = np.full(self._size, OPEN), np.zeros(self._size, np.float32)
        for rows, following, earned in self._links:
            successors[rows], rewards[rows] = following, earned
        waiting = self.has_open()
        kept = self._latest[waiting]
        self._parts = [tree.map_structure(lambda array: array[kept], columns)]
        self._latest[waiting] = np.arange(len(kept))
        self._links, self._size = [], len(kept)
        return columns | {"successors": successors, Columns.REWARDS: rewards}


@kernel
def advantages(
    values: Array, rewards: Array, successors: Array, gamma: float, lambda_: float
) -> Array:
    """Generalised advantage estimates. As in RLlib, a discount is one decision of the agent."""
    estimates = np.zeros(len(values), np.float32)
    for row in range(len(values) - 1, -1, -1):
        following = successors[row]
        if following == ENDED:
            estimates[row] = rewards[row] - values[row]
        elif following != OPEN:
            onward = values[following] + lambda_ * estimates[following]
            estimates[row] = rewards[row] + gamma * onward - values[row]
    return estimates
