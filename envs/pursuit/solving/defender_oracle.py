"""Pure strategies of the defenders, and the best one against a mix of the attacker's walks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from covey.core.bots import Bot
from covey.core.checks import within
from covey.core.jit import Array
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.cover import cover
from covey.envs.pursuit.rules.board import (
    Board,
    action_to,
    captures,
    exit_at,
    guard_distance,
    has_exits,
    node_ahead,
    row_of,
    successors,
)
from covey.envs.pursuit.rules.state import State
from covey.envs.pursuit.rules.walks import Walk
from covey.envs.wrappers.sampling import OPPONENT_STREAM, draw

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


def _useful_moves(
    board: Board, start: int, walks: Sequence[Walk]
) -> Iterator[tuple[Walk, dict[int, list[int]]]]:
    """After each history: where a defender can go and still stop a walk, and from where.

    One that could catch a walk anywhere could also be at its exit in time, until it enters a lane
    to meet the attacker head-on.
    """
    deadlines: dict[Walk, dict[int, int]] = {}
    oncoming: dict[Walk, set[int]] = {}
    lanes = {tuple(ends): row for row, ends in _lanes(board, walks)}
    for walk in walks:
        e, met = int(exit_at(board, walk[-1])), set[int]()
        for length in range(len(walk) - 1, 0, -1):
            tail, head = board.ends[row_of(board, walk[length])].tolist()
            met |= {lanes[head, tail]} if (head, tail) in lanes else set()
            oncoming.setdefault(walk[:length], set()).update(met)
            own = deadlines.setdefault(walk[:length], {})
            own[e] = max(own.get(e, 0), len(walk) - length)
    reached: dict[Walk, list[int]] = {(): [start]}
    for history in _histories(walks):
        before = np.array(reached[history[:-1]], np.int32)
        targets, useful = successors(board, before)
        if has_exits(board):
            exits, steps = np.array(list(deadlines[history].items())).T
            in_time = (guard_distance(board, targets[..., None], exits) < steps).any(axis=2)
            useful &= in_time | np.isin(row_of(board, targets), list(oncoming[history]))
        sources: dict[int, list[int]] = {}
        for post, target in zip(
            before[useful.nonzero()[0]].tolist(), targets[useful].tolist(), strict=True
        ):
            sources.setdefault(target, []).append(post)
        reached[history] = list(sources)
        yield history, sources


def _lanes(board: Board, walks: Sequence[Walk]) -> Iterator[tuple[int, list[int]]]:
    """The rows and ends of the lanes that leave the nodes of `walks`."""
    nodes = node_ahead(board, np.array([position for walk in walks for position in walk], np.int32))
    rows = np.unique(row_of(board, board.moves[nodes]))
    rows = rows[node_ahead(board, rows) != rows]
    return zip(rows.tolist(), board.ends[rows].tolist(), strict=True)


def _catching(board: Board, posts: Iterable[int], runner: int) -> list[int]:
    own = np.fromiter(posts, np.int32)
    return own[captures(board, own, np.array([runner], np.int32))[:, 0]].tolist()


def assign(board: Board, weights: dict[Walk, float], seconds: float) -> Assignment:
    """Catch the greatest weight of walks, by an integer program."""
    walks = list(weights)
    # A variable says that a defender moves to a node after a history. Each row is a sum <= limit.
    column: dict[tuple[int, Walk], dict[int, int]] = {}
    rows: list[tuple[list[int], list[int], int]] = []  # added columns, subtracted columns, limit
    size = len(walks)  # the first variables say whether each walk is caught
    for defender, start in enumerate(board.starts[0, :-1].tolist()):
        for history, sources in _useful_moves(board, start, walks):
            own = column[defender, history] = {node: size + i for i, node in enumerate(sources)}
            size += len(own)
            if size > MAX_VARIABLES:
                return Assignment({}, sum(weights.values()))
            rows.append((list(own.values()), [], 1))
            if before := column.get((defender, history[:-1])):
                rows += [([own[node]], [before[post] for post in sources[node]], 0) for node in own]
    meetings = [
        {
            column[defender, walk[:time]][post]: (defender, time)
            for defender in range(board.starts.shape[1] - 1)
            for time in range(1, len(walk))
            for post in _catching(board, column[defender, walk[:time]], walk[time])
        }
        for walk in walks
    ]
    rows += [([number], list(variables), 0) for number, variables in enumerate(meetings)]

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
        for variable, meeting in variables.items()
        if result.x[variable] > 0.5
    }
    return Assignment(catchers, -result.mip_dual_bound)


def _on_duty(board: Board, start: int, duties: dict[Walk, int]) -> dict[Walk, set[int]]:
    """Where a defender may stand after each history, to catch each of `duties` at its time."""
    histories = _histories([walk[: time + 1] for walk, time in duties.items()])
    sources = dict(_useful_moves(board, start, list(duties)))
    allowed = {history: set(sources[history]) for history in histories}
    for walk, time in duties.items():
        allowed[walk[:time]] = set(_catching(board, allowed[walk[:time]], walk[time]))
    for history in reversed(histories[1:]):  # longer ones constrain shorter ones
        allowed[history[:-1]] &= {
            post for own in allowed[history] for post in sources[history][own]
        }
    return allowed


def make_plan(game: PursuitEngine, catchers: dict[Walk, tuple[int, int]]) -> Plan:
    """Keep each defender in time for its walks, and within that cover all else that can be."""
    board, starts = game.board, game.board.starts[0, :-1]
    histories = _histories([walk[: time + 1] for walk, (_, time) in catchers.items()])
    allowed = [
        _on_duty(board, start, {w: time for w, (own, time) in catchers.items() if own == defender})
        for defender, start in enumerate(starts.tolist())
    ]

    plan: Plan = {}
    posts: dict[Walk, Array] = {(): starts}
    state, agents = game.allocate(1), np.arange(len(starts))
    game.reset(state, [0], [0])
    for history in histories:
        state.time[0], state.defenders[0] = len(history) - 1, posts[history[:-1]]
        state.trail[0, : len(history)] = history
        targets = successors(board, state.defenders[0])[0]
        legal = game.legal(state)
        for defender, own in enumerate(allowed):
            if history in own:
                legal[0, defender, 0] &= np.isin(targets[defender], list(own[history]))
        actions = np.zeros(legal.shape[:3], np.int64)
        cover(board, state, legal, np.zeros(1, np.uint64), agents, actions)
        plan[history] = actions[0, agents, 0]
        posts[history] = targets[agents, plan[history]]
    return plan


class PlanBot(Bot):
    """Plays one of `plans`. A world's memory is its row in one table of all their histories."""

    game: PursuitEngine

    def __init__(
        self, game: PursuitEngine, plans: Sequence[Plan], chances: Sequence[float] = ()
    ) -> None:
        super().__init__(game, game.groups[0].agents)
        self._chances = list(chances) or [1.0] * len(plans)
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
                move = action_to(game.board, history[-2], history[-1])
                self._next[row[number, history[:-1]], move] = index

    def allocate(self, worlds: int) -> Array:
        return np.full(worlds, OFF_PLAN)

    def reset(self, memory: Array, state: State, rows: Array, seeds: Array) -> None:
        memory[rows] = self.starts[draw(seeds, OPPONENT_STREAM, self._chances)]

    def redraw(self, memory: Array, state: State, rows: Array, seeds: Array) -> None:
        self.reset(memory, state, rows, seeds)
        for time in range(1, state.time[rows].max(initial=0)):
            self._follow(memory, state, rows[state.time[rows] > time], time)

    def valid(self, memory: Array) -> bool:
        return within(memory, OFF_PLAN, len(self._next))

    def _follow(self, memory: Array, state: State, worlds: Array, time: Any) -> None:
        """Take the attacker's move that ended at `time`."""
        before, now = state.trail[worlds, time - 1], state.trail[worlds, time]
        move = (successors(self.game.board, before)[0] == now[:, None]).argmax(axis=1)
        memory[worlds] = self._next[memory[worlds], move]

    def act(self, memory: Array, state: State, actions: Array) -> None:
        board, worlds = self.game.board, np.flatnonzero(state.time > 0)
        self._follow(memory, state, worlds, state.time[worlds])
        # The same dice every time, so that a plan is a pure strategy.
        dice = np.zeros(len(memory), np.uint64)
        cover(board, state, self.game.legal(state), dice, self.agents, actions)
        planned = memory != OFF_PLAN
        actions[planned, :-1, 0] = self._actions[memory[planned]]
