"""The rules of Pursuit. Agents 0 to D - 1 are the defenders, and agent D is the attacker."""

import numpy as np

from covey.core.game import ABSENT, ACTING, TERMINATED, WAITING
from covey.core.jit import Array, helper, hot_helper, inline, kernel
from covey.core.rng import below, stream
from covey.envs.pursuit.rules.board import (
    Board,
    catches,
    degree,
    exit_at,
    has_exits,
    moved,
    node_ahead,
    steps_left,
)
from covey.envs.pursuit.rules.state import CAUGHT, ESCAPED, RUNNING, SIGNAL_RANGE, TIMED_OUT, State

_SIGNAL_STREAM, _REDRAW_STREAM = 1, 2


@inline
def draw_signal(seed: np.uint64) -> int:
    return int(stream(seed, _SIGNAL_STREAM) % np.uint64(SIGNAL_RANGE))


@kernel
def reset(board: Board, state: State, rows: Array, seeds: Array) -> None:
    for i, world in enumerate(rows):
        starts = board.starts[seeds[i] % np.uint64(len(board.starts))]
        for time in range(board.horizon + 1):
            state.trail[world, time] = 0
        state.trail[world, 0] = starts[-1]
        for defender in range(len(starts) - 1):
            state.defenders[world, defender] = starts[defender]
        for agent, start in enumerate(starts):
            state.status[world, agent] = ABSENT if start == board.spare else ACTING
        if board.attacker_sees:
            state.status[world, -1] = WAITING
        state.time[world] = 0
        state.outcome[world] = RUNNING
        state.signal[world] = draw_signal(seeds[i])


@kernel
def step(board: Board, state: State, actions: Array, rewards: Array) -> None:
    """All move at once. If the attacker sees, the sides take turns, and a turn is a call."""
    attacker = state.defenders.shape[1]
    for world in range(len(state.time)):
        if state.outcome[world] != RUNNING:
            continue
        time, attacker_moves = state.time[world], state.status[world, attacker] == ACTING
        runner, caught = state.trail[world, time], False
        if attacker_moves:
            runner = moved(board, runner, actions[world, attacker, 0])
        for defender in range(attacker):
            post = state.defenders[world, defender]
            if state.status[world, defender] == ACTING:
                post = moved(board, post, actions[world, defender, 0])
                state.defenders[world, defender] = post
            caught |= catches(board, post, runner)
        if attacker_moves or caught:
            state.time[world], state.trail[world, time + 1] = time + 1, runner
            state.outcome[world] = CAUGHT if caught else outcome_if_free(board, runner, time + 1)

        if state.outcome[world] != RUNNING:
            _pay(state, world, rewards)
        elif board.attacker_sees:
            _pass_the_turn(state, world)


@hot_helper
def outcome_if_free(board: Board, runner: int, time: int) -> int:
    """For an attacker that has not been caught. Without exits, it wins by lasting."""
    if exit_at(board, runner) >= 0:
        return ESCAPED
    if steps_left(board, runner, time) > 0:
        return RUNNING
    return TIMED_OUT if has_exits(board) else ESCAPED


@hot_helper
def _pay(state: State, world: int, rewards: Array) -> None:
    attacker, win = state.defenders.shape[1], 0.0 if state.outcome[world] == ESCAPED else 1.0
    for defender in range(attacker):
        if state.status[world, defender] != ABSENT:
            rewards[world, defender] = win
            state.status[world, defender] = TERMINATED
    rewards[world, attacker] -= win
    state.status[world, attacker] = TERMINATED


@hot_helper
def _pass_the_turn(state: State, world: int) -> None:
    for agent in range(state.status.shape[1]):
        if state.status[world, agent] != ABSENT:
            state.status[world, agent] = ACTING + WAITING - state.status[world, agent]


@kernel
def legal(board: Board, state: State, out: Array) -> None:
    attacker = state.defenders.shape[1]
    for world in range(len(state.time)):
        for agent in range(attacker + 1):
            if agent == attacker:
                node = state.trail[world, state.time[world]]
            else:
                node = state.defenders[world, agent]
            for action in range(degree(board, node)):
                out[world, agent, 0, action] = True


@kernel
def redraw_defenders(board: Board, state: State, seeds: Array) -> None:
    """Put each defender that the attacker cannot see at the end of a random walk that missed it."""
    rng = np.empty(1, np.uint64)
    for world in range(len(state.time)):
        now = state.time[world]
        state.signal[world] = draw_signal(seeds[world])
        if state.outcome[world] != RUNNING or board.attacker_sees:
            continue
        trail, own = state.trail[world, : now + 1], board.map_of[state.trail[world, 0]]
        first = np.searchsorted(board.map_of, own)
        size = np.searchsorted(board.map_of, own + 1) - first
        # clear[t, n]: from the map's node n at time t, a defender can miss the attacker until now.
        clear = np.ones((now + 1, size), np.bool_)
        for time in range(now - 1, 0, -1):
            for node in range(size):
                onward = False
                for action in range(board.degree[first + node]):
                    post = board.moves[first + node, action]
                    onward = onward or _misses(board, trail, clear, first, post, time + 1)
                clear[time, node] = onward
        rng[0] = stream(seeds[world], _REDRAW_STREAM)
        for defender, node in enumerate(board.starts[own, :-1]):
            for time in range(1, now + 1 if node != board.spare else 0):
                found, chosen = 0, node
                for action in range(degree(board, node)):
                    if _misses(board, trail, clear, first, moved(board, node, action), time):
                        found += 1
                        if below(rng, 0, found) == 0:
                            chosen = moved(board, node, action)
                node = chosen
            state.defenders[world, defender] = node


@helper
def _misses(board: Board, trail: Array, clear: Array, first: int, post: int, since: int) -> bool:
    """Whether a defender that is at `post` at the time `since` can miss the rest of `trail`."""
    for time in range(since, len(trail)):
        if catches(board, post, trail[time]):
            return False
        if node_ahead(board, post) == post:
            return clear[time, post - first]
        post = moved(board, post, 0)
    return True
