"""Finding an experiment by name or file."""

import ast
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import covey.experiments
from covey.core.files import MEGABYTE, read_bytes
from covey.core.options import unknown


def shipped() -> dict[str, Path]:
    folder = Path(covey.experiments.__file__).parent
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def find_experiment(name: str) -> Path:
    """The file, once it is known to define `train`. None of it is run."""
    if name in shipped():
        return shipped()[name]
    if name.isidentifier() and not Path(name).is_file():
        raise unknown("experiment", name, shipped())
    path = Path(name).expanduser()
    try:
        body = ast.parse(read_bytes(path, 16 * MEGABYTE)).body
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}; correct the file") from None
    # A plain script would start Ray with its own defaults as soon as it was loaded.
    if not any(isinstance(node, ast.FunctionDef) and node.name == "train" for node in body):
        raise ValueError(f"{path}: defines no train(run); start from {shipped()['pursuit_ppo']}")
    return path


def load_train(path: Path) -> Callable[[Any], None]:
    if path not in shipped().values():
        # As `python FILE` would, for this process and for the workers of a Ray that it starts.
        sys.path.insert(0, folder := str(path.resolve().parent))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
    return runpy.run_path(str(path), run_name="covey_experiment")["train"]
