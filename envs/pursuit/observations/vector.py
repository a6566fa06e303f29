"""What defenders and the attacker see: one flat vector, whose size does not grow with the graph.

docs/pursuit.md describes each part.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, hot_helper, unlocked_kernel
from covey.envs.pursuit.observations.scaling import squash
from covey.envs.pursuit.rules.board import (
    HEAD,
    TAIL,
    Board,
    catches,
    degree,
    guard_distance,
    moved,
    node_ahead,
    row_of,
    run_distance,
    steps_to_node,
    steps_to_row,
)
from covey.envs.pursuit.rules.state import State

_ONE = np.float32(1)
_index = np.uintp  # spares numba the test for a negative index, which halves the cost here
_SPARE_STEPS = 4  # more time to spare than this all looks the same


class Layout(NamedTuple):
    """Where each part of the vector begins. It starts with the K destinations of the moves."""

    team: int  # D nodes
    history: int  # horizon + 1 nodes
    clock: int  # the time, then the signal
    exits: int  # D + 3 rows of E
    lanes: int  # with travel times, D + 1 steps to the next node
    moves: int  # K rows of E + 1
    size: int
    signals: int


class Races(NamedTuple):
    """What the observations of one world have in common."""

    posts: Array  # (D,)
    leads: Array  # (D, E) twice over and flat, so that each defender's circle is one stretch
    is_open: Array  # (E,)
    in_time: Array  # (E,)


def layout_of(board: Board, signals: int) -> Layout:
    choices, defenders = board.moves.shape[1], board.starts.shape[1] - 1
    exits = board.run_distance.shape[1]
    sizes = [
        choices,
        defenders,
        board.horizon + 1,
        1 + (signals if signals > 1 else 0),
        (defenders + 3) * exits,
        (defenders + 1) * bool((board.ends[:, TAIL] != board.ends[:, HEAD]).any()),
        choices * (exits + 1),
    ]
    return Layout._make([*np.cumsum(sizes).tolist(), signals])


@hot_helper
def _lead(steps: int) -> np.float32:
    """A defender's lead on the attacker in a race to an exit. Positive if it arrives in time."""
    return np.float32(min(max(steps, -3), 2)) * np.float32(0.4) + np.float32(0.2)


@hot_helper
def _node_code(board: Board, position: int, per_node: np.float32) -> np.float32:
    return min(np.float32(row_of(board, position) + 1) * per_node, _ONE)


@unlocked_kernel
def observe(
    board: Board, layout: Layout, state: State, worlds: Array, agents: Array, out: Array
) -> None:
    exits, defenders = board.run_distance.shape[1], state.defenders.shape[1]
    races = Races(
        np.empty(defenders, np.int32),
        np.empty(2 * defenders * exits, np.float32),
        np.empty(exits, np.float32),
        np.empty(exits, np.float32),
    )
    _observe(board, layout, state, worlds, agents, races, out)


@helper
def _observe(
    board: Board,
    layout: Layout,
    state: State,
    worlds: Array,
    agents: Array,
    races: Races,
    out: Array,
) -> None:
    exits, defenders = _index(len(races.is_open)), len(races.posts)
    per_node = _ONE / np.float32(len(board.moves))
    is_attacker = agents[0] == defenders
    is_blind = is_attacker and not board.attacker_sees
    toward = board.run_distance if is_attacker else board.guard_distance
    is_open, own_part = races.is_open, _index(layout.exits) + exits + exits
    for i in range(len(worlds)):
        world, row = worlds[i], out[i]
        runner = state.trail[world, state.time[world]]
        for column in range(len(row)):
            row[column] = 0
        # Defenders of one world see much the same, so that part is worked out once for them all.
        if i == 0 or world != worlds[i - 1]:
            for rank in range(defenders):
                races.posts[rank] = (
                    board.starts[0, rank] if is_blind else state.defenders[world, rank]
                )
            _history_and_clock(board, layout, state, world, is_attacker, row)
            _races(board, layout, state, world, is_attacker, races, row)
        else:
            _copy(
                out[i - 1, layout.history :],
                row[layout.history :],
                np.int64(own_part) - layout.history,
            )

        # A defender sees itself first, and then its team in a circle.
        first = 0 if is_attacker else agents[i]
        for rank in range(defenders):
            mate = first + rank - defenders * (first + rank >= defenders)
            row[_index(layout.team + rank)] = _node_code(board, races.posts[_index(mate)], per_node)
            if layout.lanes < layout.moves:
                row[layout.lanes + rank] = squash(steps_to_node(board, races.posts[mate]))
        if layout.lanes < layout.moves:
            row[layout.moves - 1] = squash(steps_to_node(board, runner))
        leads = races.leads[_index(first) * exits :]
        _copy(leads, row[own_part + exits :], defenders * np.int64(exits))
        for e in range(exits):
            myself = np.float32((not is_attacker) & (leads[e] > 0))
            row[own_part + e] = is_open[e] * np.float32(races.in_time[e] == myself)

        node = runner if is_attacker else races.posts[first]
        here = toward[_index(row_of(board, node))]
        for action in range(degree(board, node)):
            target = moved(board, node, action)
            row[action] = _node_code(board, target, per_node)
            there = toward[_index(row_of(board, target))]
            on_lanes = np.float32(steps_to_row(board, node) - steps_to_row(board, target))
            gains = row[_index(layout.moves) + _index(action) * (exits + _index(1)) :]
            for e in range(exits):
                gains[e] = max(np.float32(here[e] - there[e]) + on_lanes, -_ONE) * is_open[e]
            is_next = target == runner if is_attacker else catches(board, target, runner)
            for step in range(0 if is_attacker else degree(board, runner)):
                is_next |= catches(board, target, moved(board, runner, step))
            gains[exits] = is_next


