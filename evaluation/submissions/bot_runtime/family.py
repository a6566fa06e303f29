"""Finding the processes of one submission in /proc. Where there is none, it has no members."""

from __future__ import annotations

import os


def fields_of(path: str) -> list[bytes]:
    """Of a small file in /proc, after any name in brackets. None are left once a process ends."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return []


def stat_of(process: int) -> list[bytes]:
    """Its state, its parent, and so on from the third field in proc_pid_stat(5)."""
    return fields_of(f"/proc/{process}/stat")


def ids_in(folder: str) -> set[int]:
    try:
        return {int(name) for name in os.listdir(folder) if name.isdigit()}
    except OSError:
        return set()


class Family:
    """Make it before the first member starts: only newer processes are ever looked at."""

    def __init__(self) -> None:
        self._strangers = ids_in("/proc")
        self._parents: dict[int, int] = {}

    def below(self, root: int) -> dict[int, int]:
        """The parent of each descendant of `root`, which is the same in every call."""
        living = ids_in("/proc") - {root}
        self._strangers &= living
        self._parents = {pid: parent for pid, parent in self._parents.items() if pid in living}
        for pid in sorted(living - self._strangers - self._parents.keys()):
            # One whose parent is not known yet is looked at again next time.
            if fields := stat_of(pid):
                if (parent := int(fields[1])) == root or parent in self._parents:
                    self._parents[pid] = parent
                elif parent in self._strangers:
                    self._strangers.add(pid)
        return self._parents
