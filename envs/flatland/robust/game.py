"""FlatlandRobust-v0 as a Game."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.checks import within
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland import batch
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.levels.supply import Given
from covey.envs.flatland.rail import ACTIONS
from covey.envs.flatland.robust import state as guard_state
from covey.envs.flatland.robust.bots import Guarded
from covey.envs.flatland.robust.guard import guard_worlds
from covey.envs.flatland.robust.options import GuardOptions, RobustOptions
from covey.envs.flatland.robust.priorities import GIVEN, PRIORIZERS, checked_scores
from covey.envs.flatland.robust.state import ALLOWED, REASONS, GuardState
from covey.envs.flatland.state import State

_REASON_NAMES = np.array(REASONS, object)


class RobustFlatland(Flatland):
    """Flatland, with every action passed through a guard. `state.guard` is a GuardState."""

    options: RobustOptions
    view_options = (*Flatland.view_options, *GuardOptions.model_fields)

    def __init__(self, options: RobustOptions) -> None:
        super().__init__(options)
        self.id = "FlatlandRobust-v0"
        self.players = {name: groups for name, groups in self.players.items() if name != "planner"}
        priorizer, count = options.priorizer, len(self.agents)
        self._scores: Any = 0.0
        if isinstance(priorizer, list):
            self._scores = checked_scores(priorizer, (1, count))
        self.settings = (
            options.guards.index(options.guard),
            PRIORIZERS.index(priorizer) if isinstance(priorizer, str) else GIVEN,
            options.max_active or count,
            options.max_detour,
            options.give_way,
        )
        if isinstance(self.supply, Given):
            self.require_brakes(self.supply.levels)

    @property
    def fingerprint(self) -> str:
        """A policy makes sense with a guard and without."""
        return "Flatland-v0"

    def lend(self, bots: Sequence[Bot], host: Flatland) -> list[Bot]:
        """They bring this guard with them, unless the host has its own."""
        if isinstance(host, RobustFlatland):
            return super().lend(bots, host)
        return [Guarded(host, self, bots)]

    def require_brakes(self, levels: Any) -> None:
        for level in levels if self.options.guard == "reserved" else ():
            level.timetable.require_instant_stops("guard='reserved'")

    def allocate(self, worlds: int) -> State:
        return self.around(super().allocate(worlds))

    def around(self, state: State) -> State:
        """A State of this game that shares the arrays of a plain one. Routes are the shortest."""
        guard = guard_state.allocate(*state.trains.shape)
        guard.priorities[:], guard.origins[:] = self._scores, state.trains["place"]
        return state._replace(guard=guard)

    def _reset(self, state: State, rows: Array, seeds: Array) -> None:
        super()._reset(state, rows, seeds)
        if self.options.braking_delta != -1:
            self.require_brakes(state.levels[rows])
        self.clear(state.guard, rows)

    def clear(self, guard: GuardState, rows: Array) -> None:
        """Make `rows` ready for a new episode."""
        for array in guard:
            array[rows] = 0
        guard.priorities[rows] = self._scores

    def safe_actions(self, state: State, actions: Any, priorities: Any = None) -> Array:
        """The five-way actions (W, A) that the guard makes of `actions`, without taking the step.

        `priorities` (W, A) replace the priorizer's. The routes that go with the actions are held
        in `state`, so the next step must take them.
        """
        levels, proposed = addresses(state.levels), self.checked_actions(state, actions)
        return self._guarded(levels, state, proposed, priorities)[..., 0]

    def _require_trains(self, state: State) -> None:
        super()._require_trains(state)
        if not isinstance(state.guard, GuardState):
            raise ValueError("the state is of Flatland-v0; use this game's own")

    def _guarded(self, levels: Array, state: State, actions: Array, priorities: Any) -> Array:
        self._require_trains(state)
        if priorities is None and callable(self.options.priorizer):
            priorities = checked_scores(self.options.priorizer(state))
        settings, guard = self.settings, state.guard
        if priorities is not None:
            scores = np.array(checked_scores(priorities, state.trains.shape), order="C")
            settings, guard = (settings[0], GIVEN, *settings[2:]), guard._replace(priorities=scores)
        subjects = state.time, state.trains, state.status
        return guard_worlds(levels, self.mode, *subjects, tuple(guard), settings, actions)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        levels = addresses(state.levels)
        safe = self._guarded(levels, state, actions, None)
        batch.step(levels, self.mode | batch.TRANSLATED, state.time, *state[2:6], safe, rewards)

    def infos(self, state: State) -> dict[str, Array]:
        return super().infos(state) | {
            "overridden": state.guard.reasons != ALLOWED,
            "override_reason": _REASON_NAMES[state.guard.reasons],
            "action_taken": state.guard.taken.copy(),
        }

    def metrics(self, state: State) -> dict[str, Array]:
        attempts, overrides = state.guard.tally.T
        return super().metrics(state) | {"override_rate": overrides / np.maximum(attempts, 1)}

    def _valid(self, state: State) -> bool:
        guard = state.guard
        return (
            super()._valid(state)
            and not np.isnan(guard.priorities).any()
            and within(guard.turns, 0, ACTIONS - 1)
            and within(guard.reasons, 0, len(REASONS))
            and bool((guard.origins >= 0).all())
        )
