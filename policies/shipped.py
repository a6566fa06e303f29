"""`trained`: the learned players that come with covey, as exports under `trained/`."""

import json
from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.envs.registry import is_own

TRAINED = "trained"


def shipped_export(game: Game[Any]) -> Path | None:
    """The export that `trained` names in `game`, whatever the working folder holds."""
    if not is_own(game.full.source):
        return None
    name = f"{game.id}-{game.variant}" if game.variant else game.id
    if (folder := Path(__file__).parent / TRAINED / name).is_dir():
        return folder
    # It may lie under the id of a game that it only plays, as Flatland's dispatcher does.
    manifests = sorted(folder.parent.glob("*/manifest.json"))
    learned = {json.loads(manifest.read_bytes())["game"]: manifest.parent for manifest in manifests}
    return learned.get(name)


def player_names(game: Game[Any]) -> list[str]:
    """The names that stand for a player of `game`, and not for a path."""
    return [*game.full.players, *[TRAINED][: shipped_export(game) is not None]]
