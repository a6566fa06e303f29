"""The submission's end of Kaggle's `agent(observation, configuration)` for Halite."""

from __future__ import annotations

import json
import sys

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

FUNCTION = "agent"
_settings: dict[str, Any] = {}


class Struct(dict):
    """A dict whose keys are attributes too, as Kaggle's observations are."""

    def __init__(self, *args: Any, **entries: Any) -> None:
        super().__init__(*args, **entries)
        self.__dict__ = self

    def __reduce__(self) -> Any:
        return Struct, (dict(self),)


def may_play(name: str) -> bool:
    """Kaggle takes the last callable that the file defines, whatever its name."""
    return True


def decode(request: bytes) -> list[Any]:
    """The first request brings the settings, and later ones the board as doubles in hex."""
    seen, *settings = json.loads(request.decode())
    if settings:
        _settings.update(settings[0], __raw_path__=sys.argv[0])
    else:
        seen["halite"] = memoryview(bytes.fromhex(seen["halite"])).cast("d").tolist()
    return [Struct(seen), Struct(_settings)]
