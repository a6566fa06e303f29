"""`trained`: the learned players that come with covey, as exports under `trained/`."""

from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.envs.registry import is_own

TRAINED = "trained"


def shipped_export(game: Game[Any]) -> Path | None:
    """The export that `trained` names in `game`, whatever the working folder holds."""
    if not is_own(game.full.source):
        return None
    folder = Path(__file__).parent / TRAINED / game.id
    return folder if folder.is_dir() else None


def player_names(game: Game[Any]) -> list[str]:
    """The names that stand for a player of `game`, and not for a path."""
    return [*game.full.players, *[TRAINED][: shipped_export(game) is not None]]
