"""A recorded game played back, with what the report takes from it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.state import DONE
from covey.envs.halite import Replay, kaggle, replays
from covey.envs.halite.game import Halite
from covey.envs.halite.state import State
from covey.evaluation.halite.ship_losses import analyse
from covey.evaluation.matches import Record, play_back
from covey.evaluation.report import scenes


class Episode:
    """Of any game. `teams` are those of the game's seats, and `names` their players."""

    def __init__(
        self, game: Game[Any], seed: int, record: Record, teams: list[str], names: Sequence[str]
    ) -> None:
        self.game = game
        self.states, self.returns = zip(*play_back(game, seed, record), strict=True)
        self.record, self.teams, self.names = record, teams, names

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

    def scene(self) -> scenes.Scene:
        return scenes.picture_scene(self.game, self.states)

    def losses(self) -> list[dict[str, Any]]:
        """For each seat, in a game that can explain them."""
        return []

    def save(self, stem: Path) -> None:
        """Write the game in its reference engine's format, if that is one file."""


class FlatlandEpisode(Episode):
    measure = "share of trains arrived"

    @cached_property
    def trains(self) -> Array:
        return np.concatenate([self.game.full_state(state).trains for state in self.states])

    @property
    def level(self) -> Any:
        return self.game.full_state(self.states[0]).levels[0]

    def curves(self) -> Array:
        return (self.trains["state"] == DONE).sum(axis=1)[None] / self.level.trains

    def scene(self) -> scenes.Scene:
        return scenes.flatland_scene(self.level, self.trains)


class HaliteEpisode(Episode):
    @cached_property
    def replay(self) -> Replay:
        game, named = self.game, dict(zip(self.teams, self.names, strict=True))
        rows = [game.full_state(state) for state in self.states]
        actions = self.record.actions
        if game is not game.full:  # built-in players hold some seats
            actions = np.concatenate([state.moves for state in self.states[1:]])
        names = tuple(named.get(agent, agent) for agent in game.full.agents)
        states = State(*map(np.concatenate, zip(*rows, strict=True)))
        return Replay(kaggle.halite_of(game), names, states, actions, None)

    @cached_property
    def accounts(self) -> list[dict[str, Any]]:
        return analyse(self.replay)

    def scene(self) -> scenes.Scene:
        return scenes.halite_scene(self.replay, self.accounts)

    def losses(self) -> list[dict[str, Any]]:
        return [self.accounts[self.game.full.teams.index(team)] for team in self.teams]

    def save(self, stem: Path) -> None:
        game, names, states, actions = (
            getattr(self.replay, part) for part in ("game", "names", "states", "actions")
        )
        if game.options.safe_moves:  # Kaggle's engine would not cancel the same orders
            return
        frames = [replays.frame(states)]
        for row, orders in enumerate(actions):
            frames.append(replays.frame(states, row + 1, kaggle.actions_to(states, row, orders)))
        settings = kaggle.configuration(game, states)
        replays.write_replay(stem.with_suffix(".json.gz"), settings, frames, names)


def episode_type(game: Game[Any]) -> type[Episode]:
    kinds = ((Flatland, FlatlandEpisode), (Halite, HaliteEpisode))
    return next((kind for rules, kind in kinds if isinstance(game.full, rules)), Episode)
