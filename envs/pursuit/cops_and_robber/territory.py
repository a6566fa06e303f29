"""The attacker's territory, and the defenders' joint moves that shrink it.

The territory is the rows that the attacker can reach before a defender can catch it there. Its
*depth* is the longest that a defender needs to one of them, and its *mass* the sum of those times.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache, distances_from
from covey.envs.pursuit.cops_and_robber.induction import FREE
from covey.envs.pursuit.cops_and_robber.tables import Tables, has_table, pair_worth
from covey.envs.pursuit.rules.board import (
    Board,
    catches,
    degree,
    map_of,
    moved,
    node_ahead,
    steps_to_row,
)

_MOST_CELLS = 1024  # on a large map, the nearest count
_BORDER = 3  # a row that a defender holds by fewer steps might be lost by one move
_OUT_OF_REACH = 2_000
_ROUNDS = 3
# What a move costs beside the depth that it leaves.
_PER_MASS, _PER_STEP_AWAY = 0.01, 0.1
_SLACK = 1  # the steps beyond the depth that a pair may need, and still lead a larger team


class Survey(NamedTuple):
    """One position, over its C *cells*: the rows in and around the territory."""

    cells: Array  # (C,)
    run: Array  # (C,) the attacker's steps to each
    reach: Array  # (D, K, C) after each move, a defender's steps to where it catches there
    gap: Array  # (D, K) the same for the attacker's node
    spread: Array  # (D, K) the mean of `reach`
    others: Array  # (C,) the least `reach` of all defenders but one
    worth: Array  # (D, K) by the tables, with the mate that makes it least
    regret: Array  # (D, K) how much more than it need be, summed over the mates
    paired: Array  # (D,) the actions of the pair that catches soonest, and -1 for the others
    alone: Array  # (D,) the joint move by the territory alone
    joint: Array  # (D,) the joint move around that pair's


@subroutine
def new_survey(board: Board) -> Survey:
    team, choices = board.starts.shape[1] - 1, board.moves.shape[1]
    return Survey(
        np.empty(_MOST_CELLS, np.int64),
        np.empty(_MOST_CELLS, np.int32),
        np.empty((team, choices, _MOST_CELLS), np.int32),
        np.empty((team, choices), np.int64),
        np.empty((team, choices), np.float64),
        np.empty(_MOST_CELLS, np.int32),
        np.empty((team, choices), np.int64),
        np.empty((team, choices), np.int64),
        np.empty(team, np.int64),
        np.empty(team, np.int64),
        np.empty(team, np.int64),
    )


@subroutine
def present(board: Board, posts: Array) -> Array:
    """Without the defenders that the map lacks."""
    team = len(posts)
    while posts[team - 1] == board.spare:
        team -= 1
    return posts[:team]


@helper
def _steps_to_catch(board: Board, post: int, distance: int) -> int:
    return min(distance + steps_to_row(board, post) - board.capture_distance, _OUT_OF_REACH)


@subroutine
def nearest_defender(board: Board, cache: DistanceCache, posts: Array) -> Array:
    """For each row of the map, the fewest steps in which a defender can catch there."""
    nearest = np.full(len(distances_from(board, cache, posts[0])), _OUT_OF_REACH, np.int32)
    for post in posts:
        away, more = distances_from(board, cache, post), _steps_to_catch(board, post, 0)
        for cell in range(len(nearest)):
            nearest[cell] = min(nearest[cell], away[cell] + more)
    return nearest


@helper
def measure(
    run: Array, reach: Array, others: Array, count: int, delay: int
) -> tuple[int, int, int]:
    """The territory's size, depth and mass, if the attacker sets out after `delay` steps."""
    size = depth = mass = 0
    for cell in range(count):
        guard = min(reach[cell], others[cell])
        guard = guard if guard > run[cell] + delay else 0
        size, depth, mass = size + (guard > 0), max(depth, guard), mass + guard
    return size, depth, mass


@subroutine
def plan(
    board: Board, cache: DistanceCache, pairs: Tables, posts: Array, runner: int, survey: Survey
) -> int:
    """Fill in `survey`, and return how many cells it has."""
    count = _find_cells(board, cache, posts, runner, survey)
    goal = node_ahead(board, runner) - cache.first_rows[map_of(board, runner)]
    for defender, post in enumerate(posts):
        survey.paired[defender] = -1
        for action in range(degree(board, post)):
            target = moved(board, post, action)
            away, more = distances_from(board, cache, target), _steps_to_catch(board, target, 0)
            total = 0
            for cell in range(count):
                steps = min(away[survey.cells[cell]] + more, _OUT_OF_REACH)
                survey.reach[defender, action, cell], total = steps, total + steps
            survey.gap[defender, action] = _steps_to_catch(board, target, away[goal])
            survey.spread[defender, action] = total / max(count, 1)
            survey.worth[defender, action], survey.regret[defender, action] = FREE, 0
    _close_in(board, posts, runner, survey, count, survey.alone)
    if has_table(board, pairs, runner):
        _consult_pairs(board, pairs, posts, runner, survey)
    _close_in(board, posts, runner, survey, count, survey.joint)
    return count


