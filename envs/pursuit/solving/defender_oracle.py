"""Pure strategies of the defenders, and the best one against a mix of the attacker's walks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from covey.core.bots import Bot
from covey.core.jit import Array
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.cover import cover
from covey.envs.pursuit.rules.board import Board
from covey.envs.pursuit.rules.state import State
from covey.envs.pursuit.rules.step import action_to

Walk = tuple[int, ...]  # from the attacker's start to an exit
#: The defenders' actions after some of the attacker's histories. After others they play `cover`.
Plan = dict[Walk, Array]

OFF_PLAN = -1
MAX_VARIABLES = 300_000


class Assignment(NamedTuple):
    catchers: dict[Walk, tuple[int, int]]  # for each walk that is caught, by whom and when
    bound: float  # no plan catches more weight than this


def _histories(walks: Sequence[Walk]) -> list[Walk]:
    """All those after which the defenders move, shortest first."""
    found = {walk[:length] for walk in walks for length in range(1, len(walk))}
    return sorted(found, key=lambda history: (len(history), history))


def assign(board: Board, weights: dict[Walk, float], seconds: float) -> Assignment:
    """Catch the greatest weight of walks, by an integer program."""
    walks = list(weights)
    # A defender that could meet a walk anywhere could also be on its exit in time.
    useful: dict[Walk, Array] = {}
    for walk in walks:
        distance = board.guard_distance[:, board.exit_number[walk[-1]]]
        for length in range(1, len(walk)):
            useful[walk[:length]] = useful.get(walk[:length], False) | (
                distance < len(walk) - length
            )

    # A variable says that a defender moves to a node after a history. Each row is a sum <= limit.
    column: dict[tuple[int, Walk], dict[int, int]] = {}
    rows: list[tuple[list[int], list[int], int]] = []  # added columns, subtracted columns, limit
    size = len(walks)  # the first variables say whether each walk is caught
    for defender, start in enumerate(board.starts[0, :-1].tolist()):
        for history in _histories(walks):
            before = column.get((defender, history[:-1]), {start: -1})
            sources: dict[int, list[int]] = {}
            for node, variable in before.items():
                for target in board.moves[node, : board.degree[node]].tolist():
                    if useful[history][target]:
                        sources.setdefault(target, []).append(variable)
            own = column[defender, history] = {node: size + i for i, node in enumerate(sources)}
            size += len(own)
            if size > MAX_VARIABLES:
                return Assignment({}, sum(weights.values()))
            rows.append((list(own.values()), [], 1))
            if len(history) > 1:
                rows += [([own[node]], sources[node], 0) for node in own]
    defenders = range(board.starts.shape[1] - 1)
    meetings = [
        {
            (defender, time): column[defender, walk[:time]][walk[time]]
            for defender in defenders
            for time in range(1, len(walk))
            if walk[time] in column[defender, walk[:time]]
        }
        for walk in walks
    ]
    rows += [([number], list(variables.values()), 0) for number, variables in enumerate(meetings)]

    entries = [
        (row, variable, sign)
        for row, (added, subtracted, _) in enumerate(rows)
        for sign, variables in ((1, added), (-1, subtracted))
        for variable in variables
    ]
    at_row, at_column, signs = np.array(entries).T
    matrix = sparse.csr_array((signs, (at_row, at_column)), (len(rows), size))
    result = optimize.milp(
        -np.pad(list(weights.values()), (0, size - len(walks))),
        constraints=optimize.LinearConstraint(matrix, ub=[limit for *_, limit in rows]),
        integrality=np.ones(size),
        bounds=optimize.Bounds(0, 1),
        options={"time_limit": max(seconds, 0.01), "mip_rel_gap": 0},
    )
    if result.x is None:
        return Assignment({}, sum(weights.values()))
    catchers = {
        walk: meeting
        for walk, variables in zip(walks, meetings, strict=True)
        for meeting, variable in variables.items()
        if result.x[variable] > 0.5
    }
    return Assignment(catchers, -result.mip_dual_bound)


def make_plan(game: PursuitEngine, catchers: dict[Walk, tuple[int, int]]) -> Plan:
    """Keep each defender in time for its walks, and within that cover all else that can be."""
    board, starts = game.board, game.board.starts[0, :-1]
    histories = _histories([walk[: time + 1] for walk, (_, time) in catchers.items()])
    # Where each defender may stand after its move. Longer histories constrain shorter ones.
    allowed = {h: np.ones((len(starts), len(board.moves)), bool) for h in histories}
    for walk, (defender, time) in catchers.items():
        allowed[walk[:time]][defender] &= np.arange(len(board.moves)) == walk[time]
    for history in reversed(histories[1:]):
        allowed[history[:-1]] &= allowed[history][:, board.moves].any(axis=2)

    plan: Plan = {}
    posts: dict[Walk, Array] = {(): starts}
    state, agents = game.allocate(1), np.arange(len(starts))
    game.reset(state, [0], [0])
    for history in histories:
        state.time[0], state.defenders[0] = len(history) - 1, posts[history[:-1]]
        state.trail[0, : len(history)] = history
        targets = board.moves[state.defenders[0]]
        legal = game.legal(state)
        legal[0, agents, 0] &= np.take_along_axis(allowed[history], targets, axis=1)
        actions = np.zeros(legal.shape[:3], np.int64)
        cover(board, state, legal, np.zeros(1, np.uint64), agents, actions)
        plan[history] = actions[0, agents, 0]
        posts[history] = targets[agents, plan[history]]
    return plan


class PlanBot(Bot):
    """Plays `plans`. A world's memory is its row in one table of all their histories."""

    game: PursuitEngine

    def __init__(self, game: PursuitEngine, plans: Sequence[Plan]) -> None:
        super().__init__(game, game.groups[0].agents)
        entries = [(number, history) for number, plan in enumerate(plans) for history in plan]
        row = {entry: index for index, entry in enumerate(entries)}
        root = (int(game.board.starts[0, -1]),)
        #: The memory with which each plan starts.
        self.starts = np.array([row.get((n, root), OFF_PLAN) for n in range(len(plans))])
        # One more row of each table stands for OFF_PLAN.
        self._actions = np.zeros((len(entries) + 1, len(self.agents)), np.int64)
        self._next = np.full((len(entries) + 1, game.choices), OFF_PLAN)
        for (number, history), index in row.items():
            self._actions[index] = plans[number][history]
            if len(history) > 1:
                move = action_to(game.board.moves, history[-2], history[-1])
                self._next[row[number, history[:-1]], move] = index

    def act(self, memory: Array, state: State, actions: Array) -> None:
        board, worlds = self.game.board, np.flatnonzero(state.time > 0)
        before, now = (state.trail[worlds, state.time[worlds] - back] for back in (1, 0))
        move = (board.moves[before] == now[:, None]).argmax(axis=1)
        memory[worlds] = self._next[memory[worlds], move]
        # The same dice every time, so that a plan is a pure strategy.
        dice = np.zeros(len(memory), np.uint64)
        cover(board, state, self.game.legal(state), dice, self.agents, actions)
        planned = memory != OFF_PLAN
        actions[planned, :-1, 0] = self._actions[memory[planned]]
