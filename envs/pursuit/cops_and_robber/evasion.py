"""What each of the attacker's moves leaves it, in a game without exits."""

import numpy as np

from covey.core.jit import Array, subroutine
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache, distances_from
from covey.envs.pursuit.cops_and_robber.induction import FREE
from covey.envs.pursuit.cops_and_robber.tables import Tables, best_joint_move, has_table
from covey.envs.pursuit.cops_and_robber.territory import measure, nearest_defender
from covey.envs.pursuit.rules.board import (
    Board,
    any_catches,
    degree,
    map_of,
    moved,
    node_ahead,
    steps_to_row,
)

#: The columns of `prospects`. LASTS is the steps against the quickest pair of defenders, by the
#: tables, and AGAINST_PAIRS the mean over all pairs of 1 over those steps.
CAUGHT, SIZE, DEPTH, MASS, GAP, LASTS, AGAINST_PAIRS = range(7)


@subroutine
def prospects(
    board: Board, cache: DistanceCache, pairs: Tables, posts: Array, runner: int
) -> Array:
    """A row for each legal move."""
    found = np.zeros((degree(board, runner), AGAINST_PAIRS + 1))
    nearest, pair, unused = (
        nearest_defender(board, cache, posts),
        posts[:2].copy(),
        np.empty(2, np.int64),
    )
    for action in range(len(found)):
        target, own = moved(board, runner, action), found[action]
        own[CAUGHT], own[LASTS] = any_catches(board, posts, target), FREE
        run, delay = distances_from(board, cache, target), steps_to_row(board, target) + 1
        own[SIZE], own[DEPTH], own[MASS] = measure(run, nearest, nearest, len(run), delay)
        own[GAP] = nearest[node_ahead(board, target) - cache.first_rows[map_of(board, runner)]]
        for one in range(len(posts) if has_table(board, pairs, runner) else 0):
            for two in range(one):
                pair[0], pair[1] = posts[one], posts[two]
                lasts = max(best_joint_move(board, pairs, pair, target, unused), 1)
                own[LASTS] = min(own[LASTS], lasts)
                own[AGAINST_PAIRS] += 2 / (lasts * len(posts) * (len(posts) - 1))
    return found
