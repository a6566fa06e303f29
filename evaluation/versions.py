"""Which of an evaluation's stored players each of today's is.

A player is known by its name, and a version by its content. Stored games name versions.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, ClassVar, NamedTuple, NoReturn

from covey.evaluation.submissions.process import Submission
from covey.evaluation.submitted_exports import SubmittedExport
from covey.policies.export_folders import MANIFEST
from covey.policies.spec import PlayerSpec


class Version(NamedTuple):
    """Plain data. The first three are a `PlayerSpec.identity`."""

    name: str
    content: Any
    settings: dict[str, Any]
    #: What the earlier releases did not store: a lone file's name, or how an export plays.
    details: dict[str, str]

    @classmethod
    def of(cls, player: PlayerSpec) -> "Version":
        identity = json.loads(json.dumps(player.identity(), default=repr))
        return cls._make([*identity, _details(player.source)])

    def has_content_of(self, player: PlayerSpec, own: "Version") -> bool:
        """`own` is the version of `player`."""
        if own.settings != self.settings:
            return False
        if "file" in own.details and own.content != self.content:
            # A digest covers the names of the files.
            name, files = self.details.get("file", PurePath(self.name).name), player.source.bundle
            renamed = replace(files, main=name, files={name: files.files[files.main]})
            return bool(replace(player.source, bundle=renamed).identity() == self.content)
        shared = own.details.keys() & self.details.keys()
        return own.content == self.content and all(
            own.details[key] == self.details[key] for key in shared
        )


def _details(source: Any) -> dict[str, str]:
    """An export's identity is that of its weights, though its temperature also counts."""
    if isinstance(source, Submission):
        return {"file": source.bundle.main} if source.bundle.alone else {}
    if isinstance(source, SubmittedExport):
        return {"manifest": hashlib.sha256(source.files.get(MANIFEST, b"")).hexdigest()}
    if modules := getattr(source, "modules", None):
        configs = [own.model_config for own in modules.values()]
        text = json.dumps(configs, sort_keys=True, default=lambda own: type(own).__name__)
        return {"model": hashlib.sha256(text.encode()).hexdigest()}
    return {}


def match(
    entries: Sequence[PlayerSpec], stored: Sequence[Version], last: Sequence[tuple[str, int]]
) -> list[int | None]:
    """The stored version of each entry, or None for a new one. No two entries share one.

    `last` has the name and version of each who played last time. Equal files are told apart by it.
    """
    found: list[int | None] = [None] * len(entries)
    versions, free = [Version.of(entry) for entry in entries], set(range(len(stored)))
    preferences: list[Callable[[str], list[int]]] = [
        lambda name: [version for own, version in last if own == name],
        lambda name: [version for _, version in last],
        lambda name: sorted(free, key=lambda version: (stored[version].name != name, version)),
    ]
    for candidates in preferences:
        for at, (entry, own) in enumerate(zip(entries, versions, strict=True)):
            for version in candidates(entry.name) if found[at] is None else ():
                if version in free and stored[version].has_content_of(entry, own):
                    found[at] = version
                    free.remove(version)
                    break
    return found


@dataclass(frozen=True)
class Retired:
    """The PlayerSource of a version whose games stand, but which plays no more."""

    version: int

    kind: ClassVar[str] = "retired"

    def identity(self) -> int:
        return self.version

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Any, settings: Mapping[str, Any]) -> NoReturn:
        raise ValueError("a retired version cannot play")
