"""A game in which each episode draws a rival, and a seat for the learner to meet it from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import ABSENT, ACTING, Game
from covey.core.jit import Array
from covey.core.state_ops import join_rows, take_rows
from covey.core.wrapper import Wrapped

_DRAW_STREAM = 7


class Rival:
    """A player that never changes. One with no bots leaves every seat to the learner."""

    def __init__(self, name: str, make_bots: Callable[[Game[Any]], Sequence[Bot]]) -> None:
        self.name, self._make_bots = name, make_bots
        self._bots: dict[Game[Any], Sequence[Bot]] = {}

    def bots(self, game: Game[Any]) -> Sequence[Bot]:
        if game not in self._bots:
            self._bots[game] = self._make_bots(game)
        return self._bots[game]

    def learners_teams(self, game: Game[Any]) -> list[int]:
        """The teams that the learner can take, so that this rival can play all the others."""
        able = np.isin(game.seats, [a for bot in self.bots(game) for a in bot.agents])
        return [team for team in range(len(game.teams)) if able[game.team_of != team].all()]

    def __deepcopy__(self, memo: Any) -> "Rival":
        return self


class Roster:
    """The rivals that new episodes draw from, and how the learner has fared against each."""

    def __init__(self) -> None:
        self.rivals: list[Rival] = []
        self.shares = np.zeros(0)
        self.results: dict[str, list[float]] = defaultdict(list)


class OpponentSamplingState(NamedTuple):
    inner: Any
    learner: Array  # (W, A) the seats that are left open
    rivals: Array  # (W,) of Rival. It outlives its place in the roster while a row names it.
    memories: Array  # (W,) each a tuple with one row of each bot's memory, replaced at each step
    moves: Array  # (W, A, U) of the full game
    rewards: Array  # (W, A) in the last step, the rival's too
    returns: Array


class OpponentSampling(Wrapped[OpponentSamplingState]):
    """All agents of `game` remain, but those that the rival plays are absent."""

    def __init__(self, game: Game[Any], roster: Roster) -> None:
        super().__init__(game)
        self.roster = roster

    @property
    def full(self) -> Game[Any]:
        return self.game.full

    def full_state(self, state: OpponentSamplingState) -> Any:
        return self.game.full_state(state.inner)

    def allocate(self, worlds: int) -> OpponentSamplingState:
        shape = (worlds, len(self.agents))
        return OpponentSamplingState(
            self.game.allocate(worlds),
            np.zeros(shape, np.bool_),
            np.full(worlds, None, object),
            np.full(worlds, None, object),
            self.full.blank_actions(worlds),
            np.zeros(shape),
            np.zeros(shape),
        )

    def status(self, state: OpponentSamplingState) -> Array:
        status = self.game.status(state.inner)
        return np.where(state.learner, status, status.dtype.type(ABSENT))

    def _reset(self, state: OpponentSamplingState, rows: Array, seeds: Array) -> None:
        self.game._reset(state.inner, rows, seeds)
        state.returns[rows], state.learner[rows] = 0, True
        # RLlib may try an environment out before the algorithm has filled the roster.
        for row, seed in zip(rows, seeds[:, None], strict=True) if self.roster.rivals else ():
            rng = np.random.default_rng([int(seed[0]), _DRAW_STREAM])
            rival = self.roster.rivals[rng.choice(len(self.roster.rivals), p=self.roster.shares)]
            state.rivals[row], state.memories[row] = rival, ()
            if bots := rival.bots(self.game):
                state.learner[row] = self.team_of == rng.choice(rival.learners_teams(self.game))
                lineup, world = Lineup(bots), take_rows(self.full_state(state), row[None])
                state.memories[row] = lineup.allocate(1)
                lineup.reset(state.memories[row], world, np.arange(1), seed)

    def _step(self, state: OpponentSamplingState, actions: Array, rewards: Array) -> None:
        asked = np.zeros(state.moves.shape[:2], np.bool_)
        asked[:, self.seats] = (self.game.status(state.inner) == ACTING) & ~state.learner
        for rival in dict.fromkeys(state.rivals[asked.any(axis=1)]):
            for number, bot in enumerate(rival.bots(self.game)):
                rows = np.flatnonzero((state.rivals == rival) & asked[:, bot.agents].any(axis=1))
                if len(rows):
                    self._ask(bot, number, state, rows)
        theirs = state.moves[:, self.seats, : self.units]
        state.rewards[...] = 0
        self.game._step(
            state.inner, np.where(state.learner[..., None], actions, theirs), state.rewards
        )
        state.returns[...] += state.rewards
        rewards[...] = state.rewards * state.learner

    def _ask(self, bot: Bot, number: int, state: OpponentSamplingState, rows: Array) -> None:
        memory, moves = join_rows([own[number] for own in state.memories[rows]]), state.moves[rows]
        bot.act(memory, take_rows(self.full_state(state), rows), moves)
        state.moves[rows] = moves
        for at, row in enumerate(rows):
            own = state.memories[row]
            state.memories[row] = (
                *own[:number],
                take_rows(memory, np.array([at])),
                *own[number + 1 :],
            )

    def legal(self, state: OpponentSamplingState) -> Array:
        return self.game.legal(state.inner)

    def _observe(
        self, state: OpponentSamplingState, worlds: Array, agents: Array, out: Array
    ) -> None:
        self.game._observe(state.inner, worlds, agents, out)

    def _redraw(self, state: OpponentSamplingState, team: str, seeds: Array) -> None:
        self.game._redraw(state.inner, team, seeds)

    def seated_moves(self, state: OpponentSamplingState) -> tuple[Array, Array]:
        moves, rewards = self.game.seated_moves(state.inner) or (state.moves, 0)
        moves, rewards = moves.copy(), rewards + np.zeros(moves.shape[:2])
        moves[:, self.seats], rewards[:, self.seats] = (
            state.moves[:, self.seats],
            state.rewards * ~state.learner,
        )
        return moves, rewards

    def finish(self, state: OpponentSamplingState, rows: Array) -> None:
        self.game.finish(state.inner, rows)
        scores = self.game.scores(take_rows(state.inner, rows), state.returns[rows])
        for row, own in zip(rows, scores, strict=True):
            if not (learner := state.learner[row]).all():
                ahead = np.sign(own[learner].mean() - own[~learner]).mean()
                self.roster.results[state.rivals[row].name].append(float(1 + ahead) / 2)

    def scores(self, state: OpponentSamplingState, returns: Array) -> Array:
        return self.game.scores(state.inner, state.returns)

    def instructive(self, state: OpponentSamplingState) -> Array:
        return self.game.instructive(state.inner)

    def global_state(self, state: OpponentSamplingState) -> Array:
        return self.game.global_state(state.inner)

    def render(self, state: OpponentSamplingState, world: int) -> Array:
        return self.game.render(state.inner, world)

    def infos(self, state: OpponentSamplingState) -> dict[str, Array]:
        return self.game.infos(state.inner)

    def metrics(self, state: OpponentSamplingState) -> dict[str, Array]:
        return self.game.metrics(state.inner)
