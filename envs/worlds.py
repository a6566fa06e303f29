"""The batch face: many worlds of one game, stepped together as arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.envs.game import ACTING, WAITING, Game
from covey.envs.kernels import Array, kernel, next_seeds
from covey.envs.options import check_seed

_ALIGNMENT = 64


class Worlds:
    """`count` running episodes, with their returns so far. Nothing restarts by itself.

    Each world draws its episodes from a stream of its own, which depends on `seed` and the
    world's number, but not on `count`. `seeds` names the first episodes outright.
    """

    def __init__(
        self, game: Game[Any], count: int, seed: int | None = None, seeds: Any = None
    ) -> None:
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        self.game = game
        self.count = count
        self.state = game.allocate(count)
        self.returns = np.zeros((count, len(game.agents)))
        self.lengths = np.zeros(count, np.int64)
        entropy = None if seed is None else check_seed(seed)
        self._rng = np.random.SeedSequence(entropy).generate_state(count, np.uint64)
        self._pairs = [
            (np.repeat(np.arange(count), len(group.agents)), np.tile(group.agents, count))
            for group in game.groups
        ]
        self._over = np.ones(count, np.bool_)
        self.reset(seeds=seeds)

    def reset(self, rows: Any = None, seeds: Any = None) -> None:
        """Start new episodes in `rows` (default: all), from `seeds` or the worlds' own streams."""
        rows = np.arange(self.count) if rows is None else np.arange(self.count)[rows]
        self.game.reset(self.state, rows, next_seeds(self._rng, rows) if seeds is None else seeds)
        self.returns[rows] = 0
        self.lengths[rows] = 0
        self._over[rows] = False

    def step(self, actions: Any) -> tuple[Array, Array]:
        """Take `actions` (W, A) or (W, A, U). Return rewards (W, A) and the rows that ended."""
        rewards = self.game.step(self.state, actions)
        ended = _tally(
            rewards, self.game.status(self.state), self.returns, self.lengths, self._over
        )
        if len(ended):
            self.game.finish(self.state, ended)
        return rewards, ended

    def observe(self) -> dict[str, Array]:
        """For each group, what all its agents see: (W, agents in the group, *shape)."""
        views = observe_together(self.game, self.state, self._pairs)
        return {
            group.name: seen.reshape(self.count, -1, *seen.shape[1:])
            for group, seen in zip(self.game.groups, views, strict=True)
        }

    def legal(self) -> Array:
        return self.game.legal(self.state)

    def status(self) -> Array:
        return self.game.status(self.state)


def observe_together(game: Game[Any], state: Any, pairs: Sequence[tuple[Any, Any]]) -> list[Array]:
    """`game.observe` for each of `pairs` of worlds and agents, in one block of memory.

    The allocator keeps one large block from step to step, but hands several back to the system,
    and getting them again costs more than filling them.
    """
    if len(pairs) == 1:
        return [game.observe(state, *pairs[0])]
    spaces = [game.groups[game.group_of[agents[0]]].observation_space for _, agents in pairs]
    sizes = [len(p[1]) * s.low.nbytes for p, s in zip(pairs, spaces, strict=True)]
    starts = [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
    block, views = np.empty(starts[-1], np.uint8), []
    for (worlds, agents), space, start in zip(pairs, spaces, starts, strict=False):
        out: Array = np.ndarray((len(agents), *space.shape), space.dtype, block, start)
        views.append(game.observe(state, worlds, agents, out))
    return views


@kernel
def _tally(rewards: Array, status: Array, returns: Array, lengths: Array, over: Array) -> Array:
    """Add a step to `returns`, `lengths` and `over`, and return the rows that it ended."""
    ended, count = np.empty(len(over), np.int64), 0
    for world in range(len(over)):
        live = False
        for agent in range(status.shape[1]):
            returns[world, agent] += rewards[world, agent]
            live |= status[world, agent] == ACTING or status[world, agent] == WAITING
        lengths[world] += not over[world]
        if not live and not over[world]:
            ended[count], count = world, count + 1
        over[world] = not live
    return ended[:count]
