"""`observation="choices"`: features of each move, from distances alone, that fit any map.

docs/pursuit.md describes each. An exit counts while the attacker can still reach it in time.
"""

from covey.core.choices import ChoiceLayout
from covey.core.jit import Array, helper, kernel
from covey.envs.pursuit.lookahead.coverage import Watches, watch_of
from covey.envs.pursuit.lookahead.joint_move import TeamMoves, watched_threats
from covey.envs.pursuit.lookahead.search import (
    FOR_GOOD,
    LOST,
    Workspace,
    held_from,
    new_workspace,
    take_position,
)
from covey.envs.pursuit.observations.scaling import squash
from covey.envs.pursuit.rules.board import (
    Board,
    catches,
    degree,
    escape_distance,
    exit_at,
    guard_distance,
    map_of,
    moved,
    run_distance,
    steps_left,
)
from covey.envs.pursuit.rules.state import State

_CONTEXT, _FEATURES = 12, 12
_ATTACKER_CONTEXT, _ATTACKER_FEATURES = 4, 9


def layout_of(moves: int, of_attacker: bool) -> ChoiceLayout:
    if of_attacker:
        return ChoiceLayout(_ATTACKER_CONTEXT, moves, _ATTACKER_FEATURES)
    return ChoiceLayout(_CONTEXT, moves, _FEATURES)


@helper
def _count(bits: int) -> int:
    count = 0
    while bits:
        bits, count = bits & (bits - 1), count + 1
    return count


@kernel
def observe_defenders(
    board: Board,
    watches: Watches,
    signals: int,
    state: State,
    moves: TeamMoves,
    worlds: Array,
    agents: Array,
    out: Array,
) -> None:
    """`moves` has a row for each of `worlds`."""
    work = new_workspace(board, 0)
    threats = watched = 0
    for i, world in enumerate(worlds):
        time, posts, row, me = state.time[world], state.defenders[world], out[i], agents[i]
        runner, planned = state.trail[world, time], moves.nodes[i]
        for column in range(len(row)):
            row[column] = 0
        if i == 0 or world != worlds[i - 1]:
            threats = take_position(board, watches.exits, work, time, runner, posts)
            watch = watch_of(watches, map_of(board, runner), state.signal[world], signals)
            watched = watched_threats(watches, watch, work, threats)
        if posts[me] == board.spare:
            continue
        by_mates = 0
        for mate, node in enumerate(planned):
            by_mates |= held_from(board, work, runner, node) if mate != me else 0
        mine = held_from(board, work, runner, planned[me])
        _context(board, watches, work, time, threats, watched, by_mates | mine, row)
        row[9], row[10] = moves.shown[i] == FOR_GOOD, moves.shown[i] == LOST
        row[11] = squash(_count(watched & ~by_mates))
        for action in range(degree(board, posts[me])):
            node = moved(board, posts[me], action)
            own = row[_CONTEXT + action * _FEATURES :]
            own[0], own[1] = node == planned[me], node == posts[me]
            _races(board, work, threats, watched, by_mates, posts[me], node, own[2:])
            _meeting(board, work, time, threats, watched, planned, me, node, own[9:])


@helper
def _context(
    board: Board,
    watches: Watches,
    work: Workspace,
    time: int,
    threats: int,
    watched: int,
    held: int,
    out: Array,
) -> None:
    runner, team, least = work.runner[0], 0, 1.0
    beyond = ~watched & (1 << threats) - 1
    for node in work.posts[0]:
        team += node != board.spare
    for bit in range(threats):
        least = min(least, watches.shares[map_of(board, runner), work.threats[bit]])
    out[0], out[1] = squash(steps_left(board, runner, time)), squash(team)
    out[2], out[3] = squash(_count(watched)), squash(_count(beyond))
    out[4], out[5] = squash(_count(watched & ~held)), squash(_count(beyond & ~held))
    out[6], out[7], out[8] = least, 1, 1
    for bit in range(threats - 1, -1, -1):  # the nearest last
        out[7 if watched >> bit & 1 else 8] = squash(run_distance(board, runner, work.threats[bit]))


