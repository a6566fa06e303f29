"""A recorded game played back, with what the report takes from it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.game import TRUNCATED, Game
from covey.core.jit import Array
from covey.evaluation.game_parts import part_for
from covey.evaluation.matches import EpisodeRecord, play_back
from covey.evaluation.report import scenes
from covey.evaluation.report.colours import NEUTRAL
from covey.evaluation.report.tables import ReportTable


class Episode:
    """Of any game. Each of `teams` has a player, with one of `names` and of `colours`."""

    #: Whether a score says something before the game ends.
    has_curves = True

    def __init__(
        self,
        game: Game[Any],
        seed: int,
        record: EpisodeRecord,
        teams: list[str],
        names: Sequence[str],
        colours: Sequence[str],
    ) -> None:
        self.game, self.record, self.teams, self.names = game, record, teams, names
        self.colours = colours
        self.play_back(seed)

    def play_back(self, seed: int) -> None:
        self.states: Sequence[Any]
        self.states, self.returns = zip(*play_back(self.game, seed, self.record), strict=True)

    @property
    def measure(self) -> str:
        """What `curves` show."""
        return self.game.score_name

    def curves(self) -> Array:
        """For each seat, its score if the game ended at each step."""
        game, pairs = self.game, zip(self.states, self.returns, strict=True)
        scores = np.concatenate([game.scores(state, returns) for state, returns in pairs])
        members = (game.team_of == game.teams.index(team) for team in self.teams)
        return np.array([scores[:, own].mean(axis=1) for own in members])

    def picture(self, state: Any) -> Array:
        return self.game.render(state, 0)

    def players(self) -> list[dict[str, Any]]:
        """With no colour, since a game's own picture has colours that only it knows."""
        seats = zip(self.names, self.teams, strict=True)
        return [{"name": name, "team": team} for name, team in seats]

    def scene(self) -> scenes.Scene:
        return scenes.picture_scene(self.picture, self.states) | {"players": self.players()}

    @property
    def is_over(self) -> bool:
        """Or else it was cut."""
        return bool(self.game.over(self.states[-1])[0])

    def ending(self) -> str:
        """Why the game ended, in sentences. Of one that was cut, only what happened before."""
        if not self.is_over:
            return ""
        timed_out = TRUNCATED in self.game.status(self.states[-1])
        how = "reached its time limit" if timed_out else "ended by its rules"
        return f"The game {how} at step {len(self.states) - 1:,}."

    def remarks(self) -> list[list[str]]:
        """For each seat, any words that its score needs beside it."""
        return [[] for _ in self.teams]

    def explained(self) -> dict[str, str]:
        """What the game's measure and metrics mean, by the names of their columns."""
        return {}

    def colour_of(self, team: str) -> str:
        """Of the player that holds `team`, or of a seat that the game's own opponents hold."""
        return self.colours[self.teams.index(team)] if team in self.teams else NEUTRAL

    def losses(self) -> list[dict[str, Any]]:
        """For each seat, in a game that can explain them."""
        return []

    @staticmethod
    def loss_table(scope: str, accounts: Sequence[Mapping[str, Any]]) -> ReportTable:
        """Of `losses` or their means, each with a `name`. `scope` ends the title."""
        return ReportTable("", [])

    @cached_property
    def bare_states(self) -> list[Any]:
        """States of the game's own rules, without what wrappers add."""
        return [self.game.unwrapped_state(state) for state in self.states]

    def save(self, stem: Path) -> None:
        """Write the game in its reference engine's format, if that is one file."""


def episode_type(game: Game[Any]) -> type[Episode]:
    return own.EPISODE if (own := part_for(game, "episodes")) else Episode
