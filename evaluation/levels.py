"""Where an evaluation's games are played: one set of options, or one for each level file."""

import functools
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.envs.registry import make_game, options_type

MAX_LEVELS = 10_000
_LEVEL_SUFFIXES = (".pkl", ".mpk", ".json")
_TEST = re.compile(r"test[ _-]?\d+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Venue:
    id: str
    options: dict[str, Any]  # data and no file names, so that any machine can build the game
    digest: str
    agents: int
    measure: str
    level: str = ""
    test: str = ""

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Venue) and other.digest == self.digest


@functools.lru_cache(maxsize=1)
def game_at(venue: Venue) -> Game[Any]:
    """Shared between calls: copy it before its seated players learn anything."""
    return make_game(venue.id, **venue.options)


def _venue(id: str, options: Mapping[str, Any], **names: str) -> Venue:
    game = make_game(id, **options).for_evaluation()
    if hasattr(game.experience, "study"):
        raise ValueError("that opponent learns only in training; use --worst-case in its place")
    content = json.dumps([game.id, game.options.model_dump(mode="json")], sort_keys=True)
    digest = hashlib.sha256(content.encode()).hexdigest()
    return Venue(
        game.source, game.options.given(), digest, len(game.agents), game.score_name, **names
    )


def find_venues(id: str, options: Mapping[str, Any], levels: Path | None) -> list[Venue]:
    """Every level is read now, so that a bad one is refused before the first game."""
    if levels is None:
        return [_venue(id, options)]
    if "level" not in options_type(id).model_fields:
        raise ValueError(f"--levels is for games with level files, which {id} lacks; leave it out")
    if "level" in options:
        raise ValueError("--levels and --set level= both choose the levels; give one of them")
    if not levels.exists():
        raise FileNotFoundError(f"{levels}: no such folder of levels; check the path")
    folder = levels if levels.is_dir() else levels.parent
    found = (p for p in levels.rglob("*") if p.suffix.lower() in _LEVEL_SUFFIXES and p.is_file())
    files = [p for p in found if not p.name.startswith(".")] if levels.is_dir() else [levels]
    if not 1 <= len(files) <= MAX_LEVELS:
        kinds = ", ".join(_LEVEL_SUFFIXES)
        raise ValueError(f"{levels}: holds {len(files)} levels ({kinds}); give 1 to {MAX_LEVELS:,}")
    names = sorted((path.relative_to(folder) for path in files), key=_in_natural_order)
    return [
        _venue(id, {**options, "level": folder / name}, level=name.as_posix(), test=_test_of(name))
        for name in names
    ]


def _in_natural_order(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _test_of(name: Path) -> str:
    """The "Test_03" in its path, or else its folder, or else the level itself."""
    if found := _TEST.search(name.as_posix()):
        return found[0]
    return name.parent.as_posix() if name.parent.name else name.stem
