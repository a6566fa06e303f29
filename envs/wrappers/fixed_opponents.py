"""A game in which bots have taken some of the seats."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Experience, Lineup
from covey.core.choices import UnitRewards
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import Options
from covey.core.wrapper import GameWrapper


class FixedOpponentsState(NamedTuple):
    inner: Any
    moves: Array  # (W, A, U) of the full game: what every agent did in the last step
    memories: tuple[Any, ...]


class FixedOpponents(GameWrapper[FixedOpponentsState]):
    """Its agents are those of `game` that no bot plays. `options` describe the whole."""

    internal = True

    def __init__(self, game: Game[Any], bots: Sequence[Bot], options: Options) -> None:
        super().__init__(game)
        self.lineup = Lineup(bots)
        self._seats = np.setdiff1d(np.arange(len(game.agents)), self.lineup.agents)
        if not len(self._seats):
            raise ValueError("built-in players hold every seat; leave one open")

        def open_among(members: Array) -> tuple[int, ...]:
            return tuple(np.flatnonzero(members[self._seats]).tolist())

        groups = [
            replace(group, agents=open_among(game.group_of == number))
            for number, group in enumerate(game.groups)
        ]
        teams = {team: open_among(game.team_of == number) for number, team in enumerate(game.teams)}
        Game.__init__(
            self,
            game.id,
            options,
            [game.agents[seat] for seat in self._seats],
            [group for group in groups if group.agents],
            {team: members for team, members in teams.items() if members},
        )
        if np.ndim(game.default_action):
            self.default_action = game.default_action[self._seats]

    def around(self, wrapped: Game[Any]) -> "FixedOpponents":
        """The same opponents, in a wrapper of the full game."""
        return FixedOpponents(wrapped, wrapped.adopt(self.lineup.bots), self.options)

    @property
    def full(self) -> Game[Any]:
        return self.game

    @property
    def seats(self) -> Array:
        return self._seats

    def inner(self, state: FixedOpponentsState) -> Any:
        return state.inner

    full_state = inner

    @property
    def experience(self) -> Experience | None:
        return next((bot.experience for bot in self.lineup.bots if bot.experience), None)

    def allocate(self, worlds: int) -> FixedOpponentsState:
        moves, memories = self.game.blank_actions(worlds), self.lineup.allocate(worlds)
        return FixedOpponentsState(self.game.allocate(worlds), moves, memories)

    def status(self, state: FixedOpponentsState) -> Array:
        return self.game.status(state.inner).take(self._seats, axis=1)

    def on_reset(self, state: FixedOpponentsState, rows: Array, seeds: Array) -> None:
        state.moves[rows] = 0
        self.lineup.reset(state.memories, state.inner, rows, seeds)

    def _step(self, state: FixedOpponentsState, actions: Array, rewards: Array) -> None:
        self.lineup.act(state.memories, state.inner, state.moves)
        state.moves[:, self._seats, : self.units] = actions
        everyone = np.zeros(state.moves.shape[:2])
        self.game._run_step(state.inner, state.moves, everyone)
        everyone.take(self._seats, axis=1, out=rewards, mode="clip")

    def legal(self, state: FixedOpponentsState) -> Array:
        legal = self.game.legal(state.inner).take(self._seats, axis=1)
        return np.ascontiguousarray(legal[:, :, : self.units, : self.choices])

    def _observe(
        self, state: FixedOpponentsState, worlds: Array, agents: Array, out: Array
    ) -> None:
        self.game._run_observe(state.inner, worlds, self._seats[agents], out)

    def _redraw(self, state: FixedOpponentsState, team: str, seeds: Array) -> None:
        super()._redraw(state, team, seeds)
        state.moves[...] = 0
        self.lineup.redraw(state.memories, state.inner, seeds)

    def seated_moves(self, state: FixedOpponentsState) -> tuple[Array, Array]:
        return state.moves, np.zeros(state.moves.shape[:2])  # no value is learned for these seats

    def finish(self, state: FixedOpponentsState, rows: Array) -> None:
        super().finish(state, rows)
        self.lineup.finish(state.memories, state.inner, rows)

    def forfeit(self, state: FixedOpponentsState, world: int, player: int, reason: str) -> None:
        super().forfeit(state, world, int(self._seats[player]), reason)

    def unit_rewards(
        self, before: Any, after: Any, worlds: Array, agents: Array, actions: Array
    ) -> UnitRewards:
        return super().unit_rewards(before, after, worlds, self._seats[agents], actions)

    def infos(self, state: FixedOpponentsState) -> dict[str, Array]:
        infos = self.game.infos(state.inner)
        return {name: values.take(self._seats, axis=1) for name, values in infos.items()}

    def scores(self, state: FixedOpponentsState, returns: Array) -> Array:
        everyone = np.zeros(state.moves.shape[:2])
        everyone[:, self._seats] = returns
        return self.game.scores(state.inner, everyone)[:, self._seats]

    def _valid(self, state: FixedOpponentsState) -> bool:
        limits = self.game._limits[:, None]
        return (
            super()._valid(state)
            and bool(((state.moves >= 0) & (state.moves < limits)).all())
            and all(b.valid(m) for b, m in zip(self.lineup.bots, state.memories, strict=True))
        )
