"""The moves of proofs that take too long to find again in play, kept as an opening book.

A move that holds a watch at one time holds it at any later time, so a position is entered once,
with the earliest. Nodes count from the attacker's start, and so a book fits its map in any Board.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import stream
from covey.envs.pursuit.rules.board import Board, map_of


class Book(NamedTuple):
    """n positions of P watches."""

    first: Array  # (P + 1,) where each watch's positions begin
    keys: Array  # (n,) sorted within a watch
    times: Array  # (n,)
    steps: Array  # (n, D) each defender's next node, less its present one


def write_book(board: Board, proof: Array) -> Book:
    """For one watch. `proof` has rows of `Workspace.proof`, or none."""
    team = board.starts.shape[1] - 1
    times, runners, posts, moves = proof[:, 0], proof[:, 1], *np.split(proof[:, 2:], [team], axis=1)
    # If the attacker waits after the move, so do the defenders.
    times, steps = np.tile(times, 2), np.concatenate([moves - posts, np.zeros_like(moves)])
    keys = _keys(board, np.tile(runners, 2), np.concatenate([posts, moves]))
    earliest = np.argsort(times, kind="stable")
    rows = earliest[np.unique(keys[earliest], return_index=True)[1]]
    return Book(np.array([0, len(rows)]), keys[rows], times[rows], steps[rows])


def join_books(books: Sequence[Book]) -> Book:
    team = max(book.steps.shape[1] for book in books)
    return Book(
        np.concatenate([[0], *(np.diff(book.first) for book in books)]).cumsum(),
        np.concatenate([book.keys for book in books]),
        np.concatenate([book.times for book in books]),
        np.concatenate([np.pad(b.steps, ((0, 0), (0, team - b.steps.shape[1]))) for b in books]),
    )


@helper
def book_row(board: Board, book: Book, watch: int, time: int, runner: int, posts: Array) -> int:
    """-1 if the position is not in the book."""
    key, low, high = _key(board, runner, posts), book.first[watch], book.first[watch + 1]
    while low < high:
        middle = (low + high) // 2
        if book.keys[middle] == key:
            return middle if book.times[middle] <= time else -1
        low, high = (middle + 1, high) if book.keys[middle] < key else (low, middle)
    return -1


@helper
def _key(board: Board, runner: int, posts: Array) -> np.uint64:
    origin = np.int64(board.starts[map_of(board, runner), -1])
    key = stream(np.uint64(0), runner - origin)
    for post in posts:
        if post != board.spare:
            key = stream(key, post - origin)
    return key


@kernel
def _keys(board: Board, runners: Array, posts: Array) -> Array:
    keys = np.empty(len(runners), np.uint64)
    for row in range(len(runners)):
        keys[row] = _key(board, runners[row], posts[row])
    return keys
