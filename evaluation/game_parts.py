"""Finding the code that is particular to one game, without naming any.

The game in `covey.envs.NAME` may have a package `covey.evaluation.NAME`, with any of the modules
`episodes` (its `EPISODE` class), `replays` (a `ReplayFormat`), `accounts` and `worst_case`.
"""

import functools
import importlib
import importlib.util
import pkgutil
from pathlib import Path
from typing import Any

from covey.core.game import Game

_ENVS = "covey.envs."


def part_for(game: Game[Any], name: str) -> Any:
    """The module `name` for `game`, or for the game that it derives from. None if there is none."""
    return next(iter(_parts(name, folders_of(game))), None)


def folders_of(game: Game[Any]) -> list[str]:
    """The NAME of its package in `covey.envs`, and those of the games that it derives from."""
    modules = (kind.__module__ for kind in type(game.unwrapped).__mro__)
    return [m.removeprefix(_ENVS).partition(".")[0] for m in modules if m.startswith(_ENVS)]


def all_parts(name: str) -> list[Any]:
    """The module `name` of every game that has one, in alphabetical order."""
    return _parts(name, _folders())


@functools.cache
def _folders() -> list[str]:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [m.name for m in found if m.ispkg and importlib.util.find_spec(_ENVS + m.name)]


def _parts(name: str, folders: list[str]) -> list[Any]:
    names = (f"{__package__}.{folder}.{name}" for folder in folders if folder in _folders())
    return [importlib.import_module(own) for own in names if importlib.util.find_spec(own)]
