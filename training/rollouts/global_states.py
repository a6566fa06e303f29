"""The global states of a rollout: one for each step of a world, however many agents act in it."""

from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds

_NOT_KEPT = -1


class GlobalStates:
    """Each state gets a number, which stays its own from one rollout to the next."""

    def __init__(self, worlds: Worlds) -> None:
        self._worlds, self._count = worlds, 0
        self._current = np.full(worlds.count, _NOT_KEPT)
        self._numbers: list[Array] = []
        self._states: list[Array] = []

    def now(self, rows: Array) -> Array:
        """The numbers of the states that the worlds `rows`, which may repeat, are in."""
        worlds = self._worlds
        if len(new := np.unique(rows[self._current[rows] == _NOT_KEPT])):
            state: Any = worlds.state if len(new) == worlds.count else take_rows(worlds.state, new)
            # A copy, since a game may give a view of its State.
            self._states.append(np.array(worlds.game.global_state(state)))
            self._current[new] = self._count + np.arange(len(new))
            self._numbers.append(self._current[new])
            self._count += len(new)
        return self._current[rows]

    def moved_on(self) -> None:
        """Call after the worlds have been stepped or reset."""
        self._current[:] = _NOT_KEPT

    def take(self, still_needed: Array) -> tuple[Array, Array]:
        """The numbers so far, in order, and their states. Only `still_needed` also stay."""
        numbers, states = np.concatenate(self._numbers), np.concatenate(self._states)
        kept = np.isin(numbers, still_needed)
        self._numbers, self._states = [numbers[kept]], [states[kept]]
        self.moved_on()
        return numbers, states
