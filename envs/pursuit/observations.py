"""What defenders and the attacker see: one flat vector, whose size does not grow with the graph.

docs/pursuit.md describes each part.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, inline, kernel
from covey.envs.pursuit.board import Board
from covey.envs.pursuit.state import State

_ONE = np.float32(1)
_index = np.uintp  # spares numba the test for a negative index, which halves the cost here
_SPARE_STEPS = 4  # more time to spare than this all looks the same


class Layout(NamedTuple):
    """Where each part of the vector begins. It starts with the K destinations of the moves."""

    team: int  # D nodes
    history: int  # horizon + 1 nodes
    clock: int  # the time, then the signal
    exits: int  # D + 3 rows of E
    moves: int  # K rows of E + 1
    size: int
    signals: int


def layout_of(board: Board, signals: int) -> Layout:
    choices, defenders = board.moves.shape[1], len(board.defender_starts)
    exits = board.run_distance.shape[1]
    sizes = [
        choices,
        defenders,
        board.horizon + 1,
        1 + (signals if signals > 1 else 0),
        (defenders + 3) * exits,
        choices * (exits + 1),
    ]
    return Layout._make([*np.cumsum(sizes).tolist(), signals])


@inline
def _lead(steps: int) -> np.float32:
    """A defender's lead on the attacker in a race to an exit. Positive if it arrives in time."""
    return np.float32(min(max(steps, -3), 2)) * np.float32(0.4) + np.float32(0.2)


@inline
def _node_code(node: int, per_node: np.float32) -> np.float32:
    return min(np.float32(node + 1) * per_node, _ONE)


@kernel
def observe(
    board: Board, layout: Layout, state: State, worlds: Array, agents: Array, out: Array
) -> None:
    moves, exits, defenders = board.moves, board.run_distance.shape[1], state.defenders.shape[1]
    per_node = _ONE / np.float32(len(moves))
    is_attacker = agents[0] == defenders
    toward = board.run_distance if is_attacker else board.guard_distance
    # Defenders of one world see much the same, so that part is worked out once for them all.
    common = np.empty(layout.size, np.float32)
    posts = np.empty(defenders, np.int32)
    leads = np.empty((defenders, exits), np.float32)
    in_time = np.empty(exits, np.float32)
    is_open = np.empty(exits, np.float32)
    is_next = np.zeros(len(moves), np.bool_)
    runner = 0
    for i in range(len(worlds)):
        world, agent = worlds[i], agents[i]
        if i == 0 or world != worlds[i - 1]:
            for action in range(moves.shape[1]):
                is_next[moves[runner, action]] = False
            runner = state.trail[world, state.time[world]]
            for action in range(moves.shape[1]):
                is_next[moves[runner, action]] = not is_attacker or moves[runner, action] == runner
            for rank in range(defenders):
                start = board.defender_starts[rank]
                posts[rank] = start if is_attacker else state.defenders[world, rank]
            _history_and_clock(board, layout, state, world, is_attacker, common)
            _races(board, layout, state, world, is_attacker, posts, common, is_open, leads, in_time)
        for column in range(layout.size):
            out[i, column] = common[column]

        # A defender sees itself first, and then its team in a circle.
        first = 0 if is_attacker else agent
        for rank in range(defenders):
            mate = first + rank - defenders * (first + rank >= defenders)
            out[i, layout.team + rank] = _node_code(posts[mate], per_node)
            at = _index(layout.exits + (3 + rank) * exits)
            for e in range(_index(exits)):
                out[i, at + e] = leads[_index(mate), e]
        at = _index(layout.exits + 2 * exits)
        for e in range(_index(exits)):
            myself = np.float32(not is_attacker and leads[_index(first), e] > 0)
            out[i, at + e] = is_open[e] * np.float32(in_time[e] == myself)

        node = _index(runner if is_attacker else posts[first])
        for action in range(board.degree[node]):
            target = _index(moves[node, action])
            out[i, action] = _node_code(moves[node, action], per_node)
            at = _index(layout.moves + action * (exits + 1))
            for e in range(_index(exits)):
                gain = max(np.float32(toward[node, e] - toward[target, e]), -_ONE)
                out[i, at + e] = gain * is_open[e]
            out[i, at + _index(exits)] = is_next[target]


@inline
def _history_and_clock(
    board: Board, layout: Layout, state: State, world: int, is_attacker: bool, out: Array
) -> None:
    time, per_node = state.time[world], _ONE / np.float32(len(board.moves))
    for column in range(layout.size):
        out[column] = 0
    for past in range(time + 1):
        out[layout.history + past] = _node_code(state.trail[world, time - past], per_node)
    out[layout.clock] = time / board.horizon
    if layout.signals > 1 and not is_attacker:
        out[layout.clock + 1 + state.signal[world] % layout.signals] = 1


@inline
def _races(
    board: Board,
    layout: Layout,
    state: State,
    world: int,
    is_attacker: bool,
    posts: Array,
    out: Array,
    is_open: Array,
    leads: Array,
    in_time: Array,
) -> None:
    """For each exit: can the attacker reach it, each defender's lead, and how many are in time."""
    time, exits = state.time[world], len(is_open)
    runner = _index(state.trail[world, time])
    per_step = _ONE / np.float32(board.horizon)
    for e in range(exits):
        distance = board.run_distance[runner, e]
        slack = min(max(board.horizon - time - distance + 1, 0), _SPARE_STEPS)
        is_open[e] = slack > 0
        in_time[e] = 0
        out[_index(layout.exits + e)] = np.float32(slack) * np.float32(1 / _SPARE_STEPS)
        seen = min(np.float32(distance) * per_step, _ONE)
        out[_index(layout.exits + exits + e)] = seen * is_open[e]
    # The attacker must assume that each defender has run straight for the exit in question.
    head_start = time if is_attacker else 0
    for rank in range(len(posts)):
        for e in range(exits):
            guard = max(board.guard_distance[_index(posts[rank]), e] - head_start, 0)
            steps = board.run_distance[runner, e] - guard
            leads[rank, e] = _lead(steps) * is_open[e]
            in_time[e] += np.float32(steps >= 0)


def global_state(board: Board, state: State) -> Array:
    """The attacker's node one-hot, the share of the defenders on each node, and the time."""
    size, worlds = len(board.degree), np.arange(len(state.time))
    out = np.zeros((len(worlds), 2 * size + 1), np.float32)
    out[worlds, state.trail[worlds, state.time]] = 1
    np.add.at(out, (worlds[:, None], size + state.defenders), 1)
    out[:, size:-1] /= state.defenders.shape[1]
    out[:, -1] = state.time / board.horizon
    return out
