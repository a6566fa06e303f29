"""Scripted defenders."""

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array, kernel
from covey.core.rng import below
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache
from covey.envs.pursuit.cops_and_robber.tables import Tables, best_joint_move
from covey.envs.pursuit.cops_and_robber.territory import new_survey, pair_leads, plan, present
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.cover import cover
from covey.envs.pursuit.rules.board import (
    Board,
    degree,
    escape_distance,
    has_exits,
    moved,
    node_ahead,
    row_of,
    steps_left,
    steps_to_row,
    successors,
)
from covey.envs.pursuit.rules.distances import FAR, Adjacency, distances
from covey.envs.pursuit.rules.state import RUNNING, SIGNAL_RANGE, State


class Idle(Bot):
    """Stays put."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        runner = np.take_along_axis(state.trail, state.time[:, None], axis=1)
        nodes = np.concatenate([state.defenders, runner], axis=1)[:, self.agents]
        actions[:, self.agents, 0] = _actions_to(self.game.board, nodes, nodes)


def _actions_to(board: Board, positions: Array, targets: Array) -> Array:
    return (successors(board, positions)[0] == targets[..., None]).argmax(axis=-1)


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
    steps = [moved(board, runner, action) for action in range(degree(board, runner))]
    onward = [
        node_ahead(board, step)
        for step in steps
        if has_exits(board)
        and escape_distance(board, step) <= left
        and node_ahead(board, step) not in trail
    ]
    return np.array(onward if onward else [node_ahead(board, runner)]).astype(np.int64)


@kernel
def _chase(
    board: Board, back: Adjacency, state: State, rng: Array, agents: Array, actions: Array
) -> None:
    for world in range(len(state.time)):
        if state.outcome[world] != RUNNING:
            continue
        onward = _onward_nodes(board, state.trail[world, : state.time[world] + 1])
        distance = distances(back.first, back.targets, back.times, onward, onward[:0])
        for defender in agents:
            node, nearest, ties = state.defenders[world, defender], 2 * FAR, 0
            for action in range(degree(board, node)):
                target = moved(board, node, action)
                left = min(distance[row_of(board, target)] + steps_to_row(board, target), FAR)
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
        chosen = _actions_to(level.board, state.defenders, nodes)
        actions[:, self.agents, 0] = chosen[:, self.agents]


class Surround(Bot):
    """The team shrinks the attacker's territory, led by a pair where that is sure to catch soon."""

    game: PursuitEngine

    def act(self, memory: Array, state: State, actions: Array) -> None:
        level = self.game.level
        chosen = _surround(level.board, level.distance_cache, level.pair_tables, state)
        actions[:, self.agents, 0] = chosen[:, self.agents]


@kernel
def _surround(board: Board, cache: DistanceCache, pairs: Tables, state: State) -> Array:
    survey, chosen = new_survey(board), np.zeros(state.defenders.shape, np.int64)
    for world in range(len(chosen)):
        if state.status[world, 0] == ACTING:
            time, posts = state.time[world], present(board, state.defenders[world])
            runner = state.trail[world, time]
            count, left = (
                plan(board, cache, pairs, posts, runner, survey),
                steps_left(board, runner, time),
            )
            led = pair_leads(board, pairs, posts, runner, left, survey, count)
            for defender in range(len(posts)):
                chosen[world, defender] = (survey.joint if led else survey.alone)[defender]
    return chosen


class OptimalDefenders(Bot):
    """Against an attacker who sees them, they catch soonest or hold out longest."""

    game: PursuitEngine

    def __init__(self, game: PursuitEngine, agents: list[int]) -> None:
        super().__init__(game, agents)
        self._tables = game.level.team_tables

    def act(self, memory: Array, state: State, actions: Array) -> None:
        actions[:, self.agents, 0] = _optimal(self.game.board, self._tables, state)[:, self.agents]


@kernel
def _optimal(board: Board, tables: Tables, state: State) -> Array:
    chosen = np.zeros(state.defenders.shape, np.int64)
    for world in range(len(chosen)):
        if state.status[world, 0] == ACTING:
            posts, runner = state.defenders[world], state.trail[world, state.time[world]]
            best_joint_move(board, tables, present(board, posts), runner, chosen[world])
    return chosen
