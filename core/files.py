"""Reading users' files within limits, and writing so that no half file is ever seen."""

import errno
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

MEGABYTE = 2**20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def read_bytes(path: Path, limit: int) -> bytes:
    """The contents of a regular file of at most `limit` bytes."""
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    if path.stat().st_size > limit:
        raise ValueError(f"{path}: larger than the limit of {limit // MEGABYTE} MB")
    return path.read_bytes()


def read_mapping(path: Path, limit: int) -> dict[Any, Any]:
    """The top-level mapping of a `.json` file, or of a YAML file under any other suffix."""
    kind = "JSON" if path.suffix.lower() == ".json" else "YAML"
    data = read_bytes(path, limit)
    try:
        content = json.loads(data) if kind == "JSON" else yaml.safe_load(data)
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply to be read") from None
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ValueError(f"{path}: not valid {kind} ({cause}); correct the file") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path}: expected a {kind} mapping of names to values")
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to, which becomes `path` once the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
            yield (draft := Path(scratch, path.name))
            _swap_in(draft, path)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(f"{path}: no space left to write it; free some and try again") from error


def _swap_in(draft: Path, path: Path) -> None:
    old = draft.with_name(f"{path.name}.old")
    if draft.is_dir() and path.is_dir():
        path.rename(old)  # a folder cannot be renamed over another
    try:
        draft.replace(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def require_unused(folder: Path, remedy: str) -> None:
    """Refuse to write where earlier results lie."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder}: already in use; {remedy}")
