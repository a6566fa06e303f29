"""Each player's worst game, which an evaluation records and its report shows."""

from collections.abc import Iterable
from typing import NamedTuple

from covey.evaluation.store import GameResult


class Worst(NamedTuple):
    #: Lower is worse: a forfeit, then more players ahead of it, then a lower score.
    merit: tuple[bool, int, float]
    game: GameResult


def worst_games(games: Iterable[GameResult]) -> dict[int, Worst]:
    """By entry. Of equally bad games it is the first."""
    found: dict[int, Worst] = {}
    for game in games:
        seats = list(zip(game.seating, game.scores, game.forfeits, strict=True))
        finishers = [score for _, score, forfeit in seats if forfeit is None]
        for entry, score, forfeit in seats:
            ahead = sum(other > score for other in finishers)
            merit = (True, -ahead, score) if forfeit is None else (False, 0, 0.0)
            if entry not in found or merit < found[entry].merit:
                found[entry] = Worst(merit, game)
    return found
