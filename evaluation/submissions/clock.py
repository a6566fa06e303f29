"""A submission's time: its own work and sleep, but not its waiting for a CPU that others hold."""

import contextlib
import os
import signal
import time
from pathlib import Path

from covey.evaluation.submissions.bot_runtime.family import Family, fields_of, ids_in, stat_of

#: Between looks at /proc within a turn. Shorter turns are not worth a look, and count in full.
LOOK_SECONDS = 0.025
_LONGEST_UNSEEN = 0.5
_OWN = "/proc/thread-self/schedstat"
_PEAK = b"VmHWM:"


class Clock:
    """Make it before the submission's first process starts. Without /proc it tells wall time."""

    def __init__(self) -> None:
        self._family, self._root = Family(), 0
        self._helpers: set[int] = set()  # covey's own, such as the warden
        self._processes: list[int] = []
        self._paused: list[int] = []
        self._threads: dict[int, tuple[int, int]] = {}  # nanoseconds on a CPU, and waiting for one
        self._began = self._looked = self._worked = self._waited = 0.0
        self._advanced, self._own_wait = False, 0.0
        self._own_figures = os.open(_OWN, os.O_RDONLY) if Path(_OWN).exists() else None

    def close(self) -> None:
        if self._own_figures is not None:
            os.close(self._own_figures)

    def attach(self, root: int) -> None:
        """Call when the submission is about to load, and so is the one process without a child."""
        self._root, self._helpers = root, set(self._family.below(root).values())
        self._look()

    def start_turn(self) -> None:
        self.resume()
        self._began, self._worked, self._waited = time.perf_counter(), 0.0, 0.0

    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def listening(self) -> None:
        """Call before each wait for the answer, which covey may itself be slow to wake to."""
        self._own_wait = self._own_waiting()

    def _own_waiting(self) -> float:
        if self._own_figures is None:
            return 0.0
        return int(os.pread(self._own_figures, 100, 0).split()[1]) / 1e9

    def used(self, late: float = 0.0) -> float:
        """Of this turn so far. covey itself was `late` to see that."""
        wall = max(self.elapsed() - late, 0.0)
        self._look()
        # Threads can wait at the same time, for each other too, so their work sets the least.
        return min(wall, max(wall - self._waited, self._worked))

    def is_starved(self) -> bool:
        """Whether it has only waited since the last look. The kernel counts a wait once it ends."""
        return not self._advanced and any(stat_of(tid)[:1] == [b"R"] for tid in self._threads)

    def end_turn(self, free: float) -> float:
        """The time used. A turn of up to `free` seconds costs it nothing, however it is counted."""
        took, unseen = self.elapsed(), time.perf_counter() - self._looked
        if look := took > min(free, LOOK_SECONDS) or unseen > _LONGEST_UNSEEN:
            took = self.used(self._own_waiting() - self._own_wait)
        # Pausing costs as much as a quick turn, so a quick bot with one thread is mostly spared.
        if look or len(self._threads) > 1:
            self._paused = self._processes
            self._signal(pause=True)
        return took

    def peak_memory(self) -> int:
        """The sum of the most bytes that each of its living processes has held."""
        self._look()
        found = (fields_of(f"/proc/{pid}/status") for pid in self._processes)
        return sum(1024 * int(own[own.index(_PEAK) + 1]) for own in found if _PEAK in own)

    def resume(self) -> None:
        self._signal(pause=False)
        self._paused = []

    def _signal(self, pause: bool) -> None:
        for pid in self._paused:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGSTOP if pause else signal.SIGCONT)

    def _look(self) -> None:
        family = self._family.below(self._root) if self._root else {}
        self._processes = [pid for pid in family if pid not in self._helpers]
        before, self._threads, self._advanced = self._threads, {}, False
        for pid in self._processes:
            for tid in ids_in(f"/proc/{pid}/task"):
                if fields := fields_of(f"/proc/{pid}/task/{tid}/schedstat"):
                    worked, waited = self._threads[tid] = int(fields[0]), int(fields[1])
                    had_worked, had_waited = before.get(tid, (0, 0))
                    self._worked += (worked - had_worked) / 1e9
                    self._waited += (waited - had_waited) / 1e9
                    self._advanced |= worked > had_worked
        self._looked = time.perf_counter()
