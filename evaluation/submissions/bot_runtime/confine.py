"""Gives up, for this process and all that it starts, whatever a submission must not have."""

from __future__ import annotations

import ctypes
import os
import stat
import struct

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on every machine
_GET_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
#: Of files, by Landlock's version. The first is enough, since seccomp covers what it lacks.
_RIGHTS = {1: (1 << 13) - 1, 2: (1 << 14) - 1, 3: (1 << 15) - 1}
_SCOPES_SINCE, _SOCKETS_AND_SIGNALS = 6, 3
_OWN_FACTS = ("maps", "stat", "statm", "status")

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITIES_V3, _CAP_DAC_READ_SEARCH = 0x20080522, 2
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 1, 4, 8


def call(function: str, *arguments: Any) -> int:
    """A function of the C library that sets errno."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    if (result := getattr(_libc, function)(*words)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    return call("syscall", _CREATE_RULESET, None, 0, _GET_VERSION)


def confine(rules: dict[str, Any]) -> int:
    """Returns seccomp's listener, which must be closed here before any other code runs."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if "landlock" in rules:  # otherwise bubblewrap has done this part
        _restrict_files(rules)
        _drop_capabilities()
    code = bytes.fromhex(rules["filter"])
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    # Without SPEC_ALLOW, kernels before 5.16 slow down every process that has a filter.
    flags = _NEW_LISTENER | _SPEC_ALLOW
    return call("syscall", rules["seccomp"], _SET_MODE_FILTER, flags, program)


def _restrict_files(rules: dict[str, Any]) -> None:
    version = rules["landlock"]
    everything = _RIGHTS[min(version, max(_RIGHTS))]
    scopes = _SOCKETS_AND_SIGNALS if version >= _SCOPES_SINCE else 0
    attributes = struct.pack("QQQ", everything, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)

    def allow(path: str, rights: int, keep_open: bool = False) -> None:
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            return
        if not stat.S_ISDIR(os.fstat(place).st_mode):
            rights &= _EXECUTE | _WRITE_FILE | _READ_FILE
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
        if not keep_open:
            os.close(place)

    for path in rules["readable"]:
        # A rule holds for an inode, and /proc makes a new one for a file that nobody has open.
        allow(path, _EXECUTE | _READ_FILE | _READ_DIR, path.startswith("/proc/"))
    for name in _OWN_FACTS:
        allow("/proc/self/" + name, _READ_FILE, keep_open=True)
    for path in rules["listable"]:
        allow(path, _READ_DIR)
    allow(os.devnull, _READ_FILE | _WRITE_FILE)
    allow(rules["home"], everything & ~_MAKE_DEVICES)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_capabilities() -> None:
    """Root keeps one, to reach an interpreter in a user's home. Landlock still applies to it."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
    held = (ctypes.c_uint32 * 6)()
    call("capget", header, held)
    kept = held[0] & 1 << _CAP_DAC_READ_SEARCH
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
