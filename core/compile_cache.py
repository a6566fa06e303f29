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
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import filelock
from numba.core import event, serialize
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache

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


class _Impl(CompileResultCacheImpl):
    """numba's places for a cache, in its order. numba would pass over one that it cannot write."""

    _locator_classes: list[Any] = [  # noqa: RUF012
        type(kind.__name__, (kind,), {"ensure_cache_path": lambda self: None})
        for kind in cast(Any, CompileResultCacheImpl)._locator_classes
    ]


def _can_write(folder: Path) -> bool:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class _DigestCache(FunctionCache):
    """A file's name fixes its contents, so workers share the folder with no index."""

    _impl_class = _Impl
    _py_func: Any
    _impl: Any

    @functools.cached_property
    def _folders(self) -> list[Path]:
        source = self._py_func.__code__.co_filename
        places = (kind.from_function(self._py_func, source) for kind in _Impl._locator_classes)
        found = [self.cache_path, *(place.get_cache_path() for place in places if place)]
        return [*map(Path, dict.fromkeys(found))]

    @functools.cached_property
    def _writable(self) -> Path | None:
        """Where new kernels go."""
        for folder in self._folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
            if _can_write(folder):
                return folder
        return None

    @functools.cached_property
    def _prefix(self) -> str:
        name = self._py_func.__qualname__.replace("<", "").replace(">", "")
        return f"{Path(self._py_func.__code__.co_filename).stem}.{name}-"

    @functools.cached_property
    def _stem(self) -> str:
        """Taken at first use, when numba too reads the globals."""
        return self._prefix + code_digest(self._py_func)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        return f"{self._stem}-{target_digest(signature, codegen)}.nbc"

    def _stored(self, name: str) -> Iterator[Path]:
        """Other folders count only if read-only, so that a new NUMBA_CACHE_DIR can be filled."""
        for folder in self._folders:
            with contextlib.suppress(OSError):  # such as another user's home
                if (folder / name).exists() and (
                    folder == self._writable or not _can_write(folder)
                ):
                    yield folder / name

    @contextlib.contextmanager
    def turn(self, signature: Any, context: Any) -> Iterator[None]:
        """Processes that need the same kernel wait for the first, and then load what it compiled.

        A kernel that another one calls takes no lock, so that no two processes wait for each other.
        """
        name = self._file_name(signature, context.codegen())
        with contextlib.ExitStack() as held:
            if not _compiling.get() and self._writable and not any(self._stored(name)):
                held.callback(_compiling.reset, _compiling.set(True))
                with contextlib.suppress(OSError, NotImplementedError):  # then each compiles
                    lock = (self._writable / name).with_suffix(".lock")
                    held.enter_context(filelock.FileLock(lock, _LONGEST_WAIT))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._stored(self._file_name(signature, context.codegen())):
            try:
                stored = pickle.loads(path.read_bytes())
            except (OSError, EOFError, pickle.UnpicklingError):  # cut off by a crash
                continue
            return self._impl.rebuild(context, stored)
        notice.compiling(kept=bool(self._writable))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        notice.compiling(kept=bool(self._writable))
        if not (self._writable and self._impl.check_cachable(compiled)):
            return
        path = self._writable / self._file_name(signature, compiled.codegen)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):  # a full disk only costs the caching
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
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
    """In place of `cache=True`. Kernels go to the first writable folder: NUMBA_CACHE_DIR,
    `__pycache__`, or the user's cache. They are also read from those that are read-only."""
    if hasattr(dispatcher, "py_func"):  # NUMBA_DISABLE_JIT leaves plain functions
        try:
            dispatcher._cache = _DigestCache(dispatcher.py_func)
            dispatcher.compile = functools.partial(_compile_in_turn, dispatcher)
        except RuntimeError:  # the function has no file
            dispatcher._cache = _NoCache()
    return dispatcher


def _compile_in_turn(dispatcher: Any, signature: Any) -> Any:
    # Players' clocks stop for this event, and must for the digest and the wait too.
    with (
        event.trigger_event("numba:compiler_lock"),
        dispatcher._cache.turn(signature, dispatcher.targetctx),
    ):
        return type(dispatcher).compile(dispatcher, signature)
