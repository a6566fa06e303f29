"""Whatever chooses actions: networks, search, exports and players."""

import pkgutil
from typing import TYPE_CHECKING, Any

from covey.policies.players import load_player
from covey.policies.spec import PlayerSpec

if TYPE_CHECKING:
    from covey.policies.export import export_policy
    from covey.policies.flatland import CoveyPolicy, RailEnvPlayer
    from covey.policies.mcts_module import MCTSModule

#: Imported on first use: these load torch and Ray, or a game, which other players do without.
_LAZY = {
    "CoveyPolicy": "covey.policies.flatland",
    "MCTSModule": "covey.policies.mcts_module",
    "RailEnvPlayer": "covey.policies.flatland",
    "export_policy": "covey.policies.export",
}

__all__ = [
    "CoveyPolicy",
    "MCTSModule",
    "PlayerSpec",
    "RailEnvPlayer",
    "export_policy",
    "load_player",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_LAZY[name]}:{name}")
