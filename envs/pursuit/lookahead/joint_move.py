"""The joint move by which the defenders hold their watch, as far as looking ahead can tell."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import stream, streams
from covey.envs.pursuit.lookahead.cover import cover
from covey.envs.pursuit.lookahead.coverage import MAP_WORK, Watches, watch_of
from covey.envs.pursuit.lookahead.opening_book import book_row
from covey.envs.pursuit.lookahead.search import (
    BUDGET,
    FOR_GOOD,
    LOST,
    MAX_THREATS,
    WAITED,
    WORK,
    Workspace,
    look_ahead,
    new_workspace,
    take_position,
)
from covey.envs.pursuit.rules.board import Board, catches, degree, map_of, moved, successors
from covey.envs.pursuit.rules.state import RUNNING, State
from covey.envs.pursuit.rules.step import legal

_CACHED = 2**18
#: For one move. On an unproved map most searches end in doubt, so they get less.
_MOVE_WORK, _UNPROVED_WORK = MAP_WORK // 10, MAP_WORK // 500


class TeamMoves(NamedTuple):
    nodes: Array  # (n, D) where each defender goes
    shown: Array  # (n,) what `look_ahead` says of the whole watch


class Recent(NamedTuple):
    """A cache. Training and the search for a worst walk meet few positions, and often."""

    keys: Array  # (n,)
    moves: TeamMoves


def new_cache(defenders: int) -> Recent:
    moves = TeamMoves(np.zeros((_CACHED, defenders), np.int32), np.zeros(_CACHED, np.int32))
    return Recent(np.zeros(_CACHED, np.uint64), moves)


def team_moves(
    board: Board, watches: Watches, signals: int, state: State, recent: Recent, worlds: Array
) -> TeamMoves:
    """On an unproved map the team plays `cover` until it can prove that it holds every exit."""
    moves = _searched_moves(board, watches, signals, state, recent, worlds)
    if watches.unproved.any():
        unproved = watches.unproved[map_of(board, state.trail[worlds, 0])]
        rows = np.flatnonzero(unproved & (moves.shown != FOR_GOOD))
        each, again = np.unique(worlds[rows], return_inverse=True)
        part = State(*(array[each] for array in state))
        moves.nodes[rows] = cover_moves(board, part, signals)[again]
    return moves


def cover_moves(board: Board, state: State, signals: int) -> Array:
    """Its random starts come from the signal, so all defenders agree on the move."""
    worlds, team = state.defenders.shape
    rng = streams(
        (state.signal % signals).astype(np.uint64) << 32 | state.time.astype(np.uint64), 0
    )
    allowed = np.zeros((worlds, team + 1, 1, board.moves.shape[1]), np.bool_)
    legal(board, state, allowed)
    actions = np.zeros((worlds, team + 1, 1), np.int32)
    cover(board, state, allowed, rng, np.arange(team), actions)
    targets = successors(board, state.defenders)[0]
    return np.take_along_axis(targets, actions[:, :team], axis=2)[..., 0]


@kernel
def _searched_moves(
    board: Board, watches: Watches, signals: int, state: State, recent: Recent, worlds: Array
) -> TeamMoves:
    work, known = new_workspace(board, BUDGET), recent.moves
    nodes = np.empty((len(worlds), len(work.best)), np.int32)
    shown = np.zeros(len(worlds), np.int32)
    for i, world in enumerate(worlds):
        time, posts = state.time[world], state.defenders[world]
        runner = state.trail[world, time]
        watch = watch_of(watches, map_of(board, runner), state.signal[world], signals)
        work.counters[WAITED] = waited = time > 0 and state.trail[world, time - 1] == runner
        key = stream(stream(np.uint64(watch), 2 * time + waited), np.int64(runner))
        for defender, post in enumerate(posts):
            key, nodes[i, defender] = stream(key, np.int64(post)), post
        if state.outcome[world] != RUNNING:
            continue
        if board.attacker_sees and _pounce(board, runner, nodes[i]):
            shown[i] = FOR_GOOD
            continue
        row = book_row(board, watches.book, watch, time, runner, posts)
        if row >= 0:
            shown[i] = FOR_GOOD
            for defender in range(watches.book.steps.shape[1]):
                nodes[i, defender] += watches.book.steps[row, defender]
            continue
        slot = key % np.uint64(len(recent.keys))
        if recent.keys[slot] != key:
            threats = take_position(board, watches.exits, work, time, runner, posts)
            watched = watched_threats(watches, watch, work, threats)
            colour, move = watches.colour, nodes[i]
            if watches.unproved[map_of(board, runner)]:
                known.shown[slot] = _hold_all(board, colour, work, time, threats, move)
            else:
                known.shown[slot] = _hold(board, colour, work, time, threats, watched, move)
            recent.keys[slot] = key
            for defender in range(len(posts)):
                known.nodes[slot, defender] = nodes[i, defender]
        shown[i] = known.shown[slot]
        for defender in range(len(posts)):
            nodes[i, defender] = known.nodes[slot, defender]
    return TeamMoves(nodes, shown)


@helper
def _pounce(board: Board, runner: int, posts: Array) -> bool:
    """Move a defender to where it catches the attacker before that can reply, if one can."""
    for defender, post in enumerate(posts):
        for action in range(degree(board, post)):
            if catches(board, moved(board, post, action), runner):
                posts[defender] = moved(board, post, action)
                return True
    return False


@helper
def watched_threats(watches: Watches, watch: int, work: Workspace, threats: int) -> int:
    watched = 0
    for bit in range(threats):
        watched |= watches.watched[watch, work.threats[bit]] << bit
    return watched


@helper
def _hold(
    board: Board, colour: Array, work: Workspace, time: int, threats: int, watched: int, move: Array
) -> int:
    """If the watch is lost, `move` holds what it can of it. If it is sure, `move` also holds what
    other exits are then sure too. Either way the nearest come first."""
    work.counters[WORK] = _MOVE_WORK
    shown = look_ahead(board, colour, work, time, watched, BUDGET)
    if shown != LOST:
        _copy_best(work, move)
    if shown != LOST and shown != FOR_GOOD:
        return shown
    held, more = (0, watched) if shown == LOST else (watched, ~watched)
    budget = BUDGET // (2 * max(threats, 1))
    for bit in range(threats):
        if more >> bit & 1:
            found = look_ahead(board, colour, work, time, held | 1 << bit, budget)
            if found == FOR_GOOD or (found != LOST and shown == LOST):
                held |= 1 << bit
                _copy_best(work, move)
    return shown


@helper
def _hold_all(
    board: Board, colour: Array, work: Workspace, time: int, threats: int, move: Array
) -> int:
    """Where this returns FOR_GOOD, `move` wins the game."""
    if threats == MAX_THREATS:  # there may be more
        return LOST
    work.counters[WORK] = _UNPROVED_WORK
    shown = look_ahead(board, colour, work, time, (1 << threats) - 1, BUDGET)
    if shown == FOR_GOOD:
        _copy_best(work, move)
    return shown


@helper
def _copy_best(work: Workspace, move: Array) -> None:
    for defender in range(len(move)):
        move[defender] = work.best[defender]
