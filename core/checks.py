"""Checks on numbers from outside, made before a kernel uses them as indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.jit import Array, kernel
from covey.core.options import check_seed, short_repr


def within(values: Array, low: float, high: float | Array) -> bool:
    """Whether `low <= values < high` throughout."""
    return bool(((values >= low) & (values < high)).all())


def in_unit_range(values: Array) -> bool:
    """Whether `0 <= values <= 1` throughout, which NaN is not."""
    return bool(((values >= 0) & (values <= 1)).all())


def checked_indices(values: Any, limit: int, kind: str) -> Array:
    indices = np.asarray(values)
    if indices.ndim != 1 or (indices.dtype.kind not in "iu" and len(indices)):
        raise ValueError(
            f"{kind}s must be a list of integers, such as [0], not {short_repr(values)}"
        )
    indices = np.ascontiguousarray(indices, np.int64)
    if not all_below(indices, limit):
        wrong = indices[(indices < 0) | (indices >= limit)][0]
        raise ValueError(f"{kind} {wrong} is out of range; give 0 to {limit - 1}")
    return indices


def checked_seeds(values: Any, count: int) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and not (values < 0).any():
        seeds = values.astype(np.uint64)
    elif isinstance(values, Sequence) or np.ndim(values):
        # One by one, since numpy would round a fraction, and make floats of large integers.
        seeds = np.array([*map(check_seed, values)], np.uint64)
    else:
        raise ValueError(f"seeds must be a list with one for each world, not {short_repr(values)}")
    if seeds.shape != (count,):
        raise ValueError(f"there are {seeds.size} seeds for {count} worlds; give one for each")
    return seeds


@kernel
def all_below(indices: Array, limit: int) -> bool:
    inside = True
    for index in indices:
        inside &= (index >= 0) & (index < limit)
    return inside


@kernel
def one_group(agents: Array, group_of: Array) -> bool:
    same = len(agents) > 0
    for agent in agents:
        same &= group_of[agent] == group_of[agents[0]]
    return same


@kernel
def first_out_of_range(actions: Array, limits: Array) -> tuple[int, int, int]:
    for world in range(actions.shape[0]):
        for agent in range(actions.shape[1]):
            # With no early exit, this loop checks several units at a time.
            limit, inside = limits[agent], True
            for unit in range(actions.shape[2]):
                inside &= (actions[world, agent, unit] >= 0) & (actions[world, agent, unit] < limit)
            for unit in range(0 if inside else actions.shape[2]):
                if not 0 <= actions[world, agent, unit] < limits[agent]:
                    return world, agent, unit
    return -1, -1, -1
