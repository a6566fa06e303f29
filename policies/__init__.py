"""Whatever chooses actions: networks, search, exports and players."""

from covey.policies.players import load_player

__all__ = ["load_player"]
