"""A Connect Four episode as the report shows it: who has which stones, and how it ended."""

from typing import Any

import numpy as np

from covey.envs.connect_four.rules import BOARD, has_four
from covey.evaluation.report.episodes import Episode

_STONES = "red", "black"


class ConnectFourEpisode(Episode):
    has_curves = False  # only the last move is paid

    def players(self) -> list[dict[str, Any]]:
        stones = dict(zip(self.game.full.teams, _STONES, strict=True))
        return [own | {"team": stones[own["team"]]} for own in super().players()]

    def ending(self) -> str:
        if not self.is_over:
            return ""
        moves, stones = len(self.states) - 1, self.bare_states[-1].stones[0]
        mover = _STONES[(moves - 1) % 2].capitalize()
        if any(map(has_four, stones)):
            return f"{mover} made four in a row at step {moves}."
        if np.bitwise_or.reduce(stones) == BOARD:
            return "The board was full, with no four in a row."
        if np.array_equal(stones, self.bare_states[-2].stones[0]):
            return f"{mover} played in a full column at step {moves}."
        return super().ending()


EPISODE = ConnectFourEpisode
