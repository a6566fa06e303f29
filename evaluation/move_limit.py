"""Where a game is cut if nobody says, so that fixed players cannot keep it going for ever."""

import math
from numbers import Integral
from typing import Any

from covey.core.game import Game
from covey.envs.external.copies import layers
from covey.envs.external.game import ExternalGame
from covey.envs.registry import is_own

#: A second or two of an ordinary environment, and longer than any game of chess that is played.
MAX_MOVES = 10_000
#: Gymnasium's and PettingZoo's names. They only ever raise the limit, so a false one does no harm.
_LIMIT_NAMES = ("_max_episode_steps", "max_episode_steps", "max_cycles", "max_steps")


def default_max_moves(game: Game[Any]) -> float:
    """At least MAX_MOVES, and beyond any limit that the game states."""
    if is_own(game.source):
        return math.inf  # each has one in its rules
    bare = game.unwrapped
    holders = [game, bare, bare.options]
    if isinstance(bare, ExternalGame):
        spares = bare.stage.spares
        spares += [] if spares else [bare.stage.create()]
        holders += layers(spares[-1])
        holders.append(getattr(holders[-1], "env", None))  # SISL's games keep their rules there
    stated = (getattr(holder, name, None) for holder in holders for name in _LIMIT_NAMES)
    # One more, for a game that counts from 0.
    cycles = max((int(limit) + 1 for limit in stated if isinstance(limit, Integral)), default=0)
    turns = len(game.agents) if any(group.in_turns for group in game.groups) else 1
    return max(MAX_MOVES, turns * max(cycles, MAX_MOVES // 2))
