"""The bubblewrap command that hides the machine and the network from a submission."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from covey.evaluation.submissions import confinement

#: Where Kaggle unpacked submissions, which many of them take for granted.
HOME = "/kaggle_simulations/agent"
#: All that can be written.
SCRATCH = ("/tmp", "/dev/shm", HOME)
SUBMISSION = "/covey/submission"
RUNTIME = Path("/covey", confinement.RUNTIME.name)


def command(
    readable: Iterable[str], private: Iterable[str], files: dict[str, Path], scratch_bytes: int
) -> list[str]:
    """Shows the system's programs, `readable` and `files`, but nothing of `private`."""
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
    words += ["--as-pid-1", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for scratch in SCRATCH:
        words += ["--size", str(scratch_bytes), "--tmpfs", scratch]
    wanted = map(Path, dict.fromkeys((*confinement.SYSTEM, *readable)))
    shown = [path for path in wanted if path.exists()]
    for folder in shown:
        words += ["--ro-bind", str(folder), str(folder)]
    covered = {
        folder / path.relative_to(folder.resolve()): path.is_dir()
        for path in map(Path, private)
        for folder in shown
        if path.is_relative_to(folder.resolve()) and path.exists()
    }
    for at, is_folder in covered.items():
        if covered.keys().isdisjoint(at.parents):
            empty = ["--tmpfs", str(at), "--remount-ro"]
            words += [*(empty if is_folder else ["--ro-bind", "/dev/null"]), str(at)]
    for inside, outside in files.items():
        words += ["--ro-bind", str(outside), inside]
    # Root may write to /proc/sys even without capabilities.
    for mount in ("/proc", "/dev", "/"):
        words += ["--remount-ro", mount]
    return [*words, "--chdir", HOME, "--"]


@functools.cache
def require_bubblewrap() -> None:
    if sys.platform != "linux":
        raise ValueError("--sandbox needs Linux; use --no-sandbox to run code that you trust")
    if not shutil.which("bwrap"):
        raise FileNotFoundError("--sandbox needs bubblewrap; install it (apt install bubblewrap)")
    trial = [*command((), (), {}, 4096), "true"]
    run = subprocess.run(trial, capture_output=True, text=True, errors="replace")
    if run.returncode:
        raise ValueError(
            f"--sandbox cannot start here ({run.stderr.strip()}); it needs bubblewrap 0.7 or "
            "later and user namespaces"
        )
