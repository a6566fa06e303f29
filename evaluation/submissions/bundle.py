"""A submission's files, read once, so that every game and every machine gets the same copy."""

import ast
import hashlib
import os
import re
import tarfile
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from covey.core.files import MEGABYTE
from covey.core.options import brief

MAIN = "main.py"
ARCHIVES = (".tar.gz", ".tgz", ".tar")
MAX_BYTES, MAX_FILES, MAX_PATH = 512 * MEGABYTE, 10_000, 240
_MAX_PARSED = 8 * MEGABYTE
_LITTER = re.compile(r"__pycache__|__MACOSX|\._.*|\.git|\.venv|\.DS_Store")
_IMPORT = re.compile(rb"(?:\bimport|\bfrom)[ \t]+([\w., \t]+)")
_QUOTED_NAME = re.compile(rb"""["'](?:\./)?([^"'/\r\n]{1,200})(?:/[^"'\r\n]{0,200})?["']""")


@dataclass(frozen=True)
class Bundle:
    main: str
    files: dict[str, bytes]
    executables: frozenset[str] = frozenset()

    def digest(self) -> str:
        summed = hashlib.sha256(self.main.encode(errors="replace"))
        for name, data in sorted(self.files.items()):
            summed.update(f"\0{name!r}\0{len(data)}\0".encode() + data)
        return summed.hexdigest()

    def mentions(self, word: str) -> bool:
        return any(word.encode() in data for name, data in self.files.items() if is_code(name))

    def functions(self) -> dict[str, list[str]]:
        """The main file's top-level functions and their parameters, as far as can be told."""
        if len(source := self.files[self.main]) > _MAX_PARSED:
            return {}
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(source).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return {}
        defined = [node for node in body if isinstance(node, ast.FunctionDef)]
        return {node.name: [argument.arg for argument in node.args.args] for node in defined}

    def unpack(self, folder: Path) -> None:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            if name in self.executables:
                (folder / name).chmod(0o755)


def is_code(name: str) -> bool:
    return name.lower().endswith(".py")


def is_submission(path: Path) -> bool:
    if path.is_dir():
        return (path / MAIN).is_file()
    return is_code(path.name) or path.name.lower().endswith(ARCHIVES)


class _Collector:
    """Gathers files, and refuses as soon as a limit is passed."""

    def __init__(self, source: Path) -> None:
        self.source, self.size, self.count = source, 0, 0
        self.files: dict[str, bytes] = {}
        self.executables: set[str] = set()

    def admit(self, name: str, size: int, mode: int) -> None:
        self.size, self.count = self.size + size, self.count + 1
        if self.size > MAX_BYTES or self.count > MAX_FILES or len(os.fsencode(name)) > MAX_PATH:
            raise ValueError(
                f"{self.source}: unpacks past the limit of {MAX_BYTES // MEGABYTE} MB, "
                f"{MAX_FILES:,} files and {MAX_PATH} bytes a path; leave out what it does not need"
            )
        if mode & 0o100:
            self.executables.add(name)

    def add(self, folder: Path, paths: Iterable[Path]) -> list[str]:
        names = []
        for path in paths:
            names.append(name := path.relative_to(folder).as_posix())
            self.admit(name, path.stat().st_size, path.stat().st_mode)
            self.files[name] = path.read_bytes()
        return names

    def bundle(self, main: str) -> Bundle:
        return Bundle(main, self.files, frozenset(self.executables))


def read_bundle(path: Path, private: Collection[Path] = ()) -> Bundle:
    """A `.py` file, a folder or an archive. Nothing at or under a `private` path is taken."""
    path = path.resolve()
    collector = _Collector(path)
    others = {other for other in private if not path.is_relative_to(other)}
    if path.is_dir():
        collector.add(path, _files_under(path, path, others))
        return collector.bundle(MAIN)
    if is_code(path.name):
        return _with_neighbours(path, collector, others)
    try:
        return _from_archive(path, collector)
    except (tarfile.TarError, EOFError, zlib.error, OSError, RecursionError):
        raise ValueError(f"{path}: not a whole .tar.gz archive; pack it again") from None


def _files_under(path: Path, root: Path, private: Collection[Path]) -> Iterator[Path]:
    """Links are followed only to files within `root`."""
    if path in private or _LITTER.fullmatch(path.name):
        return
    if path.is_file():
        real = path.resolve()
        if not real.is_relative_to(root) or any(map(real.is_relative_to, private)):
            raise ValueError(f"{path}: links to a file outside the submission; copy the file in")
        yield path
    elif path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from _files_under(inner, root, private)


def _with_neighbours(main: Path, collector: _Collector, private: Collection[Path]) -> Bundle:
    """A file brings the modules beside it that it imports, and the files that it names."""
    folder = main.parent
    beside = {p.name: p for p in folder.iterdir() if not any(q.is_relative_to(p) for q in private)}
    beside.pop(main.name, None)
    unread = collector.add(folder, [main])
    for name in unread:
        source = collector.files[name] if is_code(name) else b""
        modules = {word for line in _IMPORT.findall(source) for word in re.findall(rb"\w+", line)}
        named = {os.fsdecode(word) for word in _QUOTED_NAME.findall(source)}
        wanted = {os.fsdecode(word) + suffix for word in modules for suffix in ("", ".py")}
        # A bare word in quotes is too often a key that happens to be a folder's name.
        wanted |= {n for n in named if "." in n or os.fsencode(n) + b"/" in source}
        for neighbour in sorted(wanted & set(beside)):
            unread += collector.add(folder, _files_under(beside.pop(neighbour), folder, private))
    return collector.bundle(main.name)


def _from_archive(path: Path, collector: _Collector) -> Bundle:
    with tarfile.open(path) as archive:
        for member in archive:
            inner = PurePosixPath(member.name)
            if inner.is_absolute() or ".." in inner.parts:
                raise ValueError(
                    f"{path}: {brief(member.name)} escapes its folder; pack it from inside"
                )
            if not (member.isfile() or member.isdir()):
                raise ValueError(
                    f"{path}: {brief(member.name)} is a link or device; pack plain files (tar -h)"
                )
            collector.admit(str(inner), member.size, member.mode)
            stream = archive.extractfile(member)
            if stream and not any(map(_LITTER.fullmatch, inner.parts)):
                collector.files[str(inner)] = stream.read()
        archive.fileobj.read(MEGABYTE)  # the padding, after which gzip tests its checksum
    names = collector.files
    if clash := {str(p) for name in names for p in PurePosixPath(name).parents} & set(names):
        raise ValueError(f"{path}: {brief(min(clash))} is both a file and a folder; pack it again")
    # People pack the folder as often as its contents.
    mains = [name for name in names if PurePosixPath(name).name == MAIN]
    nearest = [name for name in mains if name.count("/") == min(m.count("/") for m in mains)]
    if len(nearest) != 1:
        raise ValueError(f"{path}: has no single {MAIN} at its top; put one there")
    top = nearest[0].removesuffix(MAIN)
    return Bundle(
        MAIN,
        {name.removeprefix(top): data for name, data in names.items() if name.startswith(top)},
        frozenset(name.removeprefix(top) for name in collector.executables),
    )
