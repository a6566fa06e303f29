"""numba's cache of compiled kernels, made safe for many workers and for disks that take nothing."""

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache

_PATIENCE_SECONDS = 2  # a shorter wait needs no explaining


class _Notice:
    """Says once, on standard error, why a first use is slow."""

    def __init__(self) -> None:
        self.due: float | None = None

    def compiling(self, kept: bool) -> None:
        self.due = self.due or time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() < self.due:
            return
        self.due = math.inf
        after = "the result is kept" if kept else "to keep the result, set NUMBA_CACHE_DIR"
        print(f"covey: compiling, which can take a minute; {after}", file=sys.stderr)


notice = _Notice()


class _SharedCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := super().load_overload(signature, context)) is None:
            notice.compiling(kept=True)
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        notice.compiling(kept=True)
        # Two processes that add different signatures at once would both take the same file name,
        # and one would later load the other's code. A full disk only costs the caching.
        with contextlib.suppress(OSError), FileLock(Path(self.cache_path, "covey.lock")):
            super().save_overload(signature, compiled)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        notice.compiling(kept=False)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        notice.compiling(kept=False)


def cached(dispatcher: Any) -> Any:
    """In place of `cache=True`. numba takes the first folder that it can write: NUMBA_CACHE_DIR,
    `__pycache__`, or the user's cache."""
    if hasattr(dispatcher, "py_func"):  # NUMBA_DISABLE_JIT leaves plain functions
        try:
            dispatcher._cache = _SharedCache(dispatcher.py_func)
        except RuntimeError:  # there is none
            dispatcher._cache = _NoCache()
    return dispatcher
