"""Whatever chooses actions: networks, search, exports and players."""

from typing import TYPE_CHECKING, Any

from covey.policies.players import load_player

if TYPE_CHECKING:
    from covey.policies.flatland import RailEnvPlayer
    from covey.policies.mcts_module import MCTSModule

__all__ = ["MCTSModule", "RailEnvPlayer", "load_player"]


def __getattr__(name: str) -> Any:
    if name == "MCTSModule":  # loads torch and Ray, which built-in players do without
        from covey.policies.mcts_module import MCTSModule

        return MCTSModule
    if name == "RailEnvPlayer":
        from covey.policies.flatland import RailEnvPlayer

        return RailEnvPlayer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
