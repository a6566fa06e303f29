"""Finished episodes as rows of positions, and the training targets that are made from them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import psutil

from covey.core.game import ACTING, Game
from covey.core.jit import Array, kernel
from covey.core.state_ops import count_bytes, join_rows, map_leaves, put_rows, take_rows
from covey.policies.search.models import Observed, has_future, observed

VERSION = 2
MEMORY_SHARE = 0.25  # a checkpoint makes two more copies


class Steps(NamedTuple):
    """Whole episodes, one after another. The last row of each is its final State, with no move."""

    state: Any  # a State of the full game, or what is Observed of one
    actions: Array  # (n, A, U) what every agent did
    policy: Array  # (n, A, U, K) what its prior should learn; zeros for nothing
    reward: Array  # (n, T)
    outcome: Array  # (n, T) the discounted sum of the rewards from here on
    left: Array  # (n,) moves to the end of the episode


class Storage:
    """Keeps positions as States, or as observations where those are smaller and will do."""

    def __init__(self, game: Game[Any], by_mover: bool, needs_states: bool) -> None:
        self.game, self.by_mover, state = game, by_mover, game.allocate(1)
        slots = len(game.agents) * game.units
        views = [g.observation_space.low.nbytes * (by_mover or len(g.agents)) for g in game.groups]
        seen = sum(views) + slots * game.choices + len(game.agents)
        self.observes = seen < count_bytes(state) and not (needs_states or game.symmetries)
        targets = 4 * (slots * (1 + game.choices) + 2 * len(game.teams)) + 8
        self.step_bytes = (seen if self.observes else count_bytes(state)) + targets

    def stored(self, positions: Any) -> Any:
        if isinstance(positions, Observed) and not self.observes:
            raise ValueError(
                "the checkpoint holds observations, which cannot be searched again; leave out "
                "reanalyze_share"
            )
        return self.observed(positions) if self.observes else positions

    def observed(self, positions: Any) -> Observed:
        is_seen = isinstance(positions, Observed)
        return positions if is_seen else observed(self.game, positions, self.by_mover)

    def require_room(self, capacity: int) -> None:
        room = int(MEMORY_SHARE * psutil.virtual_memory().total)
        if capacity * self.step_bytes > room:
            raise ValueError(
                f"replay_capacity={capacity:,} needs {capacity * self.step_bytes / 2**30:.1f} GB "
                f"in {self.game.id}, more than a quarter of this machine's memory; give at most "
                f"{room // self.step_bytes:,}"
            )


class ReplayBuffer:
    """A ring of the latest `capacity` rows. Old rows go first, so none outlives its future."""

    def __init__(self, storage: Storage, capacity: int) -> None:
        storage.require_room(capacity)
        self.storage, self.game, self.capacity = storage, storage.game, capacity
        self.steps: Steps | None = None
        self.size = self.next = 0

    def add(self, steps: Steps) -> None:
        # Episodes without a move could push out every row that `draw` may take.
        moved = steps.left > 0
        if not (kept := moved | np.roll(moved, 1)).all():
            steps = take_rows(steps, np.flatnonzero(kept))
        count = min(len(steps.left), self.capacity)
        steps = steps._replace(state=self.storage.stored(steps.state))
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
        rows, again = np.empty(count, np.int64), np.ones(count, np.bool_)
        while again.any():
            rows[again] = rng.integers(self.size, size=np.count_nonzero(again))
            again = self.steps.left[rows] == 0
        return rows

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
        value_of: Callable[[Observed], Array],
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
        rest = value_of(self.storage.observed(take_rows(steps.state, later))) - steps.outcome[later]
        value = steps.outcome[flat] + (gamma**ahead)[:, None] * rest

        state, policy, actions = take_rows(steps.state, flat), steps.policy[at], steps.actions[at]
        drawn = rng.integers(1 + len(game.symmetries), size=len(rows))
        for symmetry, image in enumerate(map(np.array, game.symmetries)):
            own = drawn == symmetry + 1
            game._transform(state, np.flatnonzero(own.repeat(unroll + 1)), symmetry)
            policy[own], actions[own] = policy[own][..., image.argsort()], image[actions[own]]
        seen = self.storage.observed(state)
        status = seen.status.reshape(*at.shape, -1)
        present, actions = has_future(status), actions[:, :-1] * (status[:, :-1, :, None] == ACTING)
        limits = np.array([game.groups[group].choices for group in game.group_of])[:, None]
        actions = np.where(
            past[:, 1:, None, None], rng.integers(limits, size=actions.shape), actions
        )
        views = (np.ascontiguousarray(own[:: unroll + 1]) for own in seen.views)
        return {
            "movers": (status[:, 0] == ACTING).argmax(axis=1),
            "present": present[:, 0].astype(np.float32),
            "views": {group.name: own for group, own in zip(game.groups, views, strict=True)},
            "actions": actions.astype(np.int64),
            "legal": seen.legal.reshape(policy.shape),
            "policy": policy,
            "value": value.reshape(*at.shape, -1).astype(np.float32),
            "reward": steps.reward[at[:, :-1]],
            "known": ~(past & present.any(axis=2)),
        }


class EpisodeBuffer:
    """Collects the moves of running worlds, and gives out episodes once they are whole."""

    def __init__(self, storage: Storage, worlds: int, gamma: float) -> None:
        self._stored, self._gamma = storage.stored, gamma
        self._episode = np.arange(worlds)  # each world's present one
        self._started = worlds
        self._parts: list[tuple[Array, Steps]] = []
        self._whole: list[Array] = []
        self._dropped: list[Array] = []

    def move(self, rows: Array, before: Any, actions: Array, policy: Array, reward: Array) -> None:
        """The arguments have a row for each of `rows`."""
        steps = Steps(self._stored(before), actions.astype(np.int32), policy, reward, reward, rows)
        self._parts.append((self._episode[rows], steps))

    def end(self, rows: Array, final: Any, kept: Array | None = None) -> None:
        """An episode that is not `kept` is forgotten."""
        self._dropped.append(self._episode[rows[:0] if kept is None else rows[~kept]])
        _, last = self._parts[-1]
        blanks = (np.zeros((len(rows), *a.shape[1:]), a.dtype) for a in last[1:])
        self._parts.append((self._episode[rows], Steps._make((self._stored(final), *blanks))))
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
