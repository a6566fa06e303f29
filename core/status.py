"""What a long command is doing, said often enough that it never looks hung."""

import math
import threading
import time
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from covey.core.options import printable

_SECONDS_BETWEEN_LINES = 7
_QUIET_AT_FIRST = 3  # so that a mistake which is found at once stays one line


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


class Status:
    """A live bar on a terminal. In a log, a line for each phase and one every few seconds."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self._console = Console(stderr=True, markup=False, highlight=False)
        columns = (BarColumn(bar_width=12), TextColumn("{task.description}", markup=False))
        self._bar = Progress(*columns, console=self._console, auto_refresh=False)
        self._task = self._bar.add_task("", total=1)
        self._text, self._share, self._said_at, self._in_a_phase = "", 0.0, -math.inf, True
        self._urgent, self._lock, self._ending = False, threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._noted: set[str] = set()

    def __enter__(self) -> Self:
        self._ticker.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._ending.set()
        self._ticker.join()
        if self._bar.live.is_started:
            self._bar.stop()

    def phase(self, text: str) -> None:
        with self._lock:
            self._text, self._urgent, self._in_a_phase = text, True, True

    def note(self, text: str) -> None:
        """A line that stays, and is printed only once."""
        if text not in self._noted:
            self._noted.add(text)
            self._console.print(printable(text), soft_wrap=True, emoji=False)

    def milestone(self, text: str) -> None:
        """A line that stays, with the time."""
        self.note(f"{clock(time.monotonic() - self.started)}  {text}")

    def progress(self, text: str, share: float, last: bool = False) -> None:
        """`share` of the work is done. A `last` line is never passed over."""
        with self._lock:
            self._text, self._share = f"{share:.0%}  {text}", share
            if last or self._in_a_phase:
                self._say()
            self._in_a_phase = False

    def _tick(self) -> None:
        self._ending.wait(_QUIET_AT_FIRST)
        while not self._ending.is_set():
            with self._lock:
                due = time.monotonic() - self._said_at >= _SECONDS_BETWEEN_LINES
                if self._text and (due or self._urgent or self._console.is_terminal):
                    self._say()
            self._ending.wait(0.5)

    def _say(self) -> None:
        self._said_at, self._urgent = time.monotonic(), False
        line = f"{clock(self._said_at - self.started)}  {printable(self._text)}"
        if self._console.is_terminal:
            self._bar.start()
            self._bar.update(self._task, completed=self._share, description=line, refresh=True)
        else:
            self._console.print(line, soft_wrap=True)
