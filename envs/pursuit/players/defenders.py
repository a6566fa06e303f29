"""Scripted defenders."""

import numpy as np

from covey.core.bots import Bot
from covey.core.jit import Array, kernel
from covey.core.rng import below
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.cover import cover
from covey.envs.pursuit.rules.board import FAR, Board, distances, steps_left
from covey.envs.pursuit.rules.state import RUNNING, SIGNAL_RANGE, State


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