@subroutine
def _find_cells(
    board: Board, cache: DistanceCache, posts: Array, runner: int, survey: Survey
) -> int:
    nearest = nearest_defender(board, cache, posts)
    run, radius = distances_from(board, cache, runner), _OUT_OF_REACH
    while True:
        count = 0
        for cell in range(len(run)):
            steps = run[cell] + steps_to_row(board, runner)
            if run[cell] < radius and steps < nearest[cell] + _BORDER:
                if count < _MOST_CELLS:
                    survey.cells[count], survey.run[count] = cell, steps
                count += 1
        if count <= _MOST_CELLS:
            return count
        radius = radius * 3 // 4


@helper
def _consult_pairs(board: Board, pairs: Tables, posts: Array, runner: int, survey: Survey) -> None:
    soonest = FREE
    for one in range(len(posts)):
        for two in range(len(posts)):
            if one == two:
                continue
            least = FREE
            for action in range(degree(board, posts[one])):
                target, own = moved(board, posts[one], action), FREE
                for reply in range(degree(board, posts[two])):
                    worth = pair_worth(
                        board, pairs, target, moved(board, posts[two], reply), runner
                    )
                    own = min(own, worth)
                    if worth < soonest:
                        soonest = worth
                        for defender in range(len(posts)):
                            survey.paired[defender] = -1
                        survey.paired[one], survey.paired[two] = action, reply
                survey.worth[one, action] = min(survey.worth[one, action], own)
                survey.regret[one, action] += own
                least = min(least, own)
            for action in range(degree(board, posts[one])):
                survey.regret[one, action] -= least


@helper
def soonest_by_a_pair(survey: Survey, team: int) -> int:
    for defender in range(team):
        if survey.paired[defender] >= 0:
            return survey.worth[defender, survey.paired[defender]]
    return FREE


@helper
def pair_leads(
    board: Board, pairs: Tables, posts: Array, runner: int, left: int, survey: Survey, count: int
) -> bool:
    """Whether `joint` is the move to make, and not `alone`.

    A pair is sure to catch, but a larger team that closes in from all sides is mostly quicker.
    """
    soonest = soonest_by_a_pair(survey, len(posts))
    if soonest == FREE or len(posts) == 2:
        return soonest < FREE
    leave_out(survey, survey.alone, len(posts), -1, count)
    if soonest <= measure(survey.run, survey.others, survey.others, count, 0)[1] + _SLACK:
        return True
    still_sure = False
    for one in range(len(posts)):
        for two in range(one):
            post, other = (
                moved(board, posts[one], survey.alone[one]),
                moved(board, posts[two], survey.alone[two]),
            )
            still_sure |= pair_worth(board, pairs, post, other, runner) <= left
    return soonest <= left and not still_sure


@helper
def leave_out(survey: Survey, picks: Array, team: int, defender: int, count: int) -> None:
    """Fill in `survey.others` for the mates of `defender`, who take the actions `picks`."""
    for cell in range(count):
        survey.others[cell] = _OUT_OF_REACH
    for mate in range(team):
        reach = survey.reach[mate, picks[mate]]
        for cell in range(count if mate != defender else 0):
            survey.others[cell] = min(survey.others[cell], reach[cell])


@helper
def _close_in(
    board: Board, posts: Array, runner: int, survey: Survey, count: int, picks: Array
) -> None:
    """From a straight chase, the defenders that are not `paired` improve their moves in turn."""
    for defender in range(len(posts)):
        picks[defender] = max(survey.paired[defender], 0)
        for action in range(degree(board, posts[defender]) if survey.paired[defender] < 0 else 0):
            if survey.gap[defender, action] < survey.gap[defender, picks[defender]]:
                picks[defender] = action
    for _ in range(_ROUNDS):
        changed = False
        for defender in range(len(posts)):
            if survey.paired[defender] >= 0:
                continue
            leave_out(survey, picks, len(posts), defender, count)
            least, before = np.inf, picks[defender]
            for action in range(degree(board, posts[defender])):
                reach = survey.reach[defender, action]
                _, depth, mass = measure(survey.run, reach, survey.others, count, 0)
                away = survey.spread[defender, action] + survey.gap[defender, action]
                cost = depth + _PER_MASS * mass + _PER_STEP_AWAY * away
                if catches(board, moved(board, posts[defender], action), runner):
                    cost = -np.inf
                if cost < least:
                    least, picks[defender] = cost, action
            changed |= picks[defender] != before
        if not changed:
            break
