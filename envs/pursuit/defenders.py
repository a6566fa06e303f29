"""Scripted defenders."""

import numpy as np

from covey.core.bots import Bot
from covey.core.jit import Array, inline, kernel
from covey.core.rng import below, weighted
from covey.envs.pursuit.board import FAR, Board, distances, steps_left
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.rules import action_to
from covey.envs.pursuit.state import RUNNING, SIGNAL_RANGE, State

_COVER_RESTARTS = 16
_HOPELESS = 100  # steps late
_LOST, _TEAM_LATE, _WORST = 1 << 40, 1 << 22, -(1 << 62)  # each outweighs any sum of the next


class Idle(Bot):
    """Stays put."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        runner = np.take_along_axis(state.trail, state.time[:, None], axis=1)
        nodes = np.concatenate([state.defenders, runner], axis=1)[:, self.agents]
        actions[:, self.agents, 0] = (self.game.board.moves[nodes] == nodes[..., None]).argmax(-1)


class Chase(Bot):
    """Each defender heads for the nearest node to which a fleeing attacker could go next."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        level = self.game.level
        _chase(level.board, level.reversed_edges, state, memory, self.agents, actions)


@kernel
def _onward_nodes(board: Board, trail: Array) -> Array:
    """New nodes from which an exit is still within reach, or else the attacker's own."""
    runner, left = trail[-1], steps_left(board, trail[0], len(trail))
    steps = board.moves[runner, : board.degree[runner]]
    onward = [node for node in steps if board.escape_distance[node] <= left and node not in trail]
    return np.array(onward if onward else [runner]).astype(np.int64)


@kernel
def _chase(
    board: Board, back: tuple[Array, Array], state: State, rng: Array, agents: Array, actions: Array
) -> None:
    for world in range(len(state.time)):
        if state.outcome[world] != RUNNING:
            continue
        onward = _onward_nodes(board, state.trail[world, : state.time[world] + 1])
        distance = distances(back[0], back[1], onward, onward[:0])
        for defender in agents:
            node, nearest, ties = state.defenders[world, defender], FAR + 1, 0
            for action in range(board.degree[node]):
                left = distance[board.moves[node, action]]
                if left < nearest:
                    nearest, ties = left, 0
                if left == nearest:
                    ties += 1
                    if below(rng, world, ties) == 0:
                        actions[world, defender, 0] = action


class Cover(Bot):
    """The team keeps as many exits as it can within its reach no later than the attacker's."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        cover(self.game.board, state, self.game.legal(state), memory, self.agents, actions)


class Lookahead(Bot):
    """The team makes the joint move that holds its signal's watch."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        level, worlds = self.game.level, np.arange(len(state.time))
        nodes = level.team_moves(state, worlds, SIGNAL_RANGE).nodes
        chosen = (level.board.moves[state.defenders] == nodes[..., None]).argmax(axis=2)
        actions[:, self.agents, 0] = chosen[:, self.agents]


@inline
def _lateness(deadline: int, distance: int) -> int:
    return min(max(distance - deadline, 0), _HOPELESS)


@inline
def _cover_score(deadline: Array, others: Array, guard_distance: Array, node: int) -> int:
    """First the exits lost, then by how much, then how late the defender on `node` is for all."""
    score = 0
    for e in range(len(deadline)):
        mine = _lateness(deadline[e], guard_distance[node, e])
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
            distance = board.run_distance[state.trail[world, time], e]
            deadline[e] = distance - 1 if distance <= left else FAR
        best = _WORST
        for _ in range(_COVER_RESTARTS):
            for defender, node in enumerate(posts):
                targets[defender] = board.moves[
                    node, weighted(rng, world, legal[world, defender, 0])
                ]
            score, improved = _WORST, True
            while improved:
                improved = False
                for defender, node in enumerate(posts):
                    others[:], others_late = _HOPELESS, 0
                    for mate in range(defenders):
                        for e in range(exits if mate != defender else 0):
                            late = _lateness(deadline[e], board.guard_distance[targets[mate], e])
                            others[e] = min(others[e], late)
                            others_late += late
                    for action in range(board.degree[node]):
                        target = board.moves[node, action]
                        tried = _cover_score(deadline, others, board.guard_distance, target)
                        tried -= others_late
                        if tried > score and legal[world, defender, 0, action]:
                            score, improved, targets[defender] = tried, True, target
            if score > best:
                best = score
                for defender in agents:
                    move = action_to(board.moves, posts[defender], targets[defender])
                    actions[world, defender, 0] = move
