"""The tables of a game's maps as one array, and the best moves by them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, hot_helper
from covey.envs.pursuit.cops_and_robber.induction import FREE, first_points, induce
from covey.envs.pursuit.rules.board import Board, degree, map_of, moved, row_of, steps_to_row
from covey.envs.pursuit.rules.scenario import Scenario

#: Of one table, and of all that a game's maps have. An entry takes two bytes.
MAX_ENTRIES, MAX_ENTRIES_IN_ALL = 100_000_000, 400_000_000
#: A map with more points gets no table for two defenders unasked: it would delay the first move.
MAX_PAIR_POINTS = 256
NO_TABLE = -1


class Tables(NamedTuple):
    first: Array  # (M,) where each map's table begins in `worth`, or NO_TABLE
    sizes: Array  # (M,) its points
    points: Array  # (N,) the number of each row's first point in its map
    worth: Array


@dataclass(frozen=True)
class _Problem:
    """Maps that differ only in their starts or horizon share a table."""

    rules: Any
    team: int
    board: Board = field(compare=False)
    deadline: float = field(compare=False)


@functools.lru_cache(maxsize=2)
def _solved(problem: _Problem) -> Array:
    return induce(problem.board, problem.team, problem.deadline).ravel()


def count_entries(board: Board, team: int) -> int:
    """For a board of one map."""
    return int(board.points.sum()) ** (team + 1)


def make_tables(
    scenarios: Sequence[Scenario],
    boards: Sequence[Board],
    teams: Sequence[int],
    deadline: float = math.inf,
) -> Tables:
    """For `teams[m]` defenders on map m. A team of 0 gets none, nor do those past the limits."""
    begins: dict[_Problem, int] = {}
    first, total = np.full(len(boards), NO_TABLE), 0
    for number, (own, board, team) in enumerate(zip(scenarios, boards, teams, strict=True)):
        problem = _Problem((own.streets, own.exits, own.capture_distance), team, board, deadline)
        room = min(MAX_ENTRIES, MAX_ENTRIES_IN_ALL - total)
        if team and problem not in begins and (entries := count_entries(board, team)) <= room:
            begins[problem], total = total, total + entries
        first[number] = begins.get(problem, NO_TABLE)
    worth = np.empty(total, np.int16)
    for problem, begin in begins.items():
        worth[begin : begin + count_entries(problem.board, problem.team)] = _solved(problem)
    sizes = np.array([board.points.sum() for board in boards], np.int64)
    return Tables(first, sizes, np.concatenate([first_points(board) for board in boards]), worth)


@hot_helper
def has_table(board: Board, tables: Tables, runner: int) -> bool:
    return tables.first[map_of(board, runner)] != NO_TABLE


@hot_helper
def _point(board: Board, tables: Tables, position: int) -> int:
    return tables.points[row_of(board, position)] + steps_to_row(board, position)


@hot_helper
def pair_worth(board: Board, tables: Tables, post: int, other: int, runner: int) -> int:
    """In a table for two defenders."""
    size = tables.sizes[map_of(board, runner)]
    team = _point(board, tables, post) * size + _point(board, tables, other)
    return tables.worth[
        tables.first[map_of(board, runner)] + team * size + _point(board, tables, runner)
    ]


@helper
def best_joint_move(board: Board, tables: Tables, posts: Array, runner: int, best: Array) -> int:
    """The least worth that the team can leave the attacker. `best` gets the actions for that."""
    size, joint_moves, least = tables.sizes[map_of(board, runner)], 1, FREE + 1
    begin = tables.first[map_of(board, runner)] + _point(board, tables, runner)
    for defender in range(len(posts)):
        joint_moves *= degree(board, posts[defender])
    for joint in range(joint_moves):
        team, rest = 0, joint
        for defender in range(len(posts)):
            rest, action = divmod(rest, degree(board, posts[defender]))
            team = team * size + _point(board, tables, moved(board, posts[defender], action))
        if tables.worth[begin + team * size] < least:
            least, rest = tables.worth[begin + team * size], joint
            for defender in range(len(posts)):
                rest, best[defender] = divmod(rest, degree(board, posts[defender]))
    return least
