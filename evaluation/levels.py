"""Where an evaluation's games are played: one set of options, or one for each level file."""

import functools
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from covey.core.files import is_litter
from covey.core.game import Game
from covey.envs.external.game import ExternalGame
from covey.envs.external.teams import require_teams
from covey.envs.registry import make_game, options_type

MAX_LEVELS = 10_000
_LEVEL_SUFFIXES = (".pkl", ".mpk", ".json")
#: Added since evaluations were first stored. They count only if given, so that those still resume.
_LATER_OPTIONS = (
    *("perfect_information", "own_state", "rewards", "num_maps", "directed", "rules"),
    *("pay", "search_reward"),
    *("capture_distance", "attacker_sees", "max_travel_time"),
)
#: The same, but an older option of other games has this name. So it is known by its default.
_LATER_DEFAULTS = (("observation", "planes"), ("observation", "view"), ("observation", "vector"))
_TEST = re.compile(r"test[ _-]?\d+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class GameSetup:
    """What builds the game on any machine."""

    source: Any
    options: dict[str, Any]  # data and no file names
    #: Changes when the game does, so that a resumed run cannot mix two of them.
    digest: str
    agents: int
    notes: tuple[str, ...]
    #: Of a level file: its path in the folder, and the test that it belongs to.
    name: str = ""
    test: str = ""


@functools.lru_cache(maxsize=1)
def game_at(setup: GameSetup) -> Game[Any]:
    """Shared between calls: copy it before its seated players learn anything."""
    return make_game(setup.source, **setup.options)


def _setup(id: Any, options: Mapping[str, Any], **names: str) -> GameSetup:
    game = make_game(id, **options).for_evaluation()
    require_teams(game)
    if hasattr(game.experience, "study"):
        raise ValueError("that opponent learns only in training; use --worst-case in its place")
    unused = {name for name in _LATER_OPTIONS if name not in game.options.given()}
    settings = game.options.model_dump(mode="json", exclude=unused)
    settings = {name: own for name, own in settings.items() if (name, own) not in _LATER_DEFAULTS}
    if isinstance(game.unwrapped, ExternalGame):
        # What counts is who is scored together, however that was said. Once each agent was a team.
        settings.pop("teams", None)
        if len(game.teams) < len(game.agents):
            settings["teams"] = game.team_of.tolist()
    content = [game.id, settings, *map(wrapper_name, game.wrappers)]
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    notes = tuple(game.notes)
    return GameSetup(game.source, game.options.given(), digest, len(game.agents), notes, **names)


def notes_of(setups: Sequence[GameSetup]) -> list[str]:
    """The games' own. One that is not true of every level starts with its level's name."""
    shared = [note for note in setups[0].notes if all(note in own.notes for own in setups)]
    rest = ((setup.name, note) for setup in setups for note in setup.notes if note not in shared)
    return [*shared, *(f"{name}: {note}" for name, note in rest)]


def wrapper_name(wrapper: Any) -> str:
    """With its arguments, if it is a `functools.partial`."""
    if isinstance(wrapper, functools.partial):
        named = (f"{name}={value!r}" for name, value in sorted(wrapper.keywords.items()))
        return f"{wrapper_name(wrapper.func)}({', '.join([*map(repr, wrapper.args), *named])})"
    return getattr(wrapper, "__name__", type(wrapper).__name__)


def find_levels(id: Any, options: Mapping[str, Any], levels: Path | None) -> list[GameSetup]:
    """Every level is read now, so that a bad one is refused before the first game."""
    if levels is None:
        return [_setup(id, options)]
    if "level" not in options_type(id).model_fields:
        raise ValueError(f"--levels is for games with level files, which {id} lacks; leave it out")
    if "level" in options:
        raise ValueError("--levels and --set level= both choose the levels; give one of them")
    if not levels.exists():
        raise FileNotFoundError(f"{levels}: no such folder of levels; check the path")
    folder = levels if levels.is_dir() else levels.parent
    found = (p for p in levels.rglob("*") if p.suffix.lower() in _LEVEL_SUFFIXES and p.is_file())
    files = [p for p in found if not p.name.startswith(".")] if levels.is_dir() else [levels]
    names = [name for path in files if not is_litter(name := path.relative_to(folder))]
    if not 1 <= len(names) <= MAX_LEVELS:
        kinds = ", ".join(_LEVEL_SUFFIXES)
        raise ValueError(f"{levels}: holds {len(names)} levels ({kinds}); give 1 to {MAX_LEVELS:,}")
    return [
        _setup(id, {**options, "level": folder / name}, name=name.as_posix(), test=_test_of(name))
        for name in sorted(names, key=_in_natural_order)
    ]


def _in_natural_order(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _test_of(name: Path) -> str:
    """The "Test_03" in its path, or else its folder, or else the level itself."""
    if found := _TEST.search(name.as_posix()):
        return found[0]
    return name.parent.as_posix() if name.parent.name else name.stem
