"""The statistics of episodes, and which of the finished ones a mean may be taken over.

Of many worlds, the short episodes end first. So episodes are chosen for a mean by when they began,
which says nothing of how they went, and never by when they ended.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from covey.callbacks.metrics import GAME_RESULTS
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds

Key = tuple[str, ...]
#: Columns with a row for each finished episode. NaN is no value.
EpisodeColumns = dict[Key, Array]

#: When an episode began, in steps of all worlds, how many it lasted, and in which world.
START, TICKS, WORLD = ("start",), ("ticks",), ("world",)
LENGTH, RETURNS, AGENT_STEPS = ("length",), ("returns",), ("agent_steps",)


def count_of(episodes: EpisodeColumns) -> int:
    return len(episodes[START]) if episodes else 0


def joined(parts: Sequence[EpisodeColumns], rows: Any = slice(None)) -> EpisodeColumns:
    """The `rows` of all `parts` together."""
    return {
        name: np.concatenate(
            [p[name] if name in p else np.full(count_of(p), np.nan) for p in parts if p]
        )[rows]
        for name in dict.fromkeys(name for part in parts for name in part)
    }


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


class EpisodeLog:
    """Of worlds that restart: for ever, or until `count` episodes have begun."""

    def __init__(self, worlds: Worlds, count: int | None) -> None:
        self.worlds, self.running, self.time = worlds, worlds.count, 0
        self._unstarted = None if count is None else count - worlds.count
        self._lengths = np.zeros(worlds.count, np.int64)
        self._agent_steps = np.zeros(worlds.returns.shape, np.int64)
        self._finished: list[EpisodeColumns] = []

    def begin(self, rows: Array) -> None:
        self._lengths[rows], self._agent_steps[rows] = 0, 0

    def count_step(self, stats: SampleStats, asked: Array) -> None:
        """As under RLlib's runner, a step in which nobody is `asked` is part of the one before."""
        stepped = asked.any(axis=1)
        self.time += 1
        self._lengths += stepped
        self._agent_steps += asked
        stats.ticks += 1
        stats.env_steps += int(np.count_nonzero(stepped))
        stats.agent_steps += asked.sum(axis=0)

    def end(self, stats: SampleStats, rows: Array, events: EpisodeColumns) -> Array:
        """Note the episodes that ended in `rows`, and return the rows that start another."""
        worlds = self.worlds
        # One in which no agent was asked still counts, or a sample of such would never be full.
        stats.env_steps += int(np.count_nonzero(self._lengths[rows] == 0))
        stats.episodes += len(rows)
        columns: EpisodeColumns = {
            START: self.time - worlds.lengths[rows],
            TICKS: worlds.lengths[rows],
            WORLD: rows,
            LENGTH: np.maximum(self._lengths[rows], 1),
            RETURNS: worlds.returns[rows],
            AGENT_STEPS: self._agent_steps[rows],
        }
        for name, values in worlds.game.metrics(take_rows(worlds.state, rows)).items():
            columns[GAME_RESULTS, name] = values
        self._finished.append(columns | events)

        again = rows[: self._unstarted]
        if self._unstarted is not None:
            self._unstarted -= len(again)
        self.running -= len(rows) - len(again)
        return again

    def take_settled(self, recent: EpisodeColumns | None = None) -> EpisodeColumns:
        """In order of start, the episodes that began so long ago that a long one would be over.

        Long is the longest among those that wait here and the `recent` ones.
        """
        if not (ended := joined(self._finished)):
            return {}
        order = np.lexsort((ended[WORLD], ended[START]))
        settled = len(order)
        if self.running:
            longest = max(int(part[TICKS].max()) for part in (ended, recent) if part)
            oldest = int(self.worlds.lengths[~self.worlds.over].max())
            settled = int((ended[START] <= self.time - max(longest, oldest + 1)).sum())
        self._finished = [joined([ended], order[settled:])] if settled < len(order) else []
        return joined([ended], order[:settled]) if settled else {}
