"""Decides the system calls that seccomp passes on, since a filter cannot tell whose a thing is.

Landlock does not cover a file's mode and times, nor in older kernels its length or signals. Yet a
submission may change its own files and signal its own processes. Each new process or thread is
counted here before it starts, since the kernel's own limit is for a whole user, and spares root.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from . import TYPE_CHECKING
from .confine import call
from .family import stat_of

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_RECEIVE, _SEND = 0xC0502100, 0xC0182101  # SECCOMP_IOCTL_NOTIF_*
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_DONE, _CONTINUE = 0, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_RENAME_FLAGS = 3  # NOREPLACE and EXCHANGE. The third would make a device.
_SIGACTION, _SA_RESTART = struct.Struct("QQ"), 0x10000000  # it starts with a handler and flags
_PATH_MAX, _TWO_TIMES = 4096, 32


class Broker:
    """`admit` is called before each new process or thread, and raises to prevent it."""

    def __init__(self, listener: int, rules: dict[str, Any], admit: Callable[[], None]) -> None:
        self.listener, self.home, self.admit = listener, os.fsencode(rules["home"]), admit
        self.names = {number: name for name, number in rules["calls"].items()}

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
        if name in ("clone", "fork", "vfork"):
            self.admit()
            return _CONTINUE
        if name == "rt_sigaction":
            _ask_for_restarts(caller, second)
            return _CONTINUE
        if name.startswith(("rename", "link")):
            ends = arguments[:4] if "at" in name else [_AT_FDCWD, first, _AT_FDCWD, second]
            self.move(caller, name, ends, fifth if name in ("renameat2", "linkat") else 0)
            return _DONE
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

    def move(self, caller: int, name: str, ends: list[int], flags: int) -> None:
        """Landlock 1 lets no file be renamed or linked into another folder, so it is done here."""
        places: list[int] = []
        words: list[Any] = []
        try:
            for folder, address in (ends[:2], ends[2:]):
                path = _path_of(caller, folder, address)
                if name == "linkat" and flags & _AT_SYMLINK_FOLLOW and not words:
                    places.append(self.own_place(path))
                    words += [_AT_FDCWD, b"/proc/self/fd/%d" % places[-1]]
                else:
                    parent = os.path.dirname(path.rstrip(b"/"))
                    places.append(self.own_place(parent, or_home=True))
                    words += [places[-1], path[len(parent) :].lstrip(b"/")]
            if name.startswith("link"):
                call("linkat", *words, flags & _AT_SYMLINK_FOLLOW)
            else:
                numbers = {own: number for number, own in self.names.items()}
                call("syscall", numbers["renameat2"], *words, flags & _RENAME_FLAGS)
        finally:
            for place in places:
                os.close(place)

    def own_file(self, caller: int, folder: int, address: int, follow: bool = True) -> int:
        return self.own_place(_path_of(caller, folder, address), follow)

    def own_place(self, path: bytes, follow: bool = True, or_home: bool = False) -> int:
        """Opens `path`, if that leads into the submission's folder."""
        place = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        try:
            real = os.readlink(b"/proc/self/fd/%d" % place)
            if not (real.startswith(self.home + b"/") or (or_home and real == self.home)):
                raise PermissionError
        except OSError:
            os.close(place)
            raise
        return place


def _path_of(caller: int, folder: int, address: int) -> bytes:
    """The path at `address` from the caller's descriptor `folder`, or that itself."""
    own, folder = b"/proc/%d/" % caller, _as_int(folder)
    path = own + (b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder)
    if not address:
        return path
    name = _read(caller, address, _PATH_MAX).partition(b"\0")[0]
    return os.path.join(path, name.replace(b"/proc/self/", own, 1))


def _ask_for_restarts(caller: int, address: int) -> None:
    """Adds SA_RESTART to the handler for SIGCHLD that the caller is about to set.

    Otherwise a child's end would interrupt a fork that waits here, and shells give up at that.
    """
    try:
        handler, flags = _SIGACTION.unpack(_read(caller, address, _SIGACTION.size))
        action = ctypes.create_string_buffer(_SIGACTION.pack(handler, flags | _SA_RESTART))
        ours, theirs = (
            struct.pack("qQ", at, _SIGACTION.size) for at in (ctypes.addressof(action), address)
        )
        call("process_vm_writev", caller, ours, 1, theirs, 1, 0)
    except (OSError, struct.error):  # the kernel will judge the address
        pass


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
