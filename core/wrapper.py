"""What the games that exist only inside a training run have in common."""

from typing import Any, TypeVar

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array

S = TypeVar("S")


class Wrapped(Game[S]):
    """It has the agents, spaces and name of `game`, so the same networks play both."""

    def __init__(self, game: Game[Any]) -> None:
        teams = {
            team: np.flatnonzero(game.team_of == t).tolist() for t, team in enumerate(game.teams)
        }
        super().__init__(game.id, game.options, game.agents, game.groups, teams)
        self.game = game
        self.masked, self.default_action = game.masked, game.default_action
        self.score_name, self.state_space = game.score_name, game.state_space

    @property
    def seats(self) -> Array:
        return self.game.seats

    @property
    def fingerprint(self) -> str:
        return self.game.fingerprint

    def snapshot(self, state: S) -> dict[str, Any]:
        raise ValueError("an episode under a pool or a curriculum cannot be stored; use make_game")

    def _valid(self, state: S) -> bool:
        return False
