"""A game in which bots have taken some of the seats."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Experience, Lineup
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import Options


class FixedOpponentsState(NamedTuple):
    inner: Any
    moves: Array  # (W, A, U) of the full game: what every agent did in the last step
    memories: tuple[Any, ...]


class FixedOpponents(Game[FixedOpponentsState]):
    """Its agents are those of `game` that no bot plays. `options` describe the whole."""

    def __init__(self, game: Game[Any], bots: Sequence[Bot], options: Options) -> None:
        self._full = game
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
        super().__init__(
            game.id,
            options,
            [game.agents[seat] for seat in self._seats],
            [group for group in groups if group.agents],
            {team: members for team, members in teams.items() if members},
        )
        self.masked = game.masked
        default = game.default_action
        self.default_action = default[self._seats] if np.ndim(default) else default
        self.score_name = game.score_name
        self.state_space = game.state_space
        self.players = game.players

    @property
    def full(self) -> Game[Any]:
        return self._full

    @property
    def seats(self) -> Array:
        return self._seats

    def full_state(self, state: FixedOpponentsState) -> Any:
        return state.inner

    @property
    def fingerprint(self) -> str:
        return self._full.fingerprint

    @property
    def experience(self) -> Experience | None:
        return next((bot.experience for bot in self.lineup.bots if bot.experience), None)

    @experience.setter
    def experience(self, shared: Experience | None) -> None:
        next(bot for bot in self.lineup.bots if bot.experience).experience = shared

    def allocate(self, worlds: int) -> FixedOpponentsState:
        moves = np.zeros((worlds, len(self._full.agents), self._full.units), np.int64)
        return FixedOpponentsState(self._full.allocate(worlds), moves, self.lineup.allocate(worlds))

    def status(self, state: FixedOpponentsState) -> Array:
        return self._full.status(state.inner).take(self._seats, axis=1)

    def _reset(self, state: FixedOpponentsState, rows: Array, seeds: Array) -> None:
        self._full._reset(state.inner, rows, seeds)
        state.moves[rows] = 0
        self.lineup.reset(state.memories, state.inner, rows, seeds)

    def _step(self, state: FixedOpponentsState, actions: Array, rewards: Array) -> None:
        self.lineup.act(state.memories, state.inner, state.moves)
        state.moves[:, self._seats, : self.units] = actions
        everyone = np.zeros(state.moves.shape[:2])
        self._full._step(state.inner, state.moves, everyone)
        everyone.take(self._seats, axis=1, out=rewards, mode="clip")

    def legal(self, state: FixedOpponentsState) -> Array:
        legal = self._full.legal(state.inner).take(self._seats, axis=1)
        return np.ascontiguousarray(legal[:, :, : self.units, : self.choices])

    def _observe(
        self, state: FixedOpponentsState, worlds: Array, agents: Array, out: Array
    ) -> None:
        self._full._observe(state.inner, worlds, self._seats[agents], out)

    def _redraw(self, state: FixedOpponentsState, team: str, seeds: Array) -> None:
        self._full._redraw(state.inner, team, seeds)
        state.moves[...] = 0
        self.lineup.redraw(state.memories, state.inner, seeds)

    def seated_moves(self, state: FixedOpponentsState) -> tuple[Array, Array]:
        return state.moves, np.zeros(state.moves.shape[:2])  # no value is learned for these seats

    def instructive(self, state: FixedOpponentsState) -> Array:
        return self._full.instructive(state.inner)

    def finish(self, state: FixedOpponentsState, rows: Array) -> None:
        self.lineup.finish(state.memories, state.inner, rows)

    def global_state(self, state: FixedOpponentsState) -> Array:
        return self._full.global_state(state.inner)

    def render(self, state: FixedOpponentsState, world: int) -> Array:
        return self._full.render(state.inner, world)

    def infos(self, state: FixedOpponentsState) -> dict[str, Array]:
        infos = self._full.infos(state.inner)
        return {name: values.take(self._seats, axis=1) for name, values in infos.items()}

    def metrics(self, state: FixedOpponentsState) -> dict[str, Array]:
        return self._full.metrics(state.inner)

    def scores(self, state: FixedOpponentsState, returns: Array) -> Array:
        everyone = np.zeros(state.moves.shape[:2])
        everyone[:, self._seats] = returns
        return self._full.scores(state.inner, everyone)[:, self._seats]

    def _valid(self, state: FixedOpponentsState) -> bool:
        limits = self._full._limits[:, None]
        return (
            self._full._valid(state.inner)
            and bool(((state.moves >= 0) & (state.moves < limits)).all())
            and all(b.valid(m) for b, m in zip(self.lineup.bots, state.memories, strict=True))
        )
