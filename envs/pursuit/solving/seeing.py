"""The value of a game whose attacker sees the defenders. It hides nothing, so that is 0 or 1."""

import itertools
import time

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.pursuit.cops_and_robber.induction import FREE, HELD
from covey.envs.pursuit.cops_and_robber.tables import Tables, best_joint_move, has_table
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.rules.board import Board
from covey.envs.pursuit.solving.double_oracle import TOLERANCE, Solution


def solve(game: PursuitEngine, seconds: float) -> Solution:
    began, board = time.monotonic(), game.board
    try:
        tables = game.level.solve_teams(began + seconds)
    except (ValueError, TimeoutError):
        players = ("lookahead" if game.level.has_exits else "surround", "evade")
        lower = float(_is_shown_to_win(game))
        return Solution(lower, 1.0, [], time.monotonic() - began, [], players)
    worth = worth_at(board, tables, board.starts[0, :-1], board.starts[0, -1])
    steps = FREE - worth if game.level.has_exits else max(worth, 1)
    forced = worth not in ((0, HELD) if game.level.has_exits else (FREE,))
    value = float((steps <= board.horizon) != game.level.has_exits)
    took, players = time.monotonic() - began, ("optimal", "optimal")
    return Solution(value, value, [], took, [], players, steps if forced else None)


@kernel
def worth_at(board: Board, tables: Tables, posts: Array, runner: int) -> int:
    """With the defenders to move."""
    return best_joint_move(board, tables, posts, runner, np.empty(len(posts), np.int64))


def _is_shown_to_win(game: PursuitEngine) -> bool:
    """Without a table for the team: by a proof that it holds every exit, or by two of it alone."""
    board, level = game.board, game.level
    *posts, runner = board.starts[0]
    if level.has_exits:
        threats = board.run_distance[runner] <= board.horizon
        held = (level.watches.shares[0, threats] > 1 - TOLERANCE).all()
        return bool(held and not level.watches.unproved[0])
    return has_table(board, level.pair_tables, runner) and any(
        worth_at(board, level.pair_tables, np.array(pair), runner) <= board.horizon
        for pair in itertools.combinations(posts, 2)
    )
