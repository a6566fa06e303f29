"""The seccomp filter of a confined submission, as a classic BPF program."""

import errno
import functools
import os
import socket
import struct

from covey.evaluation.submissions.syscalls import free_calls, ruled_calls, uncounted_calls

Code = list[tuple[int, int, int, int]]  # operation, jump if true, jump if false, operand

#: Calls that go to the broker only where it is asked for.
STARTS = ("clone", "fork", "vfork", "rt_sigaction")
MOVES = ("rename", "renameat", "renameat2", "link", "linkat")

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
_ASK_BROKER: Code = [(_RETURN, 0, 0, 0x7FC00000)]

_NEW_NAMESPACES = 0x7E020000  # the CLONE_NEW* flags
#: Duplicating, flags, locks and a pipe's size. Not F_SETOWN, which aims signals at any process.
_FCNTLS = (0, 1, 2, 3, 4, 5, 6, 7, 36, 37, 38, 1030, 1031, 1032)
#: FIONBIO, FIONREAD, FIOCLEX and FIONCLEX. Others change a file that is only open for reading.
_IOCTLS = (0x5421, 0x541B, 0x5451, 0x5450)
_SOCKET_TYPE, _SIGCHLD = 0xF, 17
_X32 = 0x40000000  # in the number of a call


def _fail(error: int) -> Code:
    return [(_RETURN, 0, 0, 0x00050000 | error)]


def _when(offset: int, value: int, then: Code, mask: int = 0xFFFFFFFF) -> Code:
    """Goes on to what follows unless the masked word at `offset` is `value`."""
    test = [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_JUMP_IF_EQUAL, 0, len(then), value)]
    return test + then


def _argument(number: int) -> int:
    """Its low half, which is all that the kernel reads of those that are tested here."""
    return _ARGUMENTS + 8 * number


def _one_of(number: int, values: tuple[int, ...]) -> Code:
    return [step for value in values for step in _when(_argument(number), value, _ALLOW)]


def _opening(flags: int) -> Code:
    """Before version 3, Landlock lets O_TRUNC empty a file that is not opened for writing."""
    writing = [_when(flags, mode, _ALLOW, os.O_ACCMODE) for mode in (os.O_WRONLY, os.O_RDWR)]
    reading = _when(flags, os.O_RDONLY, _ALLOW, os.O_ACCMODE | os.O_TRUNC)
    return writing[0] + writing[1] + reading + _fail(errno.EACCES)


def _rule(name: str) -> Code:
    refuse, first, second = _fail(errno.EPERM), _argument(0), _argument(1)
    match name:
        case "open" | "openat":
            return _opening(_argument(1 if name == "open" else 2))
        case "clone":
            return _when(first, 0, _ALLOW, _NEW_NAMESPACES) + refuse
        case "socketpair":  # one end of a pair for datagrams can still send to any address
            stream = _when(second, socket.SOCK_STREAM, _ALLOW, _SOCKET_TYPE)
            return _when(first, socket.AF_UNIX, stream) + refuse
        case "fcntl":
            return _one_of(1, _FCNTLS) + refuse
        case "ioctl":
            return _one_of(1, _IOCTLS) + _fail(errno.ENOTTY)
        case "setpriority":
            return _when(first, os.PRIO_PROCESS, _one_of(1, (0,)) + _ASK_BROKER) + refuse
        case "sched_setaffinity" | "prlimit64":
            return _one_of(0, (0,)) + _ASK_BROKER
        case "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo":
            return _ASK_BROKER
        case "chmod" | "fchmod" | "fchmodat" | "utimensat" | "truncate":
            return _ASK_BROKER
        case "chown" | "fchown" | "lchown" | "fchownat":
            return _ASK_BROKER
    # Programs that copy files carry on if the file system seems to have no extended attributes.
    return _fail(errno.ENOTSUP) if name.endswith("xattr") else refuse


def brokered_calls(machine: str, names: tuple[str, ...]) -> dict[str, int]:
    calls = free_calls(machine) | ruled_calls(machine)
    return {name: calls[name] for name in names if name in calls}


def _brokered(machine: str, names: tuple[str, ...]) -> dict[int, Code]:
    first = _argument(0)
    rules = {
        "clone": _when(first, 0, _ASK_BROKER, _NEW_NAMESPACES) + _fail(errno.EPERM),
        "rt_sigaction": _when(first, _SIGCHLD, _one_of(1, (0,)) + _ASK_BROKER) + _ALLOW,
    }
    calls = brokered_calls(machine, names)
    return {number: rules.get(name, _ASK_BROKER) for name, number in calls.items()}


@functools.cache
def seccomp_filter(machine: str, brokered: tuple[str, ...] = ()) -> bytes:
    """Of the default confinement. A call that it does not know fails."""
    rules = dict.fromkeys(free_calls(machine).values(), _ALLOW)
    rules |= {number: _rule(name) for name, number in ruled_calls(machine).items()}
    return _program(machine, rules | _brokered(machine, brokered), _fail(errno.ENOSYS))


@functools.cache
def sandbox_filter(machine: str) -> bytes:
    """Within bubblewrap, it only has processes and threads counted."""
    rules = dict.fromkeys(uncounted_calls(machine).values(), _fail(errno.ENOSYS))
    others = _when(_NUMBER, 0, _ALLOW, _X32) + _fail(errno.ENOSYS)
    return _program(machine, rules | _brokered(machine, STARTS), others)


def _program(machine: str, rules: dict[int, Code], others: Code) -> bytes:
    """For `machine`'s own calls. Those of 32-bit programs have other numbers, and all fail."""
    unknown = _fail(errno.ENOSYS)
    code = [(_LOAD, 0, 0, _ARCHITECTURE), (_JUMP_IF_EQUAL, 1, 0, _AUDIT_ARCH[machine]), *unknown]
    code.append((_LOAD, 0, 0, _NUMBER))
    for number, rule in sorted(rules.items()):
        code += [(_JUMP_IF_EQUAL, 0, len(rule), number), *rule]
    return b"".join(struct.pack("<HBBI", *step) for step in code + others)
