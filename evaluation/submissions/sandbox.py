"""The bubblewrap command that hides the machine and the network from a submission."""

import functools
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

#: Where Kaggle unpacked submissions, which many of them take for granted.
HOME = "/kaggle_simulations/agent"
SUBMISSION, HOST = "/covey/submission", "/covey/host.py"
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group")
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", *_SETTINGS)


def sandbox_command(
    readable: Iterable[str], private: Iterable[str], files: dict[str, Path], scratch_bytes: int
) -> list[str]:
    """Shows the system's programs, `readable` and `files`, but nothing of `private`."""
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
    command += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm", HOME):
        command += ["--size", str(scratch_bytes), "--tmpfs", scratch]
    shown = [Path(path) for path in dict.fromkeys((*_SYSTEM, *readable)) if Path(path).exists()]
    for folder in shown:
        command += ["--ro-bind", str(folder), str(folder)]
    for folder in shown:
        for path in map(Path, private):
            if path.is_relative_to(folder.resolve()) and path.exists():
                at = str(folder / path.relative_to(folder.resolve()))
                cover = ["--size", "1", "--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"]
                command += [*cover, at]
    for inside, outside in files.items():
        command += ["--ro-bind", str(outside), inside]
    # Root may write to /proc/sys even without capabilities.
    for mount in ("/proc", "/dev", "/"):
        command += ["--remount-ro", mount]
    return [*command, "--chdir", HOME, "--"]


@functools.cache
def require_sandbox() -> None:
    if not shutil.which("bwrap"):
        raise FileNotFoundError("--sandbox needs bubblewrap; install it (apt install bubblewrap)")
    command = [*sandbox_command((), (), {}, 4096), "true"]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if run.returncode:
        raise ValueError(
            f"--sandbox cannot start here ({run.stderr.strip()}); it needs bubblewrap 0.7 or "
            "later and user namespaces"
        )
