"""What an ObservationBuilder returns, as one array."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from covey.core.jit import Array

_FEATURES, _BRANCHES = 12, "LFRB"
#: A flattened tree has these features of every node, then the next, and then the last.
_GROUPS = slice(0, 6), slice(6, 7), slice(7, _FEATURES)


def as_array(observation: Any, depth: int | None) -> Array:
    """`depth` is that of any tree in it. Raises TypeError with the name of what is no number."""
    if hasattr(observation, "childs"):
        if depth is None:
            raise TypeError("a tree, and has no max_depth")
        nodes = np.array([*_nodes(observation, depth)], np.float32)
        return np.concatenate([nodes[:, group].ravel() for group in _GROUPS])
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation, key=str))
    if isinstance(observation, tuple | list) and observation:
        parts = [as_array(part, depth) for part in observation]
        if all(part.ndim == 3 and part.shape[:2] == parts[0].shape[:2] for part in parts):
            return np.concatenate(parts, axis=2)
        if isinstance(observation, list) and len({part.shape for part in parts}) == 1:
            return np.array(parts)
        return np.concatenate([part.ravel() for part in parts])
    if observation is not None and not isinstance(observation, str):  # numpy would take both
        try:
            return np.array(observation, np.float32)
        except (TypeError, ValueError):
            pass
    raise TypeError(f"a {type(observation).__name__}")


def _nodes(node: Any, depth: int) -> Iterator[Any]:
    """Depth first, with -inf for every node of a branch that is missing."""
    if not hasattr(node, "childs"):
        yield from [(-np.inf,) * _FEATURES] * ((4 ** (depth + 1) - 1) // 3)
        return
    yield node[:_FEATURES]
    for branch in _BRANCHES if depth else ():
        yield from _nodes(node.childs.get(branch), depth - 1)
