"""Attackers that see the defenders."""

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel, subroutine
from covey.core.rng import uniform
from covey.envs.pursuit.cops_and_robber import evasion
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache
from covey.envs.pursuit.cops_and_robber.evasion import prospects
from covey.envs.pursuit.cops_and_robber.induction import FREE
from covey.envs.pursuit.cops_and_robber.tables import Tables, best_joint_move
from covey.envs.pursuit.cops_and_robber.territory import present
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.rules.board import (
    Board,
    any_catches,
    catches,
    degree,
    exit_at,
    guard_distance,
    has_exits,
    moved,
    run_distance,
    steps_left,
)
from covey.envs.pursuit.rules.distances import FAR
from covey.envs.pursuit.rules.state import State

# What a move is worth beside the depth of the territory that it leaves.
_PER_STEP_LASTED, _PER_STEP_AHEAD = 0.3, 0.2


class Evader(Bot):
    """Makes for the exit that it leads to by most, or without exits keeps the most room."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        actions[:, -1, 0] = self._merits(memory, state).argmax(axis=1)

    def _merits(self, memory: Array, state: State) -> Array:
        level = self.game.level
        return _merits(level.board, level.distance_cache, level.pair_tables, state, memory)


class OptimalAttacker(Evader):
    """Escapes soonest or lasts longest. Of equally good moves it takes the evader's."""

    def __init__(self, game: PursuitEngine, agents: list[int]) -> None:
        super().__init__(game, agents)
        self._tables = game.level.team_tables

    def _merits(self, memory: Array, state: State) -> Array:
        worths = _worths(self.game.board, self._tables, state)
        best = worths == worths.max(axis=1, keepdims=True)
        return np.where(best, super()._merits(memory, state), -np.inf)


@kernel
def _worths(board: Board, tables: Tables, state: State) -> Array:
    """(W, K), and -1 for a move that is not to be made."""
    worths = np.full((len(state.time), board.moves.shape[1]), -1)
    unused = np.empty(state.defenders.shape[1], np.int64)
    for world in range(len(worths)):
        runner, posts = (
            state.trail[world, state.time[world]],
            present(board, state.defenders[world]),
        )
        for action in range(degree(board, runner) if state.status[world, -1] == ACTING else 0):
            target = moved(board, runner, action)
            if any_catches(board, posts, target):
                worths[world, action] = 0
            elif exit_at(board, target) >= 0:
                worths[world, action] = FREE
            else:
                worths[world, action] = max(
                    best_joint_move(board, tables, posts, target, unused), 1
                )
    return worths


@kernel
def _merits(board: Board, cache: DistanceCache, pairs: Tables, state: State, rng: Array) -> Array:
    """(W, K)"""
    merits = np.full((len(state.time), board.moves.shape[1]), -np.inf)
    for world in range(len(merits)):
        if state.status[world, -1] != ACTING:
            continue
        time, posts = state.time[world], present(board, state.defenders[world])
        runner, own = state.trail[world, time], merits[world]
        if not has_exits(board):
            _room(board, cache, pairs, posts, runner, own)
        for action in range(degree(board, runner)):
            target = moved(board, runner, action)
            if has_exits(board):
                own[action] = _lead(board, posts, target, steps_left(board, runner, time + 1))
            if any_catches(board, posts, target):
                own[action] = -3.0 * FAR
            elif exit_at(board, target) < 0 and _is_exposed(board, posts, target):
                own[action] = -2.0 * FAR
            own[action] += 1e-3 * uniform(rng, world)
    return merits


@subroutine
def _room(
    board: Board, cache: DistanceCache, pairs: Tables, posts: Array, runner: int, merits: Array
) -> None:
    per_step = 1000.0 if len(posts) == 2 else _PER_STEP_LASTED  # against two, the table is exact
    for action, own in enumerate(prospects(board, cache, pairs, posts, runner)):
        room = own[evasion.DEPTH] + np.log1p(own[evasion.MASS]) + _PER_STEP_AHEAD * own[evasion.GAP]
        merits[action] = per_step * own[evasion.LASTS] + room


@helper
def _lead(board: Board, posts: Array, runner: int, left: int) -> float:
    """Over the defenders in the race to some exit. Any lead wins, so then the nearest is best."""
    best = -float(FAR)
    for e in range(board.run_distance.shape[1]):
        run, guard = run_distance(board, runner, e), 2 * left + 2
        for defender in range(len(posts)):
            guard = min(guard, guard_distance(board, posts[defender], e))
        if run <= left:
            best = max(best, min(guard - run, 1) - run / (left + 1))
    return best


@helper
def _is_exposed(board: Board, posts: Array, runner: int) -> bool:
    """Whether the defenders' next move can catch the attacker there."""
    exposed = False
    for defender in range(len(posts)):
        for action in range(degree(board, posts[defender])):
            exposed |= catches(board, moved(board, posts[defender], action), runner)
    return exposed
