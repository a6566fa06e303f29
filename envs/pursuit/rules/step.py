"""The rules of Pursuit. Agents 0 to D - 1 are the defenders, and agent D is the attacker."""

import numpy as np

from covey.core.game import ABSENT, ACTING, TERMINATED
from covey.core.jit import Array, inline, kernel
from covey.core.rng import below, stream
from covey.envs.pursuit.rules.board import Board, steps_left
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
        state.time[world] = 0
        state.outcome[world] = RUNNING
        state.signal[world] = draw_signal(seeds[i])


@kernel
def step(board: Board, state: State, actions: Array, rewards: Array) -> None:
    attacker = state.defenders.shape[1]
    for world in range(len(state.time)):
        if state.outcome[world] != RUNNING:
            continue
        time = state.time[world] + 1
        node = board.moves[state.trail[world, time - 1], actions[world, attacker, 0]]
        state.time[world] = time
        state.trail[world, time] = node
        caught = False
        for defender in range(attacker):
            post = board.moves[state.defenders[world, defender], actions[world, defender, 0]]
            state.defenders[world, defender] = post
            caught |= post == node

        if caught:
            state.outcome[world] = CAUGHT
        elif board.exit_number[node] >= 0:
            state.outcome[world] = ESCAPED
        elif steps_left(board, node, time) == 0:
            state.outcome[world] = TIMED_OUT
        else:
            continue
        win = 0.0 if state.outcome[world] == ESCAPED else 1.0
        for defender in range(attacker):
            if state.status[world, defender] != ABSENT:
                rewards[world, defender] = win
                state.status[world, defender] = TERMINATED
        rewards[world, attacker] -= win
        state.status[world, attacker] = TERMINATED


@kernel
def legal(board: Board, state: State, out: Array) -> None:
    attacker = state.defenders.shape[1]
    for world in range(len(state.time)):
        for agent in range(attacker + 1):
            if agent == attacker:
                node = state.trail[world, state.time[world]]
            else:
                node = state.defenders[world, agent]
            for action in range(board.degree[node]):
                out[world, agent, 0, action] = True


@inline
def action_to(moves: Array, node: int, target: int) -> int:
    """The action that leads from `node` to `target`, or stays put if none does."""
    stay = 0
    for action in range(moves.shape[1] - 1, -1, -1):
        if moves[node, action] == node:
            stay = action
    for action in range(moves.shape[1]):
        if moves[node, action] == target:
            return action
    return stay


@kernel
def redraw_defenders(board: Board, state: State, seeds: Array) -> None:
    """Put each defender at the end of a random walk that has not met the attacker."""
    rng = np.empty(1, np.uint64)
    for world in range(len(state.time)):
        now = state.time[world]
        state.signal[world] = draw_signal(seeds[world])
        if state.outcome[world] != RUNNING:
            continue
        own = board.map_of[state.trail[world, 0]]
        first = np.searchsorted(board.map_of, own)
        size = np.searchsorted(board.map_of, own + 1) - first
        # clear[t, n]: from the map's node n at time t, a defender can miss the attacker until now.
        clear = np.ones((now + 1, size), np.bool_)
        for time in range(now, 0, -1):
            clear[time, state.trail[world, time] - first] = False
            for node in range(size):
                onward = False
                for action in range(board.degree[first + node]):
                    onward |= clear[time, board.moves[first + node, action] - first]
                clear[time - 1, node] = onward
        rng[0] = stream(seeds[world], _REDRAW_STREAM)
        for defender, node in enumerate(board.starts[own, :-1]):
            for time in range(1, now + 1 if node != board.spare else 0):
                found, chosen = 0, node
                for action in range(board.degree[node]):
                    if clear[time, board.moves[node, action] - first]:
                        found += 1
                        if below(rng, 0, found) == 0:
                            chosen = board.moves[node, action]
                node = chosen
            state.defenders[world, defender] = node
