"""The attacker's routes: simple paths that end at the first exit they touch, within the horizon.

Where there are few enough they are listed once and drawn uniformly. Otherwise each is found by a
random depth-first search, in time that grows with the graph and not with the number of routes.
Without exits, a route is a random walk that lasts to the horizon.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, inline, kernel
from covey.core.rng import below
from covey.envs.pursuit.rules.board import (
    HEAD,
    TAIL,
    Board,
    degree,
    escape_distance,
    exit_at,
    has_exits,
    moved,
    row_of,
    run_distance,
    steps_left,
    steps_to_row,
)

ANY_EXIT = -1
MAX_LISTED_NODES = 4_000_000  # routes times (horizon + 1)
_MAX_LISTING_STEPS = 20_000_000


class Routes(NamedTuple):
    """All R routes, but none of a map that has too many."""

    nodes: Array  # (R, horizon + 1) in lexicographic order; a route stays on its exit
    by_exit: Array  # (R,) row numbers, sorted by exit
    first: Array  # (E + 1,) where each exit's rows begin in `by_exit`


def list_routes(board: Board) -> Routes:
    limit = MAX_LISTED_NODES // (board.horizon + 1) // len(board.starts)
    starts = board.starts[:, -1] if has_exits(board) else ()
    found = [_list_routes(board, start, limit) for start in starts]
    nodes = np.concatenate([np.empty((0, board.horizon + 1), np.int32), *found])
    if (board.ends[:, TAIL] != board.ends[:, HEAD]).any():  # actions are not in the lanes' order
        nodes = nodes[np.lexsort(nodes.T[::-1])]
    exit_of = exit_at(board, nodes[:, -1])
    by_exit = np.argsort(exit_of, kind="stable")
    first = np.searchsorted(exit_of[by_exit], np.arange(board.run_distance.shape[1] + 1))
    return Routes(nodes, by_exit, first)


@kernel
def _list_routes(board: Board, start: int, limit: int) -> Array:
    found = np.empty((limit, board.horizon + 1), np.int32)
    path = np.empty(board.horizon + 1, np.int32)
    tried = np.zeros(board.horizon + 1, np.int32)
    on_path = np.zeros(len(board.degree), np.bool_)
    path[0] = start
    on_path[path[0]] = True
    count = time = 0
    for _ in range(_MAX_LISTING_STEPS):
        node = path[time]
        if tried[time] == degree(board, node):
            if time == 0:
                return found[:count].copy()
            on_path[row_of(board, node)] = False
            time -= 1
            continue
        target = moved(board, node, tried[time])
        tried[time] += 1
        seen = on_path[row_of(board, target)] and not steps_to_row(board, node)
        if seen or escape_distance(board, target) >= steps_left(board, node, time):
            continue
        if exit_at(board, target) < 0:
            time += 1
            path[time], tried[time], on_path[row_of(board, target)] = target, 0, True
        elif count == limit:
            break
        else:
            for t in range(board.horizon + 1):
                found[count, t] = path[t] if t <= time else target
            count += 1
    return found[:0].copy()


@inline
def _first_at_least(nodes: Array, low: int, high: int, time: int, node: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if nodes[middle, time] < node:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def plan_routes(
    board: Board,
    routes: Routes,
    trail: Array,
    time: Array,
    rows: Array,
    goals: Array,
    rng: Array,
    plans: Array,
) -> None:
    """For each of `rows`, continue `trail` at random into `plans` (W, horizon + 1).

    `goals[i]` is the number of the exit to make for, or ANY_EXIT. An attacker that can no longer
    reach it by a simple path stays where it is.
    """
    listed = routes.nodes
    for i, world in enumerate(rows):
        now, goal = time[world], goals[i]
        low, high = 0, len(listed)
        for t in range(now + 1):
            low = _first_at_least(listed, low, high, t, trail[world, t])
            high = _first_at_least(listed, low, high, t, trail[world, t] + 1)
        route = -1
        if goal == ANY_EXIT and low < high:
            route = low + below(rng, world, high - low)
        elif goal != ANY_EXIT and now == 0 and routes.first[goal] < routes.first[goal + 1]:
            count = routes.first[goal + 1] - routes.first[goal]
            route = routes.by_exit[routes.first[goal] + below(rng, world, count)]
        for t in range(board.horizon + 1):
            plans[world, t] = listed[route, t] if route >= 0 else trail[world, min(t, now)]
        if not has_exits(board):
            for t in range(now, board.horizon):
                node = plans[world, t]
                plans[world, t + 1] = moved(board, node, below(rng, world, degree(board, node)))
        elif route < 0:
            _search_route(board, plans[world], now, goal, rng, world)


@kernel
def _search_route(board: Board, plan: Array, now: int, goal: int, rng: Array, row: int) -> None:
    # A node that led nowhere at some time leads nowhere later either, which bounds the search.
    closed_from = np.full(len(board.degree), board.horizon + 1, np.int16)
    for t in range(now + 1):
        closed_from[row_of(board, plan[t])] = 0
    time, came_forward = now, True
    while exit_at(board, plan[time]) < 0:
        node = plan[time]
        options, chosen = 0, -1
        for action in range(degree(board, node)):
            target = moved(board, node, action)
            left = escape_distance(board, target) if goal < 0 else run_distance(board, target, goal)
            is_open = time + 1 + steps_to_row(board, target) < closed_from[row_of(board, target)]
            is_open |= came_forward and steps_to_row(board, node) > 0
            if is_open and left < steps_left(board, node, time):
                options += 1
                if below(rng, row, options) == 0:
                    chosen = target
        came_forward = chosen >= 0
        if came_forward:
            time += 1
            plan[time] = chosen
            closed_from[row_of(board, chosen)] = time + steps_to_row(board, chosen)
        elif time > now:
            time -= 1
        else:
            break
    plan[time:] = plan[time]
