"""A player that is one of several in each episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.state_ops import put_rows, take_rows
from covey.envs.wrappers.sampling import OPPONENT_STREAM, draw
from covey.policies.spec import PlayerSpec


@dataclass(frozen=True)
class Mixture:
    """A PlayerSource. Each team, by its name, draws one of its players by their weights."""

    teams: Mapping[str, Sequence[tuple[PlayerSpec, float]]]

    kind: ClassVar[str] = "mixture"

    def identity(self) -> Any:
        return {team: [(p.identity(), w) for p, w in own] for team, own in self.teams.items()}

    def searches(self, settings: Mapping[str, Any]) -> bool:
        return False

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        if settings:
            raise ValueError(f"a mixture takes no setting {next(iter(settings))!r}; leave it out")
        bots: list[Bot] = []
        for number, team in enumerate(game.teams):
            if members := self.teams.get(team):
                lineups = [Lineup(player.bots(game, number)) for player, _ in members]
                bots.append(_MixtureBot(game.full, lineups, [weight for _, weight in members]))
        return bots


class _Memory(NamedTuple):
    drawn: Array  # (W,)
    members: tuple[Any, ...]


class _MixtureBot(Bot):
    def __init__(self, game: Game[Any], lineups: list[Lineup], weights: list[float]) -> None:
        super().__init__(game, lineups[0].agents.tolist())
        self._lineups, self._weights = lineups, weights

    def allocate(self, worlds: int) -> _Memory:
        members = tuple(lineup.allocate(worlds) for lineup in self._lineups)
        return _Memory(np.zeros(worlds, np.int64), members)

    def reset(self, memory: _Memory, state: Any, rows: Array, seeds: Array) -> None:
        memory.drawn[rows] = draw(seeds, OPPONENT_STREAM, self._weights)
        for lineup, own in zip(self._lineups, memory.members, strict=True):
            lineup.reset(own, state, rows, seeds)

    def act(self, memory: _Memory, state: Any, actions: Array) -> None:
        for number in np.unique(memory.drawn).tolist():
            rows = np.flatnonzero(memory.drawn == number)
            own, moves = take_rows(memory.members[number], rows), actions[rows]
            self._lineups[number].act(own, take_rows(state, rows), moves)
            actions[rows] = moves
            put_rows(memory.members[number], rows, own)
