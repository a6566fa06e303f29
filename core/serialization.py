"""A State as plain, versioned data, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.checks import within
from covey.core.state_ops import leaves

VERSION = 1


def snapshot(game: Any, state: Any) -> dict[str, Any]:
    pooled: dict[Any, int] = {}  # stored once each, and named in the arrays by number
    arrays = [
        np.array([pooled.setdefault(item, len(pooled)) for item in array], np.int64)
        if array.dtype == object
        else array.copy()
        for array in leaves(state)
    ]
    return {
        "version": VERSION,
        "game": game.fingerprint,
        "arrays": arrays,
        "pooled": [item.to_data() for item in pooled],
    }


def restore(game: Any, stored: Any) -> Any:
    if not isinstance(stored, Mapping) or stored.get("version") != VERSION:
        raise ValueError("not a state that this version of covey can read; use get_state()")
    if stored.get("game") != game.fingerprint:
        raise ValueError(f"the state is from {stored.get('game')}, not {game.fingerprint}")
    arrays = [np.atleast_1d(array) for array in stored.get("arrays", ())]
    state = game.allocate(len(arrays[0]) if arrays else 0)
    targets = list(leaves(state))
    expected = [(a.shape, np.int64 if a.dtype == object else a.dtype) for a in targets]
    if [(a.shape, a.dtype) for a in arrays] != expected:
        raise ValueError("the state does not fit this environment; use the same options")
    pooled = [game.shared_level_from(data) for data in stored.get("pooled", ())]
    whole = True
    for target, array in zip(targets, arrays, strict=True):
        if target.dtype != object:
            target[...] = array
        elif whole := whole and within(array, 0, len(pooled)):
            target[...] = [pooled[number] for number in array]
    if not whole or not game._valid(state):
        raise ValueError("the state is damaged: it holds values that the game cannot reach")
    return state
