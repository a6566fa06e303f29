"""A look one step ahead: the joint move that keeps the most exits within reach in time."""

import numpy as np

from covey.core.jit import Array, hot_helper, inline, kernel
from covey.core.rng import weighted
from covey.envs.pursuit.rules.board import (
    Board,
    action_to,
    degree,
    guard_distance,
    moved,
    run_distance,
    steps_left,
)
from covey.envs.pursuit.rules.distances import FAR
from covey.envs.pursuit.rules.state import RUNNING, State

_COVER_RESTARTS = 16
_HOPELESS = 100  # steps late
_LOST, _TEAM_LATE, _WORST = 1 << 40, 1 << 22, -(1 << 62)  # each outweighs any sum of the next


@inline
def _lateness(deadline: int, distance: int) -> int:
    return min(max(distance - deadline, 0), _HOPELESS)


@hot_helper
def _cover_score(deadline: Array, others: Array, board: Board, node: int) -> int:
    """First the exits lost, then by how much, then how late the defender on `node` is for all."""
    score = 0
    for e in range(len(deadline)):
        mine = _lateness(deadline[e], guard_distance(board, node, e))
        team = min(mine, others[e])
        score -= (team > 0) * _LOST + team * _TEAM_LATE + mine
    return score


@kernel
def cover(
    board: Board, state: State, legal: Array, rng: Array, agents: Array, actions: Array
) -> None:
    """Joint moves are too many to try, so defenders improve theirs in turn from random starts."""
    defenders, exits = state.defenders.shape[1], board.run_distance.shape[1]
    deadline = np.empty(exits, np.int64)
    others = np.empty(exits, np.int64)
    targets = np.empty(defenders, np.int64)
    for world in range(len(state.time)):
        if state.outcome[world] != RUNNING:
            continue
        time, posts = state.time[world], state.defenders[world]
        left = steps_left(board, state.trail[world, 0], time)
        for e in range(exits):
            # After this move the attacker may be one step nearer to any exit.
            distance = run_distance(board, state.trail[world, time], e)
            deadline[e] = distance - 1 if distance <= left else FAR
        best = _WORST
        for _ in range(_COVER_RESTARTS):
            for defender, node in enumerate(posts):
                targets[defender] = moved(
                    board, node, weighted(rng, world, legal[world, defender, 0])
                )
            score, improved = _WORST, True
            while improved:
                improved = False
                for defender, node in enumerate(posts):
                    others[:], others_late = _HOPELESS, 0
                    for mate in range(defenders):
                        for e in range(exits if mate != defender else 0):
                            late = _lateness(deadline[e], guard_distance(board, targets[mate], e))
                            others[e] = min(others[e], late)
                            others_late += late
                    for action in range(degree(board, node)):
                        target = moved(board, node, action)
                        tried = _cover_score(deadline, others, board, target)
                        tried -= others_late
                        if tried > score and legal[world, defender, 0, action]:
                            score, improved, targets[defender] = tried, True, target
            if score > best:
                best = score
                for defender in agents:
                    move = action_to(board, posts[defender], targets[defender])
                    actions[world, defender, 0] = move
