"""Whatever chooses actions: networks, search, exports and players."""

import pkgutil
from typing import Any

from covey.policies.players import load_player
from covey.policies.spec import PlayerSpec

#: Imported on first use: these load torch and Ray, or a game, which other players do without.
_LAZY = {
    "CoveyPolicy": "covey.policies.flatland",
    "MCTSModule": "covey.policies.mcts_module",
    "RailEnvPlayer": "covey.policies.flatland",
    "export_policy": "covey.policies.export",
}

__all__ = ["PlayerSpec", "load_player"]
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_LAZY[name]}:{name}")
