"""Many worlds of one game, stepped together as arrays."""

import contextlib
import itertools
import math
from typing import Any

import numpy as np

from covey.core.game import ACTING, WAITING, Game
from covey.core.jit import Array, kernel
from covey.core.options import check_seed, short_repr
from covey.core.rng import next_seeds
from covey.core.state_ops import count_rows

_ALIGNMENT = 64


class Worlds:
    """`count` running episodes, with their returns so far. Nothing restarts by itself.

    Each world draws its episodes from a stream of its own, which depends on `seed` and the
    world's number, but not on `count`. `seeds` names the first episodes outright.
    """

    def __init__(
        self, game: Game[Any], count: int, seed: int | None = None, seeds: Any = None
    ) -> None:
        if not isinstance(game, Game):
            raise ValueError(
                f"Worlds takes a Game, not {short_repr(game)}; make one with make_game"
            )
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"count must be at least 1, and an integer, not {short_repr(count)}")
        self.game = game
        self.count = count
        self.state = game.allocate(count)
        self.returns = np.zeros((count, len(game.agents)))
        self.lengths = np.zeros(count, np.int64)
        entropy = None if seed is None else check_seed(seed)
        self._rng = np.random.SeedSequence(entropy).generate_state(count, np.uint64)
        self._viewing = Viewing(game, count, np.arange(len(game.agents)))
        #: Which episodes have ended. Marking one here ends it from outside the rules.
        self.over = np.ones(count, np.bool_)
        self.reset(seeds=seeds)

    def reset(self, rows: Any = None, seeds: Any = None) -> None:
        """Start new episodes in `rows` (default: all), from `seeds` or the worlds' own streams."""
        rows = self._rows(slice(None) if rows is None else rows)
        self.game.reset(self.state, rows, next_seeds(self._rng, rows) if seeds is None else seeds)
        self.returns[rows] = 0
        self.lengths[rows] = 0
        self.over[rows] = False

    def _rows(self, given: Any) -> Array:
        """The worlds that `given` picks, as a numpy index of one axis would."""
        everyone = np.arange(self.count)
        with contextlib.suppress(IndexError, TypeError, ValueError):
            if (rows := everyone[[*given] if isinstance(given, tuple) else given]).ndim == 1:
                return rows
        raise ValueError(
            f"rows must be a list of worlds from 0 to {self.count - 1}, such as [0], not "
            f"{short_repr(given)}; give any seeds as seeds=[...]"
        )

    def step(self, actions: Any) -> tuple[Array, Array]:
        """Take `actions` (W, A) or (W, A, U). Return rewards (W, A) and the rows that ended."""
        rewards = self.game.step(self.state, actions)
        ended = _tally(rewards, self.game.status(self.state), self.returns, self.lengths, self.over)
        if len(ended):
            self.game.finish(self.state, ended)
        return rewards, ended

    def observe(self) -> dict[str, Array]:
        """For each group, what all its agents see: (W, agents in the group, *shape)."""
        views = self._viewing.observe(self.state)
        return {
            group.name: seen.reshape(self.count, -1, *seen.shape[1:])
            for group, seen in zip(self.game.groups, views, strict=True)
        }

    def legal(self) -> Array:
        return self.game.legal(self.state)

    def status(self) -> Array:
        return self.game.status(self.state)


class Viewing:
    """Some agents of the first `worlds` worlds, to be observed again and again.

    All views go into one block of memory. The allocator keeps one large block from step to step,
    but hands several back to the system, and getting them again costs more than filling them.
    """

    def __init__(self, game: Game[Any], worlds: int, agents: Array) -> None:
        self.game, self.worlds, self._bytes = game, worlds, 0
        #: The agents of each group that has some among `agents`.
        self.members = [
            own for n in range(len(game.groups)) if len(own := agents[game.group_of[agents] == n])
        ]
        # A call to a kernel can cost more than a group's views, so a game may take several at once.
        mixes = getattr(game, "_mixes_groups", False) and type(game).observe is Game.observe
        runs: list[list[Array]] = []
        for own in self.members:
            if mixes and runs and self._layout(own) == self._layout(runs[-1][0]):
                runs[-1].append(own)
            else:
                runs.append([own])
        #: `members`, with those joined that are observed in one call.
        self.runs = [np.concatenate(run) for run in runs]
        self._parts, self._slices = [], []
        for number, run in enumerate(runs):
            rows = np.concatenate([np.repeat(np.arange(worlds), len(own)) for own in run])
            who = np.concatenate([np.tile(own, worlds) for own in run])
            shape, dtype = self._layout(run[0])
            self._parts.append((rows, who, (len(who), *shape), dtype, self._bytes))
            size = len(who) * math.prod(shape) * dtype.itemsize
            self._bytes += size + -size % _ALIGNMENT
            ends = itertools.accumulate((worlds * len(own) for own in run), initial=0)
            self._slices += [(number, slice(*pair)) for pair in itertools.pairwise(ends)]

    def _layout(self, agents: Array) -> tuple[Any, Any]:
        space = self.game.groups[self.game.group_of[agents[0]]].observation_space
        return space.shape, space.dtype

    def observe(self, state: Any) -> list[Array]:
        """For each of `members`, their views in the first world, then in the second, and so on."""
        views = self.observe_runs(state)
        if len(views) == len(self.members):
            return views
        return [views[number][part] for number, part in self._slices]

    def observe_runs(self, state: Any) -> list[Array]:
        """The same views, joined as `runs` are."""
        if count_rows(state) < self.worlds:
            raise ValueError(f"the state has fewer than {self.worlds} worlds")
        block, views = np.empty(self._bytes, np.uint8), []
        for rows, agents, shape, dtype, start in self._parts:
            views.append(out := np.ndarray(shape, dtype, block, start))
            self.game._run_observe(state, rows, agents, out)
        return views


@kernel
def _tally(rewards: Array, status: Array, returns: Array, lengths: Array, over: Array) -> Array:
    """Add a step to `returns`, `lengths` and `over`, and return the rows that it ended."""
    ended, count = np.empty(len(over), np.int64), 0
    for world in range(len(over)):
        live = False
        for agent in range(status.shape[1]):
            returns[world, agent] += 0 if over[world] else rewards[world, agent]
            live |= status[world, agent] == ACTING or status[world, agent] == WAITING
        lengths[world] += not over[world]
        if not live and not over[world]:
            ended[count], count = world, count + 1
        over[world] |= not live
    return ended[:count]
