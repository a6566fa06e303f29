"""A game in which each episode draws an opponent, and a seat for the learner to meet it from."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import ABSENT, ACTING, Game, is_live
from covey.core.jit import Array
from covey.core.state_ops import join_rows, put_rows, take_rows
from covey.core.wrapper import WrapperState
from covey.envs.wrappers.sampling import OPPONENT_STREAM, TEAM_STREAM, SamplingWrapper, draw

#: An opponent's name, and how far the learner finished ahead of it: 1, 0, or between.
Result = tuple[str, float]


class Opponent(Protocol):
    """A player that never changes, such as a `PlayerSpec`."""

    @property
    def name(self) -> str: ...

    def bots(self, game: Game[Any]) -> list[Bot]: ...


class Seating:
    """An opponent's bots in one game."""

    def __init__(self, opponent: Opponent, game: Game[Any]) -> None:
        self.name, self.lineup = opponent.name, Lineup(opponent.bots(game))
        able = np.isin(game.seats, self.lineup.agents)
        #: The teams that the learner can take, so that the opponent can play all the others.
        self.teams = np.flatnonzero([able[game.team_of != t].all() for t in range(len(game.teams))])
        if not len(self.teams):
            raise ValueError(f"{self.name} cannot play enough seats to be one of the opponents")


@dataclass(eq=False)
class _Cohort:
    """Episodes that started at about the same time. It lasts while a world names it."""

    results: list[Result] = field(default_factory=list)
    played: bool = True  # since results were last taken


