"""Episodes under way, and which of the finished ones a mean may be taken over.

Of many worlds, the short episodes end first. So episodes are chosen for a mean by when they began,
which says nothing of how they went, and never by when they ended.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GAME_RESULTS
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds

Key = tuple[str, ...]
#: Columns with a row for each finished episode. NaN is no value.
Figures = dict[Key, Array]

#: When an episode began, in steps of all worlds, how many it lasted, and in which world.
START, TICKS, WORLD = ("start",), ("ticks",), ("world",)
LENGTH, RETURNS, AGENT_STEPS = ("length",), ("returns",), ("agent_steps",)


def count_of(figures: Figures) -> int:
    return len(figures[START]) if figures else 0


def joined(parts: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.concatenate(
            [p[name] if name in p else np.full(count_of(p), np.nan) for p in parts if p]
        )
        for name in names
    }


def _rows(figures: Figures, rows: Any) -> Figures:
    return {name: column[rows] for name, column in figures.items()}


def _by_start(figures: Figures) -> Figures:
    return figures and _rows(figures, np.lexsort((figures[WORLD], figures[START])))


def latest(parts: Sequence[Figures], count: int) -> Figures:
    return _rows(joined(parts), slice(-count, None))


class SampleStats:
    """The steps, the time and the number of finished episodes of one call of `sample`."""

    def __init__(self, agents: int) -> None:
        self.env_steps = self.episodes = self.ticks = 0
        self.agent_steps = np.zeros(agents, np.int64)
        self.started = time.perf_counter()
        self.seconds: dict[Key, list[float]] = defaultdict(list)

    @contextlib.contextmanager
    def timed(self, *key: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[key].append(time.perf_counter() - started)


class RunningEpisodes:
    """Worlds that restart: for ever, or until `count` episodes have begun."""

    def __init__(self, worlds: Worlds, count: int | None) -> None:
        self.worlds = worlds
        self.running = worlds.count
        self.ticks = 0
        self._unstarted = None if count is None else count - worlds.count
        self._lengths = np.zeros(worlds.count, np.int64)
        self._agent_steps = np.zeros(worlds.returns.shape, np.int64)
        self._finished: list[Figures] = []

    def count_step(self, stats: SampleStats, stepped: Array, asked: Array) -> None:
        """Count an env step in the worlds `stepped` (W,), and one for each agent `asked` (W, A)."""
        self.ticks += 1
        self._lengths += stepped
        self._agent_steps += asked
        stats.ticks += 1
        stats.env_steps += int(np.count_nonzero(stepped))
        stats.agent_steps += asked.sum(axis=0)

    def end(self, stats: SampleStats, rows: Array, more: Figures | None = None) -> Array:
        """Note the episodes that ended in `rows`, and return the rows that start another."""
        worlds = self.worlds
        # One in which no agent was asked still counts, or a sample of such would never be full.
        stats.env_steps += int(np.count_nonzero(self._lengths[rows] == 0))
        stats.episodes += len(rows)
        figures: Figures = {
            START: self.ticks - worlds.lengths[rows],
            TICKS: worlds.lengths[rows],
            WORLD: rows,
            LENGTH: np.maximum(self._lengths[rows], 1),
            RETURNS: worlds.returns[rows],
            AGENT_STEPS: self._agent_steps[rows],
        }
        for name, values in worlds.game.metrics(take_rows(worlds.state, rows)).items():
            figures[GAME_RESULTS, name] = values
        self._finished.append(figures | (more or {}))
        self._lengths[rows], self._agent_steps[rows] = 0, 0

        again = rows[: self._unstarted]
        if self._unstarted is not None:
            self._unstarted -= len(again)
        self.running -= len(rows) - len(again)
        with stats.timed(keys.ENV_RESET_TIMER):
            worlds.reset(again)
        return again

    def take_settled(self, recent: Figures | None = None) -> Figures:
        """In order of start, the episodes that began so long ago that a long one would be over.

        Long is the longest among those that wait here and the `recent` ones.
        """
        figures = _by_start(joined(self._finished))
        settled = count_of(figures)
        if self.running and figures:
            longest = max(int(part[TICKS].max()) for part in (figures, recent) if part)
            oldest = int(self.worlds.lengths[~self.worlds.over].max())
            last_start = self.ticks - max(longest, oldest + 1)
            settled = int(np.searchsorted(figures[START], last_start, side="right"))
        self._finished = [_rows(figures, slice(settled, None))][: count_of(figures) - settled]
        return _rows(figures, slice(settled)) if settled else {}
