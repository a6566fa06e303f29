"""The Python that a submission runs under, and the Kaggle-like one that covey can build."""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from covey.evaluation.submissions import confinement

KAGGLE = "kaggle"
BUILD_COMMAND = "covey kaggle-python"
OLDEST = (3, 8)
#: The last numpy with `np.int` and its like, which the bots of 2020 use throughout.
PACKAGES = ("numpy==1.23.5", "scipy==1.10.1", "pandas==1.5.3", "jsonschema<5", "requests<3")
#: The last release whose import loads no game that needs a large package.
ENGINE = "kaggle-environments==1.3.14"
_NEWEST_FOR_OLD_NUMPY = (3, 11)
#: Not the whole prefix, which may be a project or a home folder.
_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
_PACKAGE = Path(__file__).parents[2]
_PROBE = (
    "import json, site, sys; "
    "print(json.dumps([sys.version_info[:2], sys.executable, sys.prefix, sys.base_prefix]))"
)


class Interpreter(NamedTuple):
    program: str
    folders: tuple[str, ...]  # all that it needs to read, beside the system's own


def kaggle_folder() -> Path:
    return user_cache_path("covey") / "kaggle-python-1"


@functools.cache
def find_interpreter(name: str | None) -> Interpreter:
    """`name` is a program, a virtual environment, "kaggle", or None for covey's own."""
    if name is None:
        own = (str(_PACKAGE / part) for part in ("core", "envs", "policies"))  # if it is editable
        return Interpreter(sys.executable, (*_parts_of(sys.prefix, sys.base_prefix), *own))
    if name == KAGGLE:
        if not (kaggle_folder() / "ready").is_file():
            raise FileNotFoundError(f"python {KAGGLE!r} is not built here; run `{BUILD_COMMAND}`")
        name = str(kaggle_folder())
    path = Path(name).expanduser()
    if not (program := shutil.which(path / "bin" / "python" if path.is_dir() else str(path))):
        raise FileNotFoundError(f"python {name}: no such program; give a path, or {KAGGLE!r}")
    version, executable, *folders = _probe(program)
    if tuple(version) < OLDEST:
        raise ValueError(f"python {name}: is older than {OLDEST[0]}.{OLDEST[1]}; use a newer one")
    return Interpreter(executable, _parts_of(*folders))


def _parts_of(*prefixes: str) -> tuple[str, ...]:
    parts = (Path(prefix, part) for prefix in prefixes for part in _PARTS)
    return tuple(str(p) for p in parts if p.resolve().is_relative_to(p.parent.resolve()))


def _run(program: str, code: str) -> subprocess.CompletedProcess[bytes]:
    """Confined where that can be, since a list of players may name any program."""
    start: Callable[..., Any] = (
        subprocess.run if confinement.obstacle() else confinement.run_confined
    )
    command = [program, "-I", "-c", code]
    return start(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)


@functools.cache
def require_module(python: Interpreter, module: str) -> None:
    if _run(python.program, f"import importlib.util as u; u.find_spec({module!r}).name").returncode:
        raise ValueError(
            f"needs the package {module}, which {python.program} lacks; install the submission's "
            "requirements in a new environment, and name that with --python"
        )


def _probe(program: str) -> list:
    try:
        version, executable, prefix, base = json.loads(_run(program, _PROBE).stdout)
    except (OSError, TypeError, ValueError, subprocess.TimeoutExpired):
        raise ValueError(f"python {program}: does not run as Python; give another") from None
    return [version, executable, prefix, base]


def portable_name(name: str | None, folder: Path) -> str | None:
    """`name` as typed in `folder`, made to mean the same from anywhere."""
    if name is None or name == KAGGLE or (os.sep not in name and not (folder / name).exists()):
        return name
    return str((folder / Path(name).expanduser()).absolute())  # not resolved: venvs are links


def build_kaggle_python(base: str | None = None) -> Path:
    """Make the Kaggle-like environment from the Python `base`, unless it is there already."""
    confinement.require_posix()
    folder = kaggle_folder()
    python = folder / "bin" / "python"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / "ready").is_file():
            return python
        program = find_interpreter(base).program
        if tuple(_probe(program)[0]) > _NEWEST_FOR_OLD_NUMPY:
            raise ValueError("numpy 1.23.5 needs Python 3.8 to 3.11; name one with --base")
        install = [str(python), "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]
        for command in (
            [program, "-m", "venv", "--clear", str(folder)],
            [*install, *PACKAGES],
            [*install, "--no-deps", ENGINE],
            [str(python), "-c", "import scipy.optimize, kaggle_environments"],
        ):
            run = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if run.returncode:
                cause = (run.stderr.strip().splitlines() or ["no message"])[-1]
                raise ValueError(f"could not build {folder} ({cause}); correct that and try again")
        (folder / "ready").touch()
    return python
