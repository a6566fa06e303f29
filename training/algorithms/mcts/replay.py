"""Finished episodes as rows of States, and the training targets that are made from them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array, kernel
from covey.core.state_ops import join_rows, map_leaves, put_rows, take_rows
from covey.policies.search.models import inputs_of, open_choices, present_agents

VERSION = 1


class Steps(NamedTuple):
    """Whole episodes, one after another. The last row of each is its final State, with no move."""

    state: Any  # of the full game
    actions: Array  # (n, A, U) what every agent did
    policy: Array  # (n, A, U, K) what its prior should learn; zeros for nothing
    reward: Array  # (n, T)
    outcome: Array  # (n, T) the discounted sum of the rewards from here on
    left: Array  # (n,) moves to the end of the episode


class ReplayBuffer:
    """A ring of the latest `capacity` rows. Old rows go first, so none outlives its future."""

    def __init__(self, game: Game[Any], capacity: int, by_mover: bool = False) -> None:
        self.game, self.capacity, self.by_mover = game, capacity, by_mover
        self.steps: Steps | None = None
        self.size = self.next = 0

    def add(self, steps: Steps) -> None:
        count = min(len(steps.left), self.capacity)
        if self.steps is None:
            self.steps = map_leaves(
                lambda a: np.zeros((self.capacity, *a.shape[1:]), a.dtype), steps
            )
        rows = (self.next + np.arange(count)) % self.capacity
        put_rows(self.steps, rows, map_leaves(lambda array: array[-count:], steps))
        self.next, self.size = (
            (self.next + count) % self.capacity,
            min(self.size + count, self.capacity),
        )

    def get_state(self) -> dict[str, Any]:
        oldest_first = (self.next - self.size + np.arange(self.size)) % self.capacity
        return {"version": VERSION, "steps": self.steps and take_rows(self.steps, oldest_first)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.size, self.next = None, 0, 0
        if state["steps"] is not None:
            self.add(state["steps"])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Random rows from which a move was made."""
        assert self.steps is not None
        return rng.choice(np.flatnonzero(self.steps.left[: self.size]), count)

    def unrolled(self, rows: Array, unroll: int) -> tuple[Array, Array]:
        """The rows (n, unroll + 1) that follow `rows`, and which lie past their episode's end.

        Those stand at the episode's final row.
        """
        assert self.steps is not None
        ahead, left = np.arange(unroll + 1), self.steps.left[rows, None]
        return (rows[:, None] + np.minimum(ahead, left)) % self.capacity, ahead > left

    def batch(
        self,
        rows: Array,
        unroll: int,
        n_step: int | None,
        gamma: float,
        value_of: Callable[[Any], Array],
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Inputs at `rows`, and targets there and for `unroll` steps after.

        Past a termination the game is absorbing: any action, no reward, no value, no policy to
        learn. Past a truncation nothing is known, and "known" is 0.
        """
        game, steps = self.game, self.steps
        assert steps is not None
        at, past = self.unrolled(rows, unroll)
        flat = at.ravel()
        ahead = steps.left[flat] if n_step is None else np.minimum(steps.left[flat], n_step)
        later = (flat + ahead) % self.capacity
        rest = value_of(take_rows(steps.state, later)) - steps.outcome[later]
        value = steps.outcome[flat] + (gamma**ahead)[:, None] * rest

        state = take_rows(steps.state, flat)
        present = present_agents(game, state).reshape(*at.shape, -1)
        limits = np.array([game.groups[group].choices for group in game.group_of])[:, None]
        actions = steps.actions[at[:, :-1]]
        actions = np.where(
            past[:, 1:, None, None], rng.integers(limits, size=actions.shape), actions
        )
        views, movers = inputs_of(game, state, np.arange(len(rows)) * (unroll + 1), self.by_mover)
        return {
            "movers": movers,
            "present": present[:, 0].astype(np.float32),
            "views": {group.name: own for group, own in zip(game.groups, views, strict=True)},
            "actions": actions.astype(np.int64),
            "legal": open_choices(game, state).reshape(*at.shape, *steps.policy.shape[1:]),
            "policy": steps.policy[at],
            "value": value.reshape(*at.shape, -1).astype(np.float32),
            "reward": steps.reward[at[:, :-1]],
            "known": ~(past & present.any(axis=2)),
        }


class EpisodeBuffer:
    """Collects the moves of running worlds, and gives out episodes once they are whole."""

    def __init__(self, worlds: int, gamma: float) -> None:
        self._gamma = gamma
        self._episode = np.arange(worlds)  # each world's present one
        self._started = worlds
        self._parts: list[tuple[Array, Steps]] = []
        self._whole: list[Array] = []
        self._dropped: list[Array] = []

    def move(self, rows: Array, before: Any, actions: Array, policy: Array, reward: Array) -> None:
        """The arguments have a row for each of `rows`."""
        steps = Steps(before, actions.astype(np.int32), policy, reward, reward, rows)
        self._parts.append((self._episode[rows], steps))

    def end(self, rows: Array, final: Any, kept: Array | None = None) -> None:
        """An episode that is not `kept` is forgotten."""
        self._dropped.append(self._episode[rows[:0] if kept is None else rows[~kept]])
        _, last = self._parts[-1]
        blanks = (np.zeros((len(rows), *a.shape[1:]), a.dtype) for a in last[1:])
        self._parts.append((self._episode[rows], Steps._make((final, *blanks))))
        self._whole.append(self._episode[rows])
        self._episode[rows] = self._started + np.arange(len(rows))
        self._started += len(rows)

    def take(self) -> Steps | None:
        if not self._whole:
            return None
        episode = np.concatenate([numbers for numbers, _ in self._parts])
        steps = join_rows([part for _, part in self._parts])
        whole = np.isin(episode, np.concatenate(self._whole))
        waiting = np.flatnonzero(~whole)
        whole &= ~np.isin(episode, np.concatenate(self._dropped))
        self._parts = [(episode[waiting], take_rows(steps, waiting))]
        self._whole, self._dropped = [], []
        order = np.flatnonzero(whole)[np.argsort(episode[whole], kind="stable")]
        steps, episode = take_rows(steps, order), episode[order]
        steps.left[:] = np.searchsorted(episode, episode, side="right") - 1 - np.arange(len(order))
        _discount(steps.outcome, steps.left, self._gamma)
        return steps if steps.left.any() else None


@kernel
def _discount(rewards: Array, left: Array, gamma: float) -> None:
    for row in range(len(left) - 2, -1, -1):
        if left[row]:
            for team in range(rewards.shape[1]):
                rewards[row, team] += gamma * rewards[row + 1, team]
