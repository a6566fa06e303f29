"""What a submission may read, and the Landlock and seccomp rules that hold it to that."""

import compileall
import functools
import marshal
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from covey.evaluation.submissions.bot_runtime.confine import landlock_version
from covey.evaluation.submissions.seccomp import (
    MOVES,
    STARTS,
    brokered_calls,
    sandbox_filter,
    seccomp_filter,
)
from covey.evaluation.submissions.syscalls import MACHINES, ruled_calls

RUNTIME = Path(__file__).with_name("bot_runtime")
#: Not all of /usr: containers keep projects in places such as /usr/src/app.
_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
_SETTINGS = ("alternatives", "ld.so.cache", "localtime", "mime.types", "passwd", "group")
SYSTEM = (
    *(f"{root}/{part}" for root in ("", "/usr", "/usr/local") for part in _PARTS),
    *(f"/etc/{name}" for name in (*_SETTINGS, "nsswitch.conf", "ssl/openssl.cnf", "ssl/certs")),
    *map(str, Path("/etc").glob("python3*")),
    "/nix/store",
)
_HARDWARE = (
    *("/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),
)
_SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}


def runtime_code(module: str, call: str, parent: Path = RUNTIME.parent) -> str:
    """A program for `python -c` that makes a `call` in a `module` of bot_runtime."""
    # Not from the working folder, where the submission's files could stand in for any module.
    return (
        f"import sys; sys.path = [{str(parent)!r}, *filter(None, sys.path)]; "
        f"import {RUNTIME.name}; del sys.path[0]; "
        f"from {RUNTIME.name} import {module}; {module}.{call}"
    )


def encode(setup: dict[str, Any]) -> str:
    """As an argument for the warden, for which importing json would be slow."""
    return marshal.dumps(setup).hex()


def confinement_rules(
    readable: Iterable[str], private: Iterable[str], home: Path, warded: bool = True
) -> dict[str, Any]:
    """Full rights in `home`. The system's programs and `readable` are read, less `private`.

    Unless `warded`, no broker will answer.
    """
    machine, version = platform.machine(), landlock_version()
    brokered = (STARTS + MOVES if version == 1 else STARTS) if warded else ()
    pieces, listable = _without((*SYSTEM, str(RUNTIME.parent), *readable), tuple(private))
    return {
        "landlock": version,
        "readable": [*pieces, *_HARDWARE],
        "listable": listable,
        "home": str(home.resolve()),
        "seccomp": _SECCOMP_CALL[machine],
        "filter": seccomp_filter(machine, brokered).hex(),
        "calls": ruled_calls(machine) | brokered_calls(machine, brokered),
    }


def sandbox_rules(home: str) -> dict[str, Any] | None:
    """What bubblewrap leaves to seccomp, if this kernel can let a brokered call go on."""
    machine, release = platform.machine(), re.findall(r"\d+", platform.release())
    if not _knows_calls() or [*map(int, release[:2])] < [5, 5]:
        return None
    return {
        "home": home,
        "seccomp": _SECCOMP_CALL[machine],
        "filter": sandbox_filter(machine).hex(),
        "calls": brokered_calls(machine, STARTS),
    }


def _knows_calls() -> bool:
    return sys.platform == "linux" and platform.machine() in MACHINES and sys.maxsize > 2**32


@functools.lru_cache(16)
def _without(roots: Collection[str], private: Collection[str]) -> tuple[list[str], list[str]]:
    """Landlock only grants, so a folder with something private in it is granted piece by piece."""
    hidden = set(map(Path, private))
    above = {folder for path in hidden for folder in path.parents}
    waiting = list({Path(root).resolve() for root in roots if Path(root).exists()})
    pieces, listable = [], []
    for path in waiting:
        if path in above:
            listable.append(str(path))
            waiting += [p for p in path.iterdir() if p not in hidden and not p.is_symlink()]
        else:
            pieces.append(str(path))
    return pieces, listable


def run_confined(command: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    """`command` may read any file, and is confined in all else."""
    with tempfile.TemporaryDirectory(prefix="covey-probe-") as home:
        rules = encode(confinement_rules(["/"], (), Path(home), warded=False))
        python = [sys.executable, "-I", "-S", "-c", runtime_code("warden", "run_confined()")]
        return subprocess.run([*python, rules, *command], **options)


@functools.cache
def obstacle() -> str | None:
    """Why this system cannot confine, found by trying."""
    if not _knows_calls():
        return "that needs 64-bit Linux on x86-64 or aarch64"
    compileall.compile_dir(RUNTIME, quiet=2)  # or every game would, since it cannot save the result
    try:
        run = run_confined([], capture_output=True)
    except OSError as error:
        return f"Landlock: {error.strerror}; it needs Linux 5.13 or later, with Landlock enabled"
    last_line = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"Landlock or seccomp failed: {last_line}" if run.returncode else None


def require_posix() -> None:
    if sys.platform == "win32" or not hasattr(os, "fork"):
        raise ValueError("submitted code cannot run on Windows; use Linux, as in WSL")


def require_confinement() -> None:
    if cause := obstacle():
        other = "--sandbox for bubblewrap, or " if sys.platform == "linux" else ""
        raise ValueError(
            f"this system cannot confine submitted code ({cause}); use {other}"
            "--no-sandbox to run code that you trust as yourself"
        )
