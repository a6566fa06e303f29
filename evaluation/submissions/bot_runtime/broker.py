"""Decides the system calls that seccomp passes on, since a filter cannot tell whose a thing is.

Landlock does not cover a file's mode and times, nor in older kernels its length or signals. Yet a
submission may change its own files and signal its own processes.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from .confine import call
from .family import stat_of

_RECEIVE, _SEND = 0xC0502100, 0xC0182101  # SECCOMP_IOCTL_NOTIF_*
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_DONE, _CONTINUE = 0, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PATH_MAX, _TWO_TIMES = 4096, 32


class Broker:
    """`calls` has the number of each system call, and `home` is the submission's folder."""

    def __init__(self, listener: int, calls: dict[str, int], home: str) -> None:
        self.listener, self.home = listener, os.fsencode(home)
        self.names = {number: name for name, number in calls.items()}

    def answer(self) -> None:
        request = ctypes.create_string_buffer(_REQUEST.size)
        try:
            call("ioctl", self.listener, _RECEIVE, request)
            id, caller, _, number, _, _, *arguments = _REQUEST.unpack(request.raw)
            try:
                error, flags = 0, self.decide(caller, self.names[number], arguments)
            except OSError as refusal:
                error, flags = -(refusal.errno or errno.EPERM), _DONE
            call("ioctl", self.listener, _SEND, _RESPONSE.pack(id, 0, error, flags))
        except OSError:  # a signal or death took the caller out of its call
            pass

    def decide(self, caller: int, name: str, arguments: list[int]) -> int:
        first, second, third, fourth, fifth, _ = arguments
        if name in ("fchmod", "fchown"):
            place = self.own_file(caller, first, 0)
        elif name in ("chmod", "chown", "lchown", "truncate"):
            place = self.own_file(caller, _AT_FDCWD, first, name != "lchown")
        elif name in ("fchmodat", "fchownat", "utimensat"):
            follow = (
                not {"utimensat": fourth, "fchownat": fifth}.get(name, 0) & _AT_SYMLINK_NOFOLLOW
            )
            place, second = self.own_file(caller, first, second, follow), third
        else:
            # A process id is in a register, so it cannot change once it has been checked.
            target = _as_int(second if name == "setpriority" else first)
            _require_descendant(abs(target) or os.getpgid(caller))  # a group has its leader's id
            return _CONTINUE
        # A path can change, so the call is made here, on the very file that was checked.
        try:
            path = b"/proc/self/fd/%d" % place
            if name == "utimensat":
                times = _read(caller, second, _TWO_TIMES).ljust(_TWO_TIMES) if second else None
                call("utimensat", _AT_FDCWD, path, times, 0)
            elif name == "truncate":
                os.truncate(path, second)
            elif (
                "chmod" in name
            ):  # an owner stays as it is, though root's tar must think it set one
                os.chmod(path, second & 0o777)
        finally:
            os.close(place)
        return _DONE

    def own_file(self, caller: int, folder: int, address: int, follow: bool = True) -> int:
        """Opens the path at `address` from the caller's descriptor `folder`, or that itself."""
        own, folder = b"/proc/%d/" % caller, _as_int(folder)
        path = own + (b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder)
        if address:
            name = _read(caller, address, _PATH_MAX).partition(b"\0")[0]
            path = os.path.join(path, name.replace(b"/proc/self/", own, 1))
        place = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        try:
            if not os.readlink(b"/proc/self/fd/%d" % place).startswith(self.home + b"/"):
                raise PermissionError
        except OSError:
            os.close(place)
            raise
        return place


def _as_int(register: int) -> int:
    return ctypes.c_int(register).value


def _read(process: int, address: int, size: int) -> bytes:
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _require_descendant(process: int) -> None:
    if not (fields := stat_of(process)):
        raise OSError(errno.ESRCH, "")
    while (parent := int(fields[1])) != os.getpid():
        if not (fields := stat_of(parent)):
            raise PermissionError
