"""Row operations on a State: nested tuples of arrays whose first axis is the world."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from covey.core.jit import Array

S = TypeVar("S")


def leaves(state: Any) -> Iterator[Array]:
    """Every array of `state`, depth first."""
    if isinstance(state, np.ndarray):
        yield state
    else:
        for part in state:
            yield from leaves(part)


def map_leaves(function: Callable[[Array], Array], state: S) -> S:
    """A State of the same structure with `function` applied to each array."""
    tree: Any = state
    if isinstance(tree, np.ndarray):
        return function(tree)  # type: ignore[return-value]
    parts = [map_leaves(function, part) for part in tree]
    return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)


def count_rows(state: Any) -> int:
    if isinstance(state[0] if isinstance(state, tuple) else None, np.ndarray):
        return len(state[0])  # the usual case, on the path of every step
    return len(next(leaves(state)))


def count_bytes(state: Any) -> int:
    return sum(array.nbytes for array in leaves(state))


def take_rows(state: S, rows: Array) -> S:
    """A new State with copies of `rows`, which may repeat."""
    return map_leaves(lambda array: array.take(rows, axis=0), state)


def put_rows(state: S, rows: Array, source: S) -> None:
    """Overwrite `rows` of `state` with the rows of `source`."""
    for target, values in zip(leaves(state), leaves(source), strict=True):
        target[rows] = values


def join_rows(parts: list[S]) -> S:
    """One State with the rows of all `parts`."""
    columns = iter([np.concatenate(column) for column in zip(*map(leaves, parts), strict=True)])
    return map_leaves(lambda _: next(columns), parts[0])