@helper
def _races(
    board: Board,
    work: Workspace,
    threats: int,
    watched: int,
    by_mates: int,
    post: int,
    node: int,
    out: Array,
) -> None:
    """What going from `post` to `node` does for the exits that the others' moves leave open."""
    runner, lead = work.runner[0], 3
    open_ = ~by_mates & (1 << threats) - 1
    holds = held_from(board, work, runner, node)
    out[0] = open_ & watched & ~holds != 0
    out[1], out[2] = (
        squash(_count(open_ & watched & holds)),
        squash(_count(open_ & ~watched & holds)),
    )
    duties = watches = others = 0.0
    for bit in range(threats):
        e = work.threats[bit]
        gain = max(guard_distance(board, post, e) - guard_distance(board, node, e), -1)
        gain /= 1 + run_distance(board, runner, e)
        is_watched, is_open = watched >> bit & 1, open_ >> bit & 1
        duties += gain * (is_watched & is_open)
        watches += gain * is_watched
        others += gain * (is_open & ~is_watched)
        if is_watched & is_open:
            lead = min(lead, run_distance(board, runner, e) - 1 - guard_distance(board, node, e))
    out[3], out[4], out[5] = squash(4 * duties), squash(4 * watches), squash(4 * others)
    out[6] = max(lead, -3) / 3


@helper
def _meeting(
    board: Board,
    work: Workspace,
    time: int,
    threats: int,
    watched: int,
    planned: Array,
    me: int,
    node: int,
    out: Array,
) -> None:
    """Whether the attacker may be caught from `node` next, and whether a mate goes there."""
    runner, left = work.runner[0], steps_left(board, node, time)
    for action in range(degree(board, runner)):
        onward = moved(board, runner, action)
        if catches(board, node, onward) and escape_distance(board, onward) < left:
            beyond = 0
            for bit in range(threats):
                beyond += (
                    run_distance(board, onward, work.threats[bit]) < left and not watched >> bit & 1
                )
            out[0], out[1] = 1, max(out[1], squash(beyond))
    for mate, other in enumerate(planned):
        out[2] = max(out[2], 1.0 if mate != me and other == node else 0.0)


@kernel
def observe_attacker(
    board: Board, watches: Watches, state: State, worlds: Array, out: Array
) -> None:
    """It knows how the defenders would mix, and where they started or, if it sees, are."""
    for i, world in enumerate(worlds):
        time, row = state.time[world], out[i]
        runner = state.trail[world, time]
        for column in range(len(row)):
            row[column] = 0
        left, team = steps_left(board, runner, time), 0
        for start in board.starts[map_of(board, runner), :-1]:
            team += start != board.spare
        known = (
            state.defenders[world]
            if board.attacker_sees
            else board.starts[map_of(board, runner), :-1]
        )
        since = time + 1 if board.attacker_sees else 0
        row[0], row[1], row[2] = squash(left), squash(time), squash(team)
        row[3] = squash(min(escape_distance(board, runner), left + 1))
        for action in range(degree(board, runner)):
            node = moved(board, runner, action)
            own = row[_ATTACKER_CONTEXT + action * _ATTACKER_FEATURES :]
            own[0], own[1] = node == runner, exit_at(board, node) >= 0
            for past in range(time):
                own[2] = max(own[2], state.trail[world, past] == node)
            _ways_out(board, watches, known, since, time, runner, node, own[3:])


@helper
def _ways_out(
    board: Board,
    watches: Watches,
    posts: Array,
    since: int,
    time: int,
    runner: int,
    node: int,
    out: Array,
) -> None:
    """The exits left after a move to `node`, if the defenders were at `posts` at `since`."""
    number, left = map_of(board, node), steps_left(board, node, time)
    count, nearer, lead, unwatched, pull = 0, 0, -3, 0.0, 0.0
    for e in watches.exits[number]:
        if e < 0 or run_distance(board, node, e) >= left:
            continue
        arrival, guard = time + 1 + run_distance(board, node, e), left + time + 3
        for post in posts:
            guard = min(guard, since + guard_distance(board, post, e))
        closer = run_distance(board, node, e) < run_distance(board, runner, e)
        count, nearer, lead = count + 1, nearer + closer, max(lead, guard - arrival)
        unwatched = max(unwatched, 1 - watches.shares[number, e])
        pull += closer * (1 - watches.shares[number, e])
    out[0], out[1], out[2] = squash(count), squash(nearer), min(lead, 3) / 3
    out[3], out[4] = unwatched, squash(2 * pull)
    out[5] = squash(left - escape_distance(board, node)) if count else -1
