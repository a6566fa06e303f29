"""One budget of time for an episode, spread over its searches."""

import contextlib
import sys
import time
from collections.abc import Iterator

from numba.core import event

from covey.core.jit import Array

#: Without `seconds`, time is counted in the searches' work, so that a seed gives the same plans.
USUAL_SECONDS, WORK_A_SECOND = 120, 8e6
_FIRST_SHARE, _CALM_SHARE = 0.25, 0.7  # of what is left
_HURRY = 1.5  # an early repair helps more trains than a late one
_SECONDS_BETWEEN_LINES = 15


class Budget:
    """`seconds` of wall time, or else the usual amount of work."""

    def __init__(self, seconds: float | None, progress: bool) -> None:
        self.total = seconds or USUAL_SECONDS
        self._clocked, self._progress = seconds is not None, progress
        self._spent = self._searched = self._real = self._said = 0.0
        self._last_search = 0

    @contextlib.contextmanager
    def running(self, work: Array) -> Iterator[None]:
        """Time is spent within it. `work` (1,) is the count that searches add to."""
        work[0], self._work, self._compiling = 0, work, event.TimingListener()
        self._began = time.perf_counter()
        with event.install_listener("numba:compiler_lock", self._compiling):
            yield
        self._spent, self._real = self.spent(), self._real + self._elapsed()
        del self._work  # which belongs to the thread

    def _elapsed(self) -> float:
        """Without compiling, which would leave a first use no time to search."""
        compiling = self._compiling.duration if self._compiling.done else 0.0
        return time.perf_counter() - self._began - compiling

    def spent(self) -> float:
        more = self._elapsed() if self._clocked else int(self._work[0]) / WORK_A_SECOND
        return self._spent + more

    def grant(self, now: int, end: int, calm: bool) -> float:
        """The time for a search in step `now`, if the last train is to arrive in step `end`.

        In a `calm` episode few repairs are to be expected.
        """
        left, since = self.total - self.spent(), now - self._last_search
        steps, self._last_search = max(end - now, 1), now
        if not now:
            return _FIRST_SHARE * left
        if calm:
            return _CALM_SHARE * left
        # Following and mending the plan cannot be left out, so their time is kept back.
        left -= (self.spent() - self._searched) * min(steps / now, 10) / 2
        return left * min(_HURRY * since / steps, _FIRST_SHARE)

    def note_search(self, seconds: float, extra: bool) -> None:
        """An `extra` search was asked for by its iterations, and takes no time from the others."""
        self._searched += seconds
        self.total += seconds * extra

    def report(self, now: int, end: int) -> None:
        """Say now and then, on standard error, that the planner is at work."""
        real = self._real + self._elapsed()
        if self._progress and real - self._said >= _SECONDS_BETWEEN_LINES:
            used, self._said = self.spent() / self.total, real
            line = f"planner: step {now} of {end}, {real:.0f} s, {used:.0%} of its budget"
            print(line, file=sys.stderr)
