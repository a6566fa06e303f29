"""What a submission's processes hold of the machine: memory, process ids, disk space and files."""

from __future__ import annotations

import os
import stat

from . import TYPE_CHECKING
from .family import Family, ids_in, stat_of

if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_BLOCK = 512  # the unit of st_blocks
_THREADS, _MAPPED, _RESIDENT = 17, 20, 21  # in `stat_of`


class Excess(Exception):
    """Its argument names the limit that was passed, or is "hidden" for files that went unseen."""


class Usage:
    """Make it in the submission's folder before that starts, so its own files are not counted.

    `mounts` are the file systems that are the submission's alone. Without any, the folder is
    walked, and if `strict` it is an `Excess` to prevent that.
    """

    def __init__(self, limits: dict[str, int], mounts: list[str], strict: bool) -> None:
        self.limits, self.mounts, self.strict = limits, mounts, strict
        self.home, self.family = os.getcwd(), Family()
        self._devices = {os.stat(mount).st_dev for mount in mounts}
        self._most_tasks = 1  # as last counted, and all that were admitted since
        self._given = self._stored(())

    def check(self) -> None:
        processes = self.processes()
        size, files = self._stored(processes)
        for name, used in (
            ("processes", self._most_tasks),
            ("files", files - self._given[1]),
            ("disk", size - self._given[0]),
            ("memory", sum(processes.values())),
        ):
            if used > self.limits[name]:
                raise Excess(name)

    def admit(self) -> None:
        """Call before one more process or thread starts."""
        if self._most_tasks >= self.limits["processes"]:
            self.processes()
        self._most_tasks += 1
        if self._most_tasks > self.limits["processes"]:
            raise Excess("processes")

    def processes(self) -> dict[int, int]:
        """The bytes of memory of each living process below this one."""
        if not stat_of(os.getpid()):
            self._most_tasks = len(listed := _listed_by_ps())
            return listed
        stats = {pid: own for pid in self.family.below(os.getpid()) if (own := stat_of(pid))}
        # A zombie keeps its id, and can have threads.
        self._most_tasks = sum(int(fields[_THREADS]) for fields in stats.values())
        return {
            pid: int(fields[_RESIDENT]) * os.sysconf("SC_PAGE_SIZE")
            for pid, fields in stats.items()
            if fields[0] != b"Z" or int(fields[_THREADS]) > 1
        }

    def _stored(self, processes: Any) -> tuple[int, int]:
        """Bytes, and the number of files and folders. Deleted ones count while they are in use."""
        size = files = 0
        for facts in map(os.statvfs, self.mounts):
            size += (facts.f_blocks - facts.f_bfree) * facts.f_frsize
            files += facts.f_files - facts.f_ffree
        sizes: dict[int, int] = {}  # by inode, since a file may have several names
        for found in () if self.mounts else self._walk():
            files, sizes[found.st_ino] = files + 1, found.st_blocks * _BLOCK
        named = len(sizes)
        for pid in processes:
            for inode, held in self._deleted(pid):
                sizes[inode] = max(held, sizes.get(inode, 0))
        return size + sum(sizes.values()), files + len(sizes) - named

    def _walk(self) -> Iterator[os.stat_result]:
        folders = [self.home]
        for folder in folders:
            for path, found in self._entries(folder, follow=False):
                yield found
                if stat.S_ISDIR(found.st_mode):
                    folders.append(path)

    def _deleted(self, pid: int) -> Iterator[tuple[int, int]]:
        """The inode and bytes of each deleted file that a process has open or mapped."""
        for tid in ids_in(f"/proc/{pid}/task"):  # a thread can have descriptors of its own
            task = f"/proc/{pid}/task/{tid}"
            try:
                for _, found in self._entries(task + "/fd", follow=True):
                    if not found.st_nlink and found.st_dev not in self._devices:
                        yield found.st_ino, found.st_blocks * _BLOCK
            except Excess:
                # A process that is ending has no memory, and its descriptors are closed to all.
                if (fields := stat_of(tid)) and int(fields[_MAPPED]):
                    raise
        if not self.mounts:
            yield from _deleted_mappings(pid, os.fsencode(self.home))

    def _entries(self, folder: str, follow: bool) -> Iterator[tuple[str, os.stat_result]]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    try:
                        yield entry.path, entry.stat(follow_symlinks=follow)
                    except FileNotFoundError:
                        continue
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError):  # it just went
            pass
        except OSError:
            if self.strict:
                raise Excess("hidden") from None


def _deleted_mappings(pid: int, home: bytes) -> Iterator[tuple[int, int]]:
    """Only root could ask for such a file's size, so the end of the mapped part stands for it."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as maps:
            lines = [line for line in maps if line.endswith(b" (deleted)\n") and home in line]
    except OSError:
        return
    for span, _, offset, _, inode, *_ in map(bytes.split, lines):
        start, end = (int(address, 16) for address in span.split(b"-"))
        yield int(inode), int(offset, 16) + end - start


def _listed_by_ps() -> dict[int, int]:
    """Where there is no /proc, as on macOS. An orphan is known only by its process group."""
    import subprocess

    command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "rss="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        rows = [[*map(int, line.split())] for line in ps.communicate()[0].splitlines()]
    ours = {os.getpid(), os.getppid(), ps.pid}
    members: dict[int, int] = {}
    while found := {
        pid: kilobytes * 1024
        for pid, parent, group, kilobytes in rows
        if (group == os.getpgrp() or parent == os.getpid() or parent in members)
        and not (pid in ours or pid in members)
    }:
        members |= found
    return members
