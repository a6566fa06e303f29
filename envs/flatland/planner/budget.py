"""One budget of time for an episode, spread over its searches."""

import sys
import time

from covey.core.jit import Array

#: Without `seconds`, time is counted in the searches' work, so that a seed gives the same plans.
USUAL_SECONDS, WORK_A_SECOND = 120, 8e6
_FIRST_SHARE, _CALM_SHARE = 0.25, 0.7  # of what is left
_HURRY = 1.5  # an early repair helps more trains than a late one
_SECONDS_BETWEEN_LINES = 15


class Budget:
    """The time that is spent between `start` and `stop`, out of `seconds`."""

    def __init__(self, seconds: float | None, progress: bool) -> None:
        self.total, self._clocked, self._progress = (
            seconds or USUAL_SECONDS,
            bool(seconds),
            progress,
        )
        self._spent = self._searched = self._real = self._said = 0.0
        self._last_search = 0

    def start(self, work: Array) -> None:
        """`work` (1,) is the count that searches add to."""
        self._work, self._began = work, time.perf_counter()
        work[0] = 0

    def stop(self) -> None:
        self._spent = self.spent()
        self._real += time.perf_counter() - self._began
        del self._work  # which belongs to the thread

    def spent(self) -> float:
        if self._clocked:
            return self._spent + time.perf_counter() - self._began
        return self._spent + int(self._work[0]) / WORK_A_SECOND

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
        real = self._real + time.perf_counter() - self._began
        if self._progress and real - self._said >= _SECONDS_BETWEEN_LINES:
            used, self._said = self.spent() / self.total, real
            line = f"planner: step {now} of {end}, {real:.0f} s, {used:.0%} of its budget"
            print(line, file=sys.stderr)
