"""A submission's files, read once, so that every game and every machine gets the same copy."""

import functools
import hashlib
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath

from covey.core.files import MEGABYTE, is_litter
from covey.core.options import short_repr

MAIN, MANIFEST = "main.py", "manifest.json"
#: What a folder or archive is played by, in order of preference. A manifest is an export's.
MAINS = (MAIN, "agent.py", "submission.py", MANIFEST)
#: The Flatland starter kit's. Its policy's file counts only beside its observation builder's.
DOCKERFILE, KIT_POLICY, _KIT_BUILDER = "Dockerfile", "my_policy.py", "my_observation_builder.py"
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES, MAX_FILES, MAX_PATH = 512 * MEGABYTE, 10_000, 240
_DEPTH = 3  # of folders that are searched for the main file
_PLAYS = re.compile(rb"^(def +)?(act|agent) *[(=:]|^def +\w+\(\s*obs", re.MULTILINE)
_NAMES_POLICY = re.compile(rb"^[ \t]*((?i:ENV)[ \t]+|ENV .* )?POLICY(_CLS)?[= \t]", re.MULTILINE)
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


class NoPlayerError(ValueError):
    """A folder or archive has nothing in it to play."""


@dataclass(frozen=True)
class Bundle:
    main: str
    files: dict[str, bytes]
    executables: frozenset[str] = frozenset()
    alone: bool = False  # whether it was submitted as one file

    @property
    def is_kit(self) -> bool:
        """Whether it is in the format of the Flatland starter kit."""
        return self.main == DOCKERFILE or (self.main == KIT_POLICY and _KIT_BUILDER in self.files)

    def digest(self) -> str:
        summed = hashlib.sha256(self.main.encode(errors="replace"))
        for name, data in sorted(self.files.items()):
            summed.update(f"\0{name!r}\0{len(data)}\0".encode() + data)
        return summed.hexdigest()

    def mentions(self, word: str) -> bool:
        return any(word.encode() in data for name, data in self.files.items() if is_code(name))

    def unpack(self, folder: Path) -> None:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            if name in self.executables:
                (folder / name).chmod(0o755)


def is_code(name: str) -> bool:
    return name.lower().endswith(".py")


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)


def seems_to_play(path: Path) -> bool:
    """Whether a Python file looks like a player, and not like a module that one imports.

    A Dockerfile does if it names a policy.
    """
    with path.open("rb") as file:
        return _plays(path.name, file.read(MAX_BYTES))


def _plays(name: str, content: bytes) -> bool:
    return bool((_PLAYS if is_code(name) else _NAMES_POLICY).search(content))


def holds_kit(folder: Path) -> bool:
    """Whether `folder` is a submission to the Flatland kit, or the package of one."""
    if (folder / DOCKERFILE).is_file() and seems_to_play(folder / DOCKERFILE):
        return True
    return all((folder / name).is_file() for name in (KIT_POLICY, _KIT_BUILDER))


def main_in(folder: Path) -> Path | None:
    """The file that plays for a folder."""
    found = (path for depth in range(_DEPTH) for path in folder.glob("*/" * depth + "*"))
    names = [path.relative_to(folder).as_posix() for path in found if path.is_file()]
    main = _choose_main(names, lambda name: seems_to_play(folder / name))
    return folder / main if main else None


def _choose_main(names: Collection[str], plays: Callable[[str], bool]) -> str | None:
    """The one nearest to the top, since people pack a folder as often as its contents."""
    paths = [path for path in map(PurePosixPath, names) if not is_litter(path)]
    for depth in sorted({len(path.parts) for path in paths}):
        level = [path for path in paths if len(path.parts) == depth]
        images = [path for path in level if path.name == DOCKERFILE and plays(str(path))]
        usual = ([path for path in level if path.name == wanted] for wanted in MAINS)
        kits = [p for p in level if p.name == KIT_POLICY and p.with_name(_KIT_BUILDER) in level]
        for mains in (images, kits, *usual):
            if mains:
                return str(mains[0]) if len(mains) == 1 else None
        found = [str(path) for path in level if is_code(path.name) and plays(str(path))]
        if len(found) == 1 and not any(path.name == MAIN for path in paths):
            return found[0]
    return None


def no_player(path: Path) -> NoPlayerError:
    return NoPlayerError(f"{path}: has no single {MAIN}, agent.py or export; put one at its top")


