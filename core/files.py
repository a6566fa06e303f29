"""Reading users' files within limits, and writing so that no half file is ever seen."""

import errno
import gzip
import io
import itertools
import json
import re
import tempfile
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

import filelock
import yaml

from covey.core.options import short_repr

MEGABYTE = 2**20
_CLAIM, _CLAIM_TRIES = ".covey-lock", 5
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_LITTER = re.compile(
    r"\._.*|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier"
    r"|__pycache__|\.ipynb_checkpoints|\.git|\.venv|\.covey-lock",
    re.IGNORECASE,
)
_TAG = "tag:yaml.org,2002:"
_NOT_DECIMAL = re.compile(r"[-+]?0[0-9_]+$|.*:")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")
_FRACTION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


def read_bytes(path: Path, limit: int) -> bytes:
    """The contents of a regular file of at most `limit` bytes."""
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    if path.stat().st_size > limit:
        raise ValueError(f"{path}: larger than the limit of {limit // MEGABYTE} MB")
    return path.read_bytes()


def gunzip(data: bytes, limit: int) -> bytes:
    """It stops at `limit` bytes, however much `data` would unpack to."""
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"cut off, or not gzip ({error}); fetch or pack it again") from None
    if len(unpacked) > limit:
        raise ValueError(f"unpacks to more than the limit of {limit // MEGABYTE} MB")
    return unpacked


def is_litter(path: str | PurePath) -> bool:
    """Whether a file, or a folder on its way, is one that macOS, Windows or a tool left behind."""
    return any(map(_LITTER.fullmatch, PurePath(path).parts))


def read_data(path: Path, limit: int, names: Collection[str] = ()) -> Any:
    """A `.json` file, or a YAML file under any other suffix. `names` is as for `parse_yaml`."""
    data = read_bytes(path, limit)
    try:
        return parse_data(data, path.suffix, names)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def parse_data(data: bytes, suffix: str, names: Collection[str] = ()) -> Any:
    kind = "JSON" if suffix.lower() == ".json" else "YAML"
    try:
        if kind == "YAML":
            return parse_yaml(data, names)
        return json.loads(data, object_pairs_hook=_unique, parse_float=_decimal if names else None)
    except RecursionError:
        raise ValueError("nested too deeply to be read") from None
    except ValueError as error:
        raise ValueError(f"not valid {kind} ({error}); correct the file") from None


def read_mapping(path: Path, limit: int, names: Collection[str] = ()) -> dict[Any, Any]:
    """As `read_data`, for a file that must hold a mapping."""
    if not isinstance(content := read_data(path, limit, names), dict):
        raise ValueError(f"{path}: expected a mapping of names to values")
    return content


def parse_yaml(text: str | bytes, names: Collection[str] = ()) -> Any:
    """Refuses a repeated key, and leaves `010` and `1:30` as text, where YAML reads 8 and 90.

    What lies under the keys in `names` keeps its spelling, so `NO` and `1.10` are text there, and
    only a number that prints as it was typed is a number. The key "" stands for the top level.
    """
    try:
        loader = yaml.SafeLoader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _keep_as_typed(root, names, "" in names, set())
        return loader.construct_document(root)
    except (
        yaml.YAMLError,
        LookupError,
        AttributeError,
    ) as error:  # the last two from a wrong !!tag
        raise ValueError(" ".join(str(error).split())[:300]) from None


def _keep_as_typed(node: yaml.Node, names: Collection[str], named: bool, seen: set[Any]) -> None:
    if isinstance(node, yaml.ScalarNode):
        kind = node.tag.removeprefix(_TAG)
        if kind in ("int", "float"):
            is_text = not _prints_as_typed(node.value) if named else _NOT_DECIMAL.match(node.value)
        else:
            is_text = named and kind in ("bool", "null", "timestamp", "value") and node.value
        node.tag = f"{_TAG}str" if is_text else node.tag
    elif (node, named) not in seen:  # aliases can make a small file a huge tree
        seen.add((node, named))
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                _keep_as_typed(item, names, named, seen)
            return
        keys = set()
        for key, value in node.value:
            if (word := key.value if isinstance(key, yaml.ScalarNode) else key) in keys:
                raise ValueError(
                    f"line {key.start_mark.line + 1} repeats the key {short_repr(word)}"
                )
            keys.add(word)
            _keep_as_typed(value, names, word in names and value.tag != f"{_TAG}null", seen)


