"""Lets `multiprocessing` do without /dev/shm, which holds the data of the user's other programs."""

from __future__ import annotations

import _multiprocessing
import os

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

_SEMAPHORE_BYTES = 64  # at least the size of a sem_t
_NamedSemLock: Any = _multiprocessing.SemLock
_pages: list[Any] = []  # a forked process may use a semaphore for longer than its maker does


class SemLock(_NamedSemLock):
    """In memory that forked processes share, and not in a file."""

    def __new__(cls, kind: int, value: int, most: int, name: str, unlink: bool) -> Any:
        import ctypes
        import mmap

        _pages.append(page := mmap.mmap(-1, _SEMAPHORE_BYTES))
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        return _NamedSemLock._rebuild(address, kind, most, None)


def keep_private(thoroughly: bool) -> None:
    """Many libraries make a lock. The rest is slow to import, so it is only done `thoroughly`."""
    vars(_multiprocessing).update(SemLock=SemLock)
    if not thoroughly:
        return
    import _posixshmem
    from multiprocessing import heap

    folder = os.getcwd()
    heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    vars(_posixshmem).update(
        shm_open=lambda name, flags, mode=0o600: os.open(folder + name, flags, mode),
        shm_unlink=lambda name: os.unlink(folder + name),
    )