class _Collector:
    """Gathers files, and refuses as soon as a limit is passed."""

    def __init__(self, source: Path) -> None:
        self.source, self.size, self.count = source, 0, 0
        self.files: dict[str, bytes] = {}
        self.executables: set[str] = set()

    def add(self, name: str, size: int, mode: int, read: Callable[[], bytes]) -> None:
        """`mode` is as in `os.stat`, with the kind of file."""
        inner = PurePosixPath(name)
        # As this system reads each part: on Windows, one may hold a drive or backslashes.
        if any(part.anchor or ".." in part.parts for part in map(PurePath, inner.parts)):
            raise ValueError(
                f"{self.source}: {short_repr(name)} escapes its folder; pack it from inside"
            )
        self.size, self.count = self.size + size, self.count + 1
        if self.size > MAX_BYTES or self.count > MAX_FILES or len(os.fsencode(name)) > MAX_PATH:
            raise ValueError(
                f"{self.source}: unpacks past the limit of {MAX_BYTES // MEGABYTE} MB, "
                f"{MAX_FILES:,} files and {MAX_PATH} bytes a path; leave out what it does not need"
            )
        if stat.S_ISDIR(mode) or is_litter(inner):
            return
        if not stat.S_ISREG(mode):
            raise ValueError(
                f"{self.source}: {short_repr(name)} is a link or device; pack plain files"
            )
        self.files[str(inner)] = read()
        if mode & stat.S_IXUSR:
            self.executables.add(str(inner))

    def add_file(self, path: Path, folder: Path) -> None:
        facts = path.stat()
        self.add(path.relative_to(folder).as_posix(), facts.st_size, facts.st_mode, path.read_bytes)

    def add_tar(self) -> None:
        with tarfile.open(self.source) as archive:
            for member in archive:
                kind = stat.S_IFREG if member.isfile() else stat.S_IFDIR * member.isdir()
                read = functools.partial(_untar, archive, member)
                self.add(member.name, member.size, kind | member.mode & 0o777, read)
            archive.fileobj.read(MEGABYTE)  # the padding, after which gzip tests its checksum

    def add_zip(self) -> None:
        with zipfile.ZipFile(self.source) as archive:
            for member in archive.infolist():
                name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
                if not stat.S_IFMT(mode):  # packed on Windows
                    mode |= stat.S_IFDIR if name.endswith("/") else stat.S_IFREG
                self.add(name, member.file_size, mode, functools.partial(_unzip, archive, member))

    def bundle(self, main: str) -> Bundle:
        """Of the folder that holds `main`."""
        top = main.removesuffix(PurePosixPath(main).name)
        inside = {name: name.removeprefix(top) for name in self.files if name.startswith(top)}
        files = {inside[name]: self.files[name] for name in inside}
        executables = frozenset(inside[name] for name in self.executables & inside.keys())
        return Bundle(inside[main], files, executables)


def _untar(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    stream = archive.extractfile(member)
    assert stream
    return stream.read()


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # with no size, all is inflated at once


def read_bundle(path: Path, private: Collection[Path] = ()) -> Bundle:
    """A `.py` file alone, a folder or an archive. Nothing at or under a `private` path is taken."""
    collector = _Collector(path)
    if path.is_dir():
        root = path.resolve()
        others = {other for other in private if not root.is_relative_to(other)}
        main = main_in(root)
        for file in _files_under(main.parent, root, others) if main else ():
            collector.add_file(file, root)
        name = main and main.relative_to(root).as_posix()
    elif is_code(path.name):
        real = path.resolve()
        collector.add_file(real, real.parent)
        return replace(collector.bundle(real.name), alone=True)
    else:
        _read_archive(path, collector)
        name = _choose_main(collector.files, lambda n: _plays(n, collector.files[n]))
    if not name or name not in collector.files:
        raise no_player(path)
    return collector.bundle(name)


def _files_under(folder: Path, root: Path, private: Collection[Path]) -> Iterator[Path]:
    """Links are followed only to files within `root`."""
    for path in sorted(folder.iterdir()):
        if path in private or is_litter(path.name):
            continue
        if path.is_file():
            real = path.resolve()
            if not real.is_relative_to(root) or any(map(real.is_relative_to, private)):
                raise ValueError(
                    f"{path}: links to a file outside the submission; copy the file in"
                )
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files_under(path, root, private)


def _read_archive(path: Path, collector: _Collector) -> None:
    try:
        collector.add_zip() if path.suffix.lower() == ".zip" else collector.add_tar()
    # zipfile has RuntimeErrors for a password and for an unknown method.
    except (*_DAMAGE, RuntimeError, UnicodeError):
        raise ValueError(f"{path}: not a whole archive, or a locked one; pack it again") from None
    names = collector.files
    if clash := {str(p) for name in names for p in PurePosixPath(name).parents} & set(names):
        raise ValueError(
            f"{path}: {short_repr(min(clash))} is both a file and a folder; pack it again"
        )