def _prints_as_typed(number: str) -> bool:
    """Or is whole: 7.0 is how a spreadsheet writes 7."""
    if _WHOLE.fullmatch(number):
        return True
    return bool(_FRACTION.fullmatch(number)) and repr(float(number)) == number


def _decimal(number: str) -> float | str:
    return float(number) if _prints_as_typed(number) else number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it repeats the key {short_repr(key)}")
    return mapping


def as_seen(name: Any) -> str:
    """`name` as a reader sees it: whatever its type, spacing, unseen marks and Unicode form."""
    if not (text := str(name)).isascii():
        shown = (letter for letter in text if unicodedata.category(letter) != "Cf")
        text = unicodedata.normalize("NFKC", "".join(shown))
    return " ".join(text.split())


def refuse_twins(names: Iterable[Any], kind: str, key: Callable[[Any], Any] = as_seen) -> None:
    """Two names that look the same are one name mistyped. `kind` says what they name."""
    first: dict[Any, Any] = {}
    for name in names:
        if (twin := first.setdefault(key(name), name)) != name:
            raise ValueError(
                f"the {kind} {twin!a:.100} and {name!a:.100} differ only in type, spacing or "
                "Unicode form; spell them alike, or rename one"
            )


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
    if draft.is_dir() and (path / _CLAIM).exists():  # its lock must stay where it is
        for part in sorted(draft.iterdir()):
            _swap_in(part, path / part.name)
        return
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


class FolderInUse(ValueError):
    """It holds earlier results, or a running command has claimed it."""


def require_unused(folder: Path, remedy: str) -> None:
    """Refuse to write where earlier results lie. Only `claim_folder` also keeps others out."""
    if folder.exists() and not (
        folder.is_dir() and all(is_litter(part.name) for part in folder.iterdir())
    ):
        raise FolderInUse(f"{folder}: already in use; {remedy}")


@contextmanager
def claim_folder(folder: Path, remedy: str, *, resume: bool = False) -> Iterator[None]:
    """Make `folder`, and keep every other claim off it until the block or the process ends.

    Unless `resume`, one with contents is refused, with `remedy`. Folders that were made here and
    stay empty are removed again. Claims do not nest.
    """
    claim = folder.absolute() / _CLAIM
    if not (folder.is_dir() and (resume or claim.exists())):
        require_unused(folder, remedy)
    made = [path for path in claim.parents if not path.exists()]
    lock = filelock.FileLock(claim, timeout=0)
    try:
        for tries_left in reversed(range(_CLAIM_TRIES)):
            # The last holder may be removing the empty folder just now.
            with suppress(*(FileNotFoundError, FileExistsError) if tries_left else ()):
                folder.mkdir(parents=True, exist_ok=True)
                lock.acquire()
                break
    except filelock.Timeout:
        raise FolderInUse(
            f"{folder}: already in use by a running command; wait for it, or choose another"
        ) from None
    except OSError as error:
        raise OSError(f"{folder}: cannot be written ({error.strerror}); choose another") from None
    try:
        if not resume:
            require_unused(folder, remedy)
        yield
    finally:
        # Before the release, or it could be the next holder's. Windows removes it on release.
        with suppress(OSError):
            claim.unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


@contextmanager
def claim_file(path: Path) -> Iterator[None]:
    """Keep every other claim off `path` until the block or the process ends. It may exist."""
    beside = path.parent / f".{path.name}.claim"
    with ExitStack() as held:
        try:
            held.enter_context(claim_folder(beside, "", resume=True))
        except (FolderInUse, OSError) as error:
            raise type(error)(str(error).replace(beside.name, path.name)) from None
        yield


@contextmanager
def claim_new_folder(wanted: Path) -> Iterator[Path]:
    """Claim the first of `wanted`, `wanted-2` and so on that nothing uses."""
    with ExitStack() as held:
        folder = wanted
        for number in itertools.count(2):
            with suppress(FolderInUse):
                held.enter_context(claim_folder(folder, ""))
                break
            folder = wanted.with_name(f"{wanted.name}-{number}")
        yield folder
