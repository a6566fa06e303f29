"""Can the defenders hold a set of exits, whatever the attacker does in the next few moves?

They hold an exit while one of them is no farther from it than the attacker. The search alternates
their joint move and the attacker's, and deepens until it is sure or its budget is spent. So its
cost is bounded on any map, and it errs only where trouble lies deeper than it looked.

A position has up to MAX_THREATS exits that count, and a set of those is an integer's bits.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.core.rng import stream
from covey.envs.pursuit.lookahead.matching import assign_guards, step_towards
from covey.envs.pursuit.rules.board import (
    Board,
    any_catches,
    catches,
    degree,
    guard_distance,
    map_of,
    moved,
    row_of,
    run_distance,
    steps_left,
)

MAX_THREATS = 62
#: Depths of the successive searches.
_DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_DEEPEST = _DEPTHS[-1]
#: What `look_ahead` returns if the exits are held for good, and if they cannot be held.
FOR_GOOD, LOST = _DEEPEST + 1, 0
_UNKNOWN, _FAILS, _HOLDS = -1, 0, 1
#: The most that one look ahead may spend. A joint move costs 1.
BUDGET, _COST_OF_A_POSITION = 20_000, 4
#: A position costs more time with a larger team and more exits. So searches also count their work,
#: in units of about one look-up in a table, and stop when `Workspace.counters[WORK]` is spent.
_WORK_OF_A_POSITION, _WORK_OF_A_MOVE, _WORK_OF_AN_OPTION = 150, 40, 4
_HOPELESS = 15  # steps late
# Places in `Workspace.counters`.
_BUDGET, _CUT_OFF, _SALT, _THREATS, WAITED, PROVED, WORK = range(7)


class Workspace(NamedTuple):
    """The search's stack, with a row for each of P plies. It belongs to one caller."""

    threats: Array  # (MAX_THREATS,) the number of each bit's exit
    runner: Array  # (P,)
    posts: Array  # (P, D)
    needed: Array  # (P,) the exits to hold that the attacker can still reach
    options: Array  # (P, D, K) the nodes that each defender might go to, likeliest first
    counts: Array  # (P, D)
    holds: Array  # (P, D, K) the exits that it is in time for from there
    within_reach: Array  # (P, D + 1) those that it, or a later defender, can be in time for
    held: Array  # (P, D + 1) those that the defenders before it are in time for
    picks: Array  # (P, D) the joint move being tried
    replies: Array  # (P, K) the attacker's moves, with the last to refute a joint move first
    reply_count: Array  # (P,)
    reply: Array  # (P,) how many have been tried
    keys: Array  # (P,)
    known: Array  # a hash table of positions' keys, with room for all that a budget allows
    verdicts: Array
    salts: Array  # the search in which each was entered
    costs: Array  # (K,)
    best: Array  # (D,) the first joint move of the deepest search that held
    proof: Array  # (n, 2 + 2 D) the ply, runner, posts and joint move of each position that held
    guards: Array  # (3, D) for `assign_guards`
    counters: Array


