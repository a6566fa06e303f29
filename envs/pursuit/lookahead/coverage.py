"""What the defenders' shared signal stands for: a set of exits to hold, which is called a watch.

Where they cannot hold all exits, the watches of a map are mixed so that the least watched exit is
watched as often as can be. The attacker, who does not see the signal, then has no safe exit.

A map's proofs share one budget of work, which is counted and not timed, so that games repeat. If it
ends before each exit has a watch, no mix promises anything, and the map is left *unproved*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from covey.core.jit import Array, inline, kernel
from covey.envs.pursuit.lookahead.canonical import colours
from covey.envs.pursuit.lookahead.opening_book import Book, join_books, write_book
from covey.envs.pursuit.lookahead.search import (
    BUDGET,
    FOR_GOOD,
    LOST,
    PROVED,
    WORK,
    look_ahead,
    new_workspace,
    take_position,
)
from covey.envs.pursuit.rules.board import Board, exit_at
from covey.envs.pursuit.rules.state import SIGNAL_RANGE

#: For all proofs of one map. It takes one core two seconds or so.
MAP_WORK = 3_000_000_000
_WORK_OF_A_CALL = 300_000  # for what Python does around a search
_MOST_ROUNDS, _ORDERS_A_ROUND = 24, 6
# For the first few sets that BUDGET leaves in doubt, starting with all exits.
_LONG_BUDGETS = (150 * BUDGET, *[30 * BUDGET] * 6)
# The positions of a proof that a move in play finds again with ease. A longer one is kept.
_SHORT_PROOF = 32
_TOLERANCE = 1e-6
# Near the range over the golden ratio, so that consecutive signals spread evenly over the watches.
_SPREAD = 445_429


class Watches(NamedTuple):
    """P watches over the M maps of a board."""

    colour: Array  # (N,) breaks ties between nodes
    exits: Array  # (M, E) each map's exits in an order that no label has a say in, and then -1
    first: Array  # (M + 1,) where each map's watches begin
    watched: Array  # (P, E)
    totals: Array  # (P,) the chance of this watch or an earlier one of its map
    shares: Array  # (M, E) the chance that each exit is watched
    unproved: Array  # (M,) whether the map's one watch, of all exits, is only a hope
    book: Book


@inline
def watch_of(watches: Watches, number: int, signal: int, signals: int) -> int:
    """The watch on map `number`. `signals` is how many values the defenders can tell apart."""
    fraction = (signal * _SPREAD % SIGNAL_RANGE + 0.5) / SIGNAL_RANGE
    if signals < SIGNAL_RANGE:
        fraction = (signal % signals + 0.5) / signals
    watch = watches.first[number]
    while watch + 1 < watches.first[number + 1] and watches.totals[watch] < fraction:
        watch += 1
    return watch


def find_watches(board: Board) -> Watches:
    """For a board of one map."""
    colour, nodes = colours(board), np.flatnonzero(board.exit_number >= 0)
    exits = exit_at(board, nodes[np.argsort(colour[nodes], kind="stable")]).astype(np.int64)
    start = _Start(board, colour, exits[None])
    mix = _best_mix(start)
    sets, chances = mix or (np.ones((1, len(start.threats)), np.bool_), np.ones(1))
    watched = np.zeros((len(sets), len(exits)), np.bool_)
    watched[:, start.threats] = sets
    first, shares = np.array([0, len(sets)]), chances @ watched
    book = join_books([write_book(board, start.proof_of(own)) for own in sets])
    totals, unproved = chances.cumsum(), np.array([mix is None])
    return Watches(colour, exits[None], first, watched, totals, shares[None], unproved, book)


def join_watches(parts: Sequence[Watches]) -> Watches:
    """For the board that `join_boards` makes of theirs."""
    width = max(part.exits.shape[1] for part in parts)

    def widened(name: str, blank: int) -> Array:
        tables = (getattr(part, name) for part in parts)
        return np.concatenate(
            [np.pad(t, ((0, 0), (0, width - t.shape[1])), constant_values=blank) for t in tables]
        )

    return Watches(
        np.concatenate([*(part.colour for part in parts), np.zeros(1, np.uint64)]),
        widened("exits", -1),
        np.cumsum([0, *(len(part.totals) for part in parts)]),
        widened("watched", 0),
        np.concatenate([part.totals for part in parts]),
        widened("shares", 0),
        np.concatenate([part.unproved for part in parts]),
        join_books([part.book for part in parts]),
    )


class _Start:
    """Which sets of exits can be held from the start. A set is the bits of an integer."""

    def __init__(self, board: Board, colour: Array, exits: Array) -> None:
        self._game = board, colour, exits
        _, self.threats, proof, self._work = _from_the_start(*self._game, 0, BUDGET, MAP_WORK)
        #: With its proof, if that is long.
        self._held, self._lost = {0: proof[:0]}, list[int]()
        self._long_budgets = iter(_LONG_BUDGETS)

    @property
    def is_spent(self) -> bool:
        return self._work < 0

    def _search(self, wanted: int, budget: int) -> tuple[int, Array]:
        work = self._work - _WORK_OF_A_CALL
        shown, _, proof, self._work = _from_the_start(*self._game, wanted, budget, work)
        return shown, proof

    def holds(self, wanted: int) -> bool:
        if any(wanted & held == wanted for held in self._held):
            return True
        if self.is_spent or any(wanted & lost == lost for lost in self._lost):
            return False
        # A watch that only seems to hold would lose every episode to the walk that breaks it.
        shown, proof = self._search(wanted, BUDGET)
        if shown not in (LOST, FOR_GOOD) and (budget := next(self._long_budgets, 0)):
            shown, proof = self._search(wanted, budget)
        if shown == FOR_GOOD:
            self._held[wanted] = proof if len(proof) > _SHORT_PROOF else proof[:0]
        else:
            self._lost.append(wanted)
        return shown == FOR_GOOD

    def proof_of(self, watch: Array) -> Array:
        wanted = sum(1 << bit for bit in np.flatnonzero(watch).tolist())
        proofs = (own for held, own in self._held.items() if wanted & held == wanted)
        return min(proofs, key=len, default=self._held[0])

    def most_of(self, order: Sequence[int]) -> tuple[bool, ...]:
        """Takes each exit in turn, if it can be held with those before it."""
        held = 0
        for bit in order:
            held |= self.holds(held | 1 << bit) << bit
        return tuple(bool(held >> bit & 1) for bit in range(len(self.threats)))


@kernel
def _from_the_start(
    board: Board, colour: Array, exits: Array, wanted: int, budget: int, most_work: int
) -> tuple[int, Array, Array, int]:
    """What is shown, the exits that count, the proof, and the work that is left."""
    work, starts = new_workspace(board, budget), board.starts[0]
    work.counters[WORK] = most_work
    count = take_position(board, exits, work, 0, starts[-1], starts[:-1])
    shown = look_ahead(board, colour, work, 0, wanted, budget)
    proof = work.proof[: work.counters[PROVED]].copy()
    return shown, work.threats[:count], proof, work.counters[WORK]


def _best_mix(start: _Start) -> tuple[Array, Array] | None:
    """Sets (P, threats) and their chances, by column generation with a greedy reply.

    None if the map is left unproved.
    """
    count, rng = len(start.threats), np.random.default_rng(0)
    if start.holds(2**count - 1):
        return np.ones((1, count), np.bool_), np.ones(1)
    # An exit that nobody can reach in time would make every mix look equally bad.
    hopeful = np.flatnonzero([start.holds(1 << bit) for bit in range(count)])
    sets = [start.most_of(hopeful.tolist())]
    for bit in hopeful.tolist():
        if not any(own[bit] for own in sets):
            sets.append(start.most_of([bit, *hopeful.tolist()]))
    if start.is_spent:
        return None
    chances = np.ones(1)
    for _ in range(_MOST_ROUNDS if len(sets) > 1 else 0):
        value, chances, weights = equilibrium(np.array(sets, float)[:, hopeful])
        if start.is_spent:
            break
        noise = rng.random((_ORDERS_A_ROUND, len(hopeful)))
        orders = np.argsort(-(weights.round(6) + _TOLERANCE) * (0.5 + noise), kind="stable")
        replies = dict.fromkeys(start.most_of(hopeful[order].tolist()) for order in orders)
        better = [own for own in replies if np.array(own)[hopeful] @ weights > value + _TOLERANCE]
        if not better:
            break
        sets += better
    used = np.flatnonzero(chances > _TOLERANCE)
    return np.array(sets)[used], chances[used] / chances[used].sum()


def equilibrium(wins: Array) -> tuple[float, Array, Array]:
    """The value of a matrix game, the rows' mix and the columns' mix."""
    rows, columns = wins.shape
    result = optimize.linprog(
        [0] * rows + [-1],
        A_ub=np.hstack([-wins.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=[[1] * rows + [0]],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
    )
    return -result.fun, result.x[:-1], -result.ineqlin.marginals