class OpponentRoster:
    """The opponents that new episodes draw from, and how the learner has fared against them.

    Results come out a whole cohort at a time. The first to finish would be the shortest games.
    """

    def __init__(self, opponents: Sequence[Opponent] = ()) -> None:
        #: How likely each name is to be drawn. One with no opponent gives the learner every seat.
        self.shares: dict[str, float] = {}
        #: Against some of them, how likely the learner is to take each team. Else all are alike.
        self.teams: Mapping[str, Sequence[float]] = {}
        self.opponents = {opponent.name: opponent for opponent in opponents}
        self._seatings: dict[str, dict[Game[Any], Seating]] = {n: {} for n in self.opponents}
        self.cohort = _Cohort()
        self._closed: weakref.finalize[Any, Any] | None = None
        self._results: list[Result] = []

    def update(
        self,
        shares: dict[str, float],
        new: list[Opponent],
        teams: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        """Draw by `shares` from now on. Each of `new` replaces any opponent of its name."""
        fresh = {opponent.name: opponent for opponent in new}
        self.shares, self.teams = shares, teams or {}
        self.opponents = {n: own for n, own in (self.opponents | fresh).items() if n in shares}
        self._seatings = {n: {} if n in fresh else self._seatings[n] for n in self.opponents}

    def seating(self, name: str, game: Game[Any]) -> Seating:
        if game not in (known := self._seatings[name]):
            known[game] = Seating(self.opponents[name], game)
        return known[game]

    def close_cohort(self) -> None:
        """Start another, unless the last one that was closed is still being played."""
        if self._closed is None or not self._closed.alive:
            self._closed = weakref.finalize(self.cohort, self._results.extend, self.cohort.results)
            self.cohort = _Cohort()

    def take_results(self) -> list[Result]:
        if self._closed is not None and (waiting := self._closed.peek()):
            if not waiting[0].played:  # its worlds were left in mid-episode, but are still held
                self._closed()
            waiting[0].played = False
        self.close_cohort()
        taken, self._results[:] = self._results.copy(), []
        return taken


@dataclass(eq=False)
class _Memories:
    """An opponent's memories in some worlds. They are replaced, never changed, so rows can be
    copied."""

    arrays: tuple[Any, ...]


class Seats(NamedTuple):
    learner: Array  # (W, A) the seats that are left open
    seating: Array  # (W,) of Seating. It outlives its place in the roster while a row names it.
    cohort: Array  # (W,) of _Cohort
    memories: Array  # (W,) of _Memories
    slot: Array  # (W,) the world's row in those
    moves: Array  # (W, A, U) of the full game
    rewards: Array  # (W, A) in the last step, the opponent's too
    returns: Array


class OpponentSampling(SamplingWrapper[WrapperState]):
    """All agents of `game` remain, but those that the opponent plays are absent.

    Each of the learner's agents loses `rivalry` times the mean reward of the opponent's.
    """

    def __init__(self, game: Game[Any], roster: OpponentRoster, rivalry: float = 0) -> None:
        super().__init__(game)
        self.roster, self._rivalry = roster, rivalry

    @property
    def full(self) -> Game[Any]:
        return self.game.full

    def allocate_memory(self, worlds: int) -> Seats:
        shape, nothing = (worlds, len(self.agents)), np.full(worlds, None, object)
        return Seats(
            learner=np.zeros(shape, np.bool_),
            seating=nothing.copy(),
            cohort=nothing.copy(),
            memories=nothing.copy(),
            slot=np.zeros(worlds, np.int64),
            moves=self.full.blank_actions(worlds),
            rewards=np.zeros(shape),
            returns=np.zeros(shape),
        )

    def status(self, state: WrapperState) -> Array:
        status = super().status(state)
        return np.where(state.memory.learner, status, status.dtype.type(ABSENT))

    def on_reset(self, state: WrapperState, rows: Array, seeds: Array) -> None:
        seats, roster, names = state.memory, self.roster, list(self.roster.shares)
        seats.returns[rows], seats.learner[rows] = 0, True
        seats.seating[rows] = seats.cohort[rows] = seats.memories[rows] = None
        if not names:  # RLlib tries an environment out before the algorithm has filled the roster
            return
        drawn = draw(seeds, OPPONENT_STREAM, list(roster.shares.values()))
        for number in np.unique(drawn).tolist():
            if names[number] in roster.opponents:
                seating, own = roster.seating(names[number], self.game), drawn == number
                self._seat(seating, state, rows[own], seeds[own])

    def _seat(self, seating: Seating, state: WrapperState, rows: Array, seeds: Array) -> None:
        seats, slots = state.memory, np.arange(len(rows))
        chances = np.asarray(self.roster.teams.get(seating.name, np.ones(len(self.teams))))
        teams = seating.teams[draw(seeds, TEAM_STREAM, chances[seating.teams])]
        seats.learner[rows] = self.team_of == teams[:, None]
        arrays = seating.lineup.allocate(len(rows))
        seating.lineup.reset(arrays, take_rows(self.full_state(state), rows), slots, seeds)
        seats.seating[rows], seats.cohort[rows] = seating, self.roster.cohort
        seats.memories[rows], seats.slot[rows] = _Memories(arrays), slots

    def _step(self, state: WrapperState, actions: Array, rewards: Array) -> None:
        seats = state.memory
        self.roster.close_cohort()
        for cohort in set(seats.cohort) - {None}:
            cohort.played = True
        asked = np.zeros(seats.moves.shape[:2], np.bool_)
        status = super().status(state)
        asked[:, self.seats], live = (status == ACTING) & ~seats.learner, is_live(status)
        due = asked.any(axis=1)
        for seating in dict.fromkeys(seats.seating[due]):
            self._ask(seating, state, np.flatnonzero(due & (seats.seating == seating)), asked)
        theirs = seats.moves[:, self.seats, : self.units]
        seats.rewards[...] = 0
        super()._step(state, np.where(seats.learner[..., None], actions, theirs), seats.rewards)
        seats.returns[...] += seats.rewards
        rewards[...] = seats.rewards * seats.learner
        if self._rivalry:
            rivals = (seats.rewards - rewards).sum(axis=1) / (~seats.learner).sum(axis=1).clip(1)
            rewards -= self._rivalry * rivals[:, None] * (seats.learner & live)

    def _ask(self, seating: Seating, state: WrapperState, rows: Array, asked: Array) -> None:
        """Have one opponent choose its moves in `rows`, all at once."""
        seats, held = state.memory, state.memory.memories[rows]
        batches = {memories: rows[held == memories] for memories in dict.fromkeys(held)}
        arrays = join_rows([take_rows(m.arrays, seats.slot[own]) for m, own in batches.items()])
        rows = np.concatenate(list(batches.values()))
        for bot, memory in zip(seating.lineup.bots, arrays, strict=True):
            if len(slots := np.flatnonzero(asked[rows[:, None], bot.agents].any(axis=1))):
                own, moves = take_rows(memory, slots), seats.moves[rows[slots]]
                bot.act(own, take_rows(self.full_state(state), rows[slots]), moves)
                seats.moves[rows[slots]] = moves
                put_rows(memory, slots, own)
        seats.memories[rows], seats.slot[rows] = _Memories(arrays), np.arange(len(rows))

    def seated_moves(self, state: WrapperState) -> tuple[Array, Array]:
        seats = state.memory
        moves, rewards = super().seated_moves(state) or (seats.moves, 0)
        moves, rewards = moves.copy(), rewards + np.zeros(moves.shape[:2])
        moves[:, self.seats] = seats.moves[:, self.seats]
        rewards[:, self.seats] = seats.rewards * ~seats.learner
        return moves, rewards

    def scores(self, state: WrapperState, returns: Array) -> Array:
        return super().scores(state, state.memory.returns)

    def finish(self, state: WrapperState, rows: Array) -> None:
        super().finish(state, rows)
        ended = take_rows(state, rows[state.memory.cohort[rows].astype(bool)])
        if not len(ended.memory.slot):
            return
        members = self.team_of[:, None] == np.arange(len(self.teams))
        teams = self.scores(ended, ended.memory.returns) @ (members / members.sum(axis=0))
        own = teams[np.arange(len(teams)), self.team_of[ended.memory.learner.argmax(axis=1)]]
        # Means of equal scores over teams of unequal size may differ by rounding.
        lead = np.sign(own[:, None] - teams) * ~np.isclose(own[:, None], teams, 1e-12, 0)
        ahead = (1 + lead.sum(axis=1) / (len(self.teams) - 1)) / 2
        for cohort, seating, share in zip(
            ended.memory.cohort, ended.memory.seating, ahead.tolist(), strict=True
        ):
            cohort.results.append((seating.name, share))
        state.memory.cohort[rows] = None