@subroutine
def new_workspace(board: Board, budget: int) -> Workspace:
    """For searches of up to this `budget`."""
    room = 2 * (budget // _COST_OF_A_POSITION + 2)
    plies, team, choices = _DEEPEST + 1, board.starts.shape[1] - 1, board.moves.shape[1]
    return Workspace(
        np.empty(MAX_THREATS, np.int64),
        np.empty(plies, np.int64),
        np.empty((plies, team), np.int64),
        np.empty(plies, np.int64),
        np.empty((plies, team, choices), np.int64),
        np.empty((plies, team), np.int64),
        np.empty((plies, team, choices), np.int64),
        np.empty((plies, team + 1), np.int64),
        np.empty((plies, team + 1), np.int64),
        np.empty((plies, team), np.int64),
        np.empty((plies, choices), np.int64),
        np.empty(plies, np.int64),
        np.empty(plies, np.int64),
        np.empty(plies, np.uint64),
        np.empty(room, np.uint64),
        np.empty(room, np.int64),
        np.zeros(room, np.int64),
        np.empty(choices, np.int64),
        np.empty(team, np.int64),
        np.empty((room // 2, 2 + 2 * team), np.int32),
        np.empty((3, team), np.int64),
        np.zeros(7, np.int64),
    )


@helper
def take_position(
    board: Board, exits: Array, work: Workspace, time: int, runner: int, posts: Array
) -> int:
    """Start from here. Returns how many exits count: the nearest that the attacker can reach in
    time, and of equally near ones the first in its map's row of `exits`."""
    count, left = 0, steps_left(board, runner, time)
    for e in exits[map_of(board, runner)]:
        if e < 0 or run_distance(board, runner, e) > left:
            continue
        at = count
        while at and run_distance(board, runner, work.threats[at - 1]) > run_distance(
            board, runner, e
        ):
            if at < MAX_THREATS:
                work.threats[at] = work.threats[at - 1]
            at -= 1
        if at < MAX_THREATS:
            work.threats[at] = e
        count = min(count + 1, MAX_THREATS)
    work.runner[0], work.counters[_THREATS] = runner, count
    for defender in range(len(posts)):
        work.posts[0, defender] = posts[defender]
    return count


@helper
def look_ahead(
    board: Board, colour: Array, work: Workspace, time: int, wanted: int, budget: int
) -> int:
    """For how many moves `wanted` is shown to be held: FOR_GOOD, some, or LOST if it cannot be.

    Unless it is LOST, `work.best` is then a joint move that does so.
    """
    shown, work.counters[_BUDGET] = LOST, budget
    for depth in _DEPTHS:
        # A new salt forgets all positions at once.
        work.counters[_CUT_OFF], work.counters[_SALT] = 0, work.counters[_SALT] + 1
        work.counters[PROVED] = 0
        verdict = _search(board, colour, work, time, wanted, depth)
        if verdict == _FAILS:
            return LOST
        if verdict == _UNKNOWN:
            break
        for defender in range(len(work.best)):
            work.best[defender] = work.posts[1, defender]
        if not work.counters[_CUT_OFF]:
            return FOR_GOOD
        shown = depth
    # The search ends at positions with a guard for each exit, so from those it must not stray.
    posts, threats = work.posts[0], work.threats[: work.counters[_THREATS]]
    if not assign_guards(board, work.runner[0], posts, threats, wanted, work.guards):
        return shown
    for defender, e in enumerate(work.guards[0]):
        if e >= 0:
            work.best[defender] = step_towards(board, colour, posts[defender], e)
        elif shown == LOST:
            work.best[defender] = posts[defender]
    work.counters[PROVED] = 0
    return FOR_GOOD


@helper
def _search(
    board: Board, colour: Array, work: Workspace, time: int, wanted: int, depth: int
) -> int:
    """Depth first, on the workspace's stack, since numba cannot cache a recursive function."""
    ply, verdict = 0, _UNKNOWN
    while ply >= 0:
        if _is_spent(work):
            return _UNKNOWN
        arrived = verdict == _UNKNOWN
        if arrived:
            verdict = _at_a_glance(board, work, ply, time + ply, wanted, depth)
            if verdict != _UNKNOWN:
                ply -= 1
                continue
            _list_moves(board, colour, work, ply, time + ply)
        elif verdict == _FAILS:
            refuted = work.reply[ply] - 1
            first, killer = work.replies[ply, 0], work.replies[ply, refuted]
            work.replies[ply, 0], work.replies[ply, refuted] = killer, first
        if verdict != _HOLDS:
            verdict = _HOLDS if _next_joint_move(work, ply, arrived) else _FAILS
        if verdict == _HOLDS and _next_reply(board, work, ply):
            ply, verdict = ply + 1, _UNKNOWN
        else:
            slot = _slot(work, work.keys[ply])
            work.known[slot], work.verdicts[slot] = work.keys[ply], verdict
            work.salts[slot] = work.counters[_SALT]
            if verdict == _HOLDS:
                _add_to_proof(work, ply)
            ply -= 1
    return _UNKNOWN if _is_spent(work) else verdict


@helper
def _is_spent(work: Workspace) -> bool:
    return work.counters[_BUDGET] < 0 or work.counters[WORK] < 0


@helper
def _add_to_proof(work: Workspace, ply: int) -> None:
    row, team = work.counters[PROVED], work.posts.shape[1]
    work.proof[row, 0], work.proof[row, 1], work.counters[PROVED] = ply, work.runner[ply], row + 1
    for defender in range(team):
        work.proof[row, 2 + defender] = work.posts[ply, defender]
        work.proof[row, 2 + team + defender] = work.posts[ply + 1, defender]


@helper
def _slot(work: Workspace, key: np.uint64) -> int:
    """Nothing is overwritten within a search, or its result would depend on the nodes' numbers."""
    slot: Any = np.int64(key % np.uint64(len(work.known)))
    while work.salts[slot] == work.counters[_SALT] and work.known[slot] != key:
        slot = (slot + 1) % len(work.known)
    return slot


@helper
def _at_a_glance(
    board: Board, work: Workspace, ply: int, time: int, wanted: int, depth: int
) -> int:
    runner, needed = work.runner[ply], 0
    left = steps_left(board, runner, time)
    for bit in range(work.counters[_THREATS]):
        needed |= (run_distance(board, runner, work.threats[bit]) <= left) << bit
    work.needed[ply] = needed = needed & wanted
    work.counters[WORK] -= _WORK_OF_A_POSITION + work.counters[_THREATS] * work.posts.shape[1]
    if ply and _has_a_guard_each(board, work, ply):
        return _HOLDS
    if ply == depth:
        work.counters[_CUT_OFF] = 1
        return _HOLDS
    work.counters[_BUDGET] -= _COST_OF_A_POSITION
    key = stream(stream(np.uint64(work.counters[_SALT]), ply), runner)
    for node in work.posts[ply]:
        key = stream(key, node)
    work.keys[ply] = key
    slot = _slot(work, key)
    return work.verdicts[slot] if work.salts[slot] == work.counters[_SALT] else _UNKNOWN


@helper
def _has_a_guard_each(board: Board, work: Workspace, ply: int) -> bool:
    """Then each can walk straight to its exit."""
    runner, unguarded = work.runner[ply], work.needed[ply]
    for node in work.posts[ply]:
        for bit in range(work.counters[_THREATS]):
            e = work.threats[bit]
            if unguarded >> bit & 1 and guard_distance(board, node, e) <= run_distance(
                board, runner, e
            ):
                unguarded ^= 1 << bit
                break
    return unguarded == 0


@helper
def _list_moves(board: Board, colour: Array, work: Workspace, ply: int, time: int) -> None:
    runner, team = work.runner[ply], work.posts.shape[1]
    left, count = steps_left(board, runner, time), 0
    # Waiting gains the attacker nothing: the defenders would wait too.
    for action in range(degree(board, runner)):
        node, nearest = moved(board, runner, action), left
        for bit in range(work.counters[_THREATS]):
            if work.needed[ply] >> bit & 1:
                nearest = min(nearest, run_distance(board, node, work.threats[bit]))
        if node != runner and nearest < left:
            _insert(board, work.replies[ply], work.costs, colour, count, node, nearest)
            count += 1
    work.reply_count[ply], work.within_reach[ply, team], work.held[ply, 0] = count, 0, 0
    for defender in range(team - 1, -1, -1):
        _list_options(board, colour, work, ply, defender, left)
        reach = work.within_reach[ply, defender + 1]
        for option in range(work.counts[ply, defender]):
            holds = held_from(board, work, runner, work.options[ply, defender, option])
            work.holds[ply, defender, option] = holds
            reach |= holds
        work.within_reach[ply, defender] = reach


@helper
def held_from(board: Board, work: Workspace, runner: int, node: int) -> int:
    """The exits that a defender who moves to `node` is in time for, however the attacker moves."""
    holds = 0
    for bit in range(work.counters[_THREATS]):
        e = work.threats[bit]
        holds |= (guard_distance(board, node, e) < run_distance(board, runner, e)) << bit
    return holds


@helper
def _list_options(
    board: Board, colour: Array, work: Workspace, ply: int, defender: int, left: int
) -> None:
    """By how late it would be for the exits, without the moves that another is as good as."""
    post, runner, options = work.posts[ply, defender], work.runner[ply], work.options[ply, defender]
    work.counters[WORK] -= degree(board, post) * (_WORK_OF_A_MOVE + 4 * work.counters[_THREATS])
    for action in range(degree(board, post)):
        node, cost = moved(board, post, action), 0
        for bit in range(work.counters[_THREATS]):
            if work.needed[ply] >> bit & 1:
                guard = min(guard_distance(board, node, work.threats[bit]), left + _HOPELESS)
                late = guard + 1 - run_distance(board, runner, work.threats[bit])
                cost += 64 * min(max(late, 0), _HOPELESS) + guard
        # Where the attacker has waited, the last move is still the answer to its next one.
        first = node == post and ply == 0 and work.counters[WAITED]
        _insert(
            board,
            options,
            work.costs,
            colour,
            action,
            node,
            -1 if first else 2 * cost + (node != post),
        )
    kept = 0
    for option in range(degree(board, post)):
        node, wanted = options[option], True
        if not _catches_a_reply(board, work, ply, node):
            for other in range(kept):
                wanted = wanted and not _as_near(board, work, ply, options[other], node, left)
        if wanted:
            options[kept] = node
            kept += 1
    work.counts[ply, defender] = kept


@helper
def _insert(
    board: Board, nodes: Array, costs: Array, colour: Array, count: int, node: int, cost: int
) -> None:
    at, rank = count, (cost, colour[row_of(board, node)])
    while at and (costs[at - 1], colour[row_of(board, nodes[at - 1])]) > rank:
        nodes[at], costs[at] = nodes[at - 1], costs[at - 1]
        at -= 1
    nodes[at], costs[at] = node, cost


@helper
def _catches_a_reply(board: Board, work: Workspace, ply: int, node: int) -> bool:
    found = False
    for reply in range(work.reply_count[ply]):
        found |= catches(board, node, work.replies[ply, reply])
    return found


@helper
def _as_near(board: Board, work: Workspace, ply: int, node: int, other: int, left: int) -> bool:
    """Whether `node` is as near as `other` to each needed exit that one could reach from there."""
    for bit in range(work.counters[_THREATS]):
        distance = guard_distance(board, other, work.threats[bit])
        farther = guard_distance(board, node, work.threats[bit]) > distance
        if farther and distance < left and work.needed[ply] >> bit & 1:
            return False
    return True


@helper
def _next_joint_move(work: Workspace, ply: int, first: bool) -> bool:
    """Move on to the next joint move that holds all that is needed, if there is one."""
    team, needed, picks = work.posts.shape[1], work.needed[ply], work.picks[ply]
    defender = 0 if first else team - 1
    picks[defender] = -1 if first else picks[defender]
    while 0 <= defender < team:
        picks[defender] += 1
        work.counters[WORK] -= _WORK_OF_AN_OPTION
        if picks[defender] == work.counts[ply, defender]:
            defender -= 1
            continue
        held = work.held[ply, defender] | work.holds[ply, defender, picks[defender]]
        if not _enough_left(work, ply, defender + 1, needed & ~held):
            # A large team has too many joint moves to rule them all out.
            work.counters[_BUDGET] -= 1
            if _is_spent(work):
                return False
            continue
        work.posts[ply + 1, defender] = work.options[ply, defender, picks[defender]]
        defender += 1
        work.held[ply, defender] = held
        if defender < team:
            picks[defender] = -1
    work.reply[ply] = 0
    work.counters[_BUDGET] -= 1
    return defender == team


@helper
def _enough_left(work: Workspace, ply: int, first: int, unheld: int) -> bool:
    """Whether the defenders from `first` on might hold `unheld`, if each took the most that it can.

    Without the count, a team that starts together would try every way of sharing too few exits.
    """
    if unheld & ~work.within_reach[ply, first]:
        return False
    short = _bits(unheld)
    for defender in range(first, work.posts.shape[1]):
        most = 0
        for option in range(work.counts[ply, defender] if short > 0 else 0):
            most = max(most, _bits(work.holds[ply, defender, option] & unheld))
            work.counters[WORK] -= _WORK_OF_AN_OPTION
        short -= most
    return short <= 0


@helper
def _bits(exits: int) -> int:
    count = 0
    while exits:
        exits, count = exits & exits - 1, count + 1
    return count


@helper
def _next_reply(board: Board, work: Workspace, ply: int) -> bool:
    """Move on to the attacker's next move on which it is not caught, if there is one."""
    while work.reply[ply] < work.reply_count[ply]:
        node = work.replies[ply, work.reply[ply]]
        work.reply[ply] += 1
        if not any_catches(board, work.posts[ply + 1], node):
            work.runner[ply + 1] = node
            return True
    return False
