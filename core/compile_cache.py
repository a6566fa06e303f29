"""Compiled kernels on disk, each under a digest of all that went into it.

numba's own cache looks only at the kernel's file, so it goes on running old rules after a change to
a helper or a constant elsewhere.
"""

import contextlib
import contextvars
import functools
import glob
import math
import pickle
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from numba.core import serialize
from numba.core.caching import FunctionCache, NullCache

from covey.core.code_digest import code_digest, target_digest

_PATIENCE_SECONDS = 2  # a shorter wait needs no explaining
_LONGEST_WAIT = 300
_compiling = contextvars.ContextVar("compiling", default=False)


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


class _DigestCache(FunctionCache):
    """A file's name fixes its contents, so workers share the folder with no index."""

    _py_func: Any
    _impl: Any

    @functools.cached_property
    def _prefix(self) -> str:
        name = self._py_func.__qualname__.replace("<", "").replace(">", "")
        return f"{Path(self._py_func.__code__.co_filename).stem}.{name}-"

    @functools.cached_property
    def _stem(self) -> str:
        """Taken at first use, when numba too reads the globals."""
        return self._prefix + code_digest(self._py_func)

    def _file(self, signature: Any, codegen: Any) -> Path:
        return Path(self.cache_path, f"{self._stem}-{target_digest(signature, codegen)}.nbc")

    @contextlib.contextmanager
    def turn(self, signature: Any, context: Any) -> Iterator[None]:
        """Processes that need the same kernel wait for the first, and then load what it compiled.

        A kernel that another one calls takes no lock, so that no two processes wait for each other.
        """
        with contextlib.ExitStack() as held:
            if (
                not _compiling.get()
                and not (path := self._file(signature, context.codegen())).exists()
            ):
                held.callback(_compiling.reset, _compiling.set(True))
                with contextlib.suppress(OSError, NotImplementedError):  # then each compiles
                    self._impl.locator.ensure_cache_path()
                    held.enter_context(filelock.FileLock(path.with_suffix(".lock"), _LONGEST_WAIT))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = pickle.loads(self._file(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # missing, or cut off by a crash
            notice.compiling(kept=True)
            return None
        return self._impl.rebuild(context, stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        notice.compiling(kept=True)
        if not self._impl.check_cachable(compiled):
            return
        path = self._file(signature, compiled.codegen)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):  # a full disk only costs the caching
            try:
                self._impl.locator.ensure_cache_path()
                draft.write_bytes(serialize.dumps(self._impl.reduce(compiled)))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._remove_outdated(path.parent)

    def _remove_outdated(self, folder: Path) -> None:
        if self._py_func.__closure__:  # its siblings have the same name, and are all current
            return
        for path in folder.glob(f"{glob.escape(self._prefix)}*"):
            if not path.name.startswith(self._stem):
                path.unlink(missing_ok=True)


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
            dispatcher._cache = _DigestCache(dispatcher.py_func)
            dispatcher.compile = functools.partial(_compile_in_turn, dispatcher)
        except RuntimeError:  # there is none
            dispatcher._cache = _NoCache()
    return dispatcher


def _compile_in_turn(dispatcher: Any, signature: Any) -> Any:
    with dispatcher._cache.turn(signature, dispatcher.targetctx):
        return type(dispatcher).compile(dispatcher, signature)