@hot_helper
def _copy(source: Array, target: Array, count: int | np.int64) -> None:
    for at in range(_index(count)):
        target[at] = source[at]


@hot_helper
def _history_and_clock(
    board: Board, layout: Layout, state: State, world: int, is_attacker: bool, out: Array
) -> None:
    time, per_node = state.time[world], _ONE / np.float32(len(board.moves))
    for past in range(time + 1):
        out[layout.history + past] = _node_code(board, state.trail[world, time - past], per_node)
    out[layout.clock] = time / board.horizon
    if layout.signals > 1 and not is_attacker:
        out[layout.clock + 1 + state.signal[world] % layout.signals] = 1


@hot_helper
def _races(
    board: Board,
    layout: Layout,
    state: State,
    world: int,
    is_attacker: bool,
    races: Races,
    out: Array,
) -> None:
    """For each exit: can the attacker reach it, each defender's lead, and how many are in time."""
    posts, leads, is_open, in_time = races
    time, exits = state.time[world], len(is_open)
    runner = state.trail[world, time]
    per_step = _ONE / np.float32(board.horizon)
    for e in range(exits):
        distance = run_distance(board, runner, e)
        slack = min(max(board.horizon - time - distance + 1, 0), _SPARE_STEPS)
        is_open[e] = slack > 0
        in_time[e] = 0
        out[_index(layout.exits + e)] = np.float32(slack) * np.float32(1 / _SPARE_STEPS)
        seen = min(np.float32(distance) * per_step, _ONE)
        out[_index(layout.exits + exits + e)] = seen * is_open[e]
    # A blind attacker must assume that each defender has run straight for the exit in question.
    head_start = time if is_attacker and not board.attacker_sees else 0
    for rank in range(len(posts)):
        for e in range(exits):
            guard = max(guard_distance(board, posts[rank], e) - head_start, 0)
            steps = run_distance(board, runner, e) - guard
            leads[_index(rank * exits + e)] = _lead(steps) * is_open[e]
            in_time[e] += np.float32(steps >= 0)
    _copy(leads, leads[len(posts) * exits :], len(posts) * exits)


def global_state(board: Board, size: int, state: State) -> Array:
    """The attacker's node one-hot, the share of the defenders on each node, and the time.

    Nodes count from their map's first, and `size` is the most that a map has. Whoever is on a
    lane counts at its end.
    """
    worlds, maps = np.arange(len(state.time)), board.map_of[state.trail[:, 0]]
    first, present = np.searchsorted(board.map_of, maps), state.defenders != board.spare
    out = np.zeros((len(worlds), 2 * size + 1), np.float32)
    out[worlds, node_ahead(board, state.trail[worlds, state.time]) - first] = 1
    posts = node_ahead(board, state.defenders) - first[:, None]
    np.add.at(out, (worlds[:, None], size + posts * present), present)
    out[:, size:-1] /= present.sum(axis=1, keepdims=True)
    out[:, -1] = state.time / board.horizons[maps]
    return out
