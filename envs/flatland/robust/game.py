"""The guard as a wrapper. Around Flatland-v0 it is FlatlandRobust."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from covey.core.bots import Bot
from covey.core.checks import within
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.core.state_ops import leaves
from covey.core.wrapper import GameWrapper, layers
from covey.envs.flatland import batch
from covey.envs.flatland.levels.supply import Given
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.planner.plan import itineraries
from covey.envs.flatland.planner.workspace import workspace
from covey.envs.flatland.rail import ACTIONS, UNREACHABLE
from covey.envs.flatland.robust import state as guard_state
from covey.envs.flatland.robust.booked import book_worlds
from covey.envs.flatland.robust.bots import Guarded, Shown
from covey.envs.flatland.robust.guard import guard_worlds
from covey.envs.flatland.robust.options import BookedOptions, GuardOptions, RobustOptions
from covey.envs.flatland.robust.priorities import GIVEN, PRIORIZERS, checked_scores
from covey.envs.flatland.robust.state import ALLOWED, REASONS, GuardState, Reason
from covey.envs.flatland.state import State, find_state, with_fields

_REASONS = np.array([*map(Reason, range(len(REASONS)))], object)
#: A wrapper may have other observations and rewards.
_OF_THE_RULES = FlatlandOptions.model_fields.keys() - {"observation", "reward"}
_ARRAYS_WITHOUT_DETOURS = 12  # in a snapshot from before the guard counted them


class RobustFlatland(GameWrapper[Any]):
    """Passes every action through a guard, whose GuardState is `state.guard`.

    `game` is Flatland-v0 or a subclass, inside any wrappers. `guard` holds the guard's options; as
    BookedOptions it holds the game's too, and the id then builds it all again.
    """

    internal = True

    def __init__(self, game: Game[Any], guard: GuardOptions) -> None:
        _require_guardable(game)
        super().__init__(game)
        self.guard = guard
        self.rules = cast(Any, game.unwrapped)  # a Flatland, whose module imports this one
        self.id = (BookedOptions if guard.guard == "booked" else RobustOptions).id
        if isinstance(guard, BookedOptions):
            self.source = self.id = guard.id
            self.guard = self.options = self._joined(game.options)
            self.view_options = (*game.view_options, *GuardOptions.model_fields)  # type: ignore[misc]
        self.players = {name: groups for name, groups in game.players.items() if name != "planner"}
        self.books = guard.guard == "booked"
        usual, count = "midpoint" if self.books else "distance", len(self.agents)
        priorizer = usual if guard.priorizer is None else guard.priorizer
        self._scores: Any = 0.0
        if isinstance(priorizer, list):
            self._scores = checked_scores(priorizer, (1, count))
        self.mode: int = self.rules.mode
        self.settings = (
            guard.guards.index(guard.guard),
            PRIORIZERS.index(priorizer) if isinstance(priorizer, str) else GIVEN,
            guard.max_active or count,
            guard.max_detour,
            guard.give_way,
        )
        if isinstance(self.rules.supply, Given):
            self.require_brakes(self.rules.supply.levels)

    def _joined(self, inner: Any) -> Any:
        """The options that it was given, as the game has taken them up."""
        given, taken = self.guard.given(), inner.given()
        own = {name: value for name, value in given.items() if name not in _OF_THE_RULES}
        shared = {name: value for name, value in taken.items() if name in _OF_THE_RULES}
        return type(self.guard).model_validate(shared | own)

    def for_evaluation(self) -> Game[Any]:
        game: Any = super().for_evaluation()
        if game is not self:
            game.rules = game.unwrapped
            if isinstance(self.guard, BookedOptions):
                game.options = self._joined(game.options)
        return game

    # Players

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        """This guard applies, in place of any that they were trained behind."""
        theirs = bots[0].game
        if theirs.agents != self.agents:
            raise ValueError("a dispatcher carries its own guard; use Flatland-v0")
        if theirs.continuous != self.continuous:
            raise ValueError(
                f"the player steers trains, but {self.id} takes priorities"
                if self.continuous
                else "a player of priorities carries its own guard; use Flatland-v0"
            )
        bots, guarded = self.rules.translated(bots), is_guarded(theirs)
        nested = not isinstance(theirs.allocate(1), State)
        return bots if guarded and nested else [Shown(self, bot, nested, guarded) for bot in bots]

    def split_player_settings(self, settings: Mapping[str, Any]) -> Any:
        if "guard" in settings:
            raise ValueError(f"{self.id} has its own guard; leave out the setting 'guard'")
        return dict(settings), list

    def lend(self, bots: Sequence[Bot], host: Game[State]) -> Bot:
        """`bots` of this game as a bot of an unguarded `host`. They bring this guard with them."""
        return Guarded(host, self, bots)

    # The guard's part of the State

    def allocate(self, worlds: int) -> Any:
        return self.around(self.game.allocate(worlds))

    def allocate_guard(self, worlds: int) -> GuardState:
        room = self.rules.supply.route_room if self.books else 0
        return guard_state.allocate(worlds, len(self.agents), room)

    def around(self, state: Any) -> Any:
        """A State of this game that shares the arrays of `game`'s. Routes are the shortest."""
        trains = find_state(state).trains
        guard = self.allocate_guard(len(trains))
        guard.priorities[:], guard.origins[:] = self._scores, trains["place"]
        return with_fields(state, guard=guard)

    def on_reset(self, state: Any, rows: Array, seeds: Array) -> None:
        own = self._own(state)
        self.begin(own, own.guard, rows)

    def begin(self, state: State, guard: GuardState, rows: Array) -> None:
        """Make `guard` ready for the episodes in `rows` of `state`."""
        self.require_brakes(state.levels[rows])
        for array in leaves(guard):
            array[rows] = 0
        guard.priorities[rows], guard.nearest[rows] = self._scores, UNREACHABLE
        guard.origins[rows] = state.trains["place"][rows]

    def require_brakes(self, levels: Any) -> None:
        for level in levels if self.guard.guard in ("reserved", "booked") else ():
            if level.timetable.rules.braking_delta != -1:
                level.timetable.require_instant_stops(f"guard={self.guard.guard!r}")

    def _own(self, state: Any) -> State:
        own = find_state(state)
        if (
            own is None
            or not isinstance(own.guard, GuardState)
            or self.books > bool(own.guard.booked)
        ):
            raise ValueError("the state is not of a guarded game; use this game's own")
        self.rules.require_trains(own)
        return own

    # Playing

    def safe_actions(self, state: Any, actions: Any, priorities: Any = None) -> Array:
        """The five-way actions (W, A) that the guard makes of `actions`, without taking the step.

        `priorities` (W, A) replace the priorizer's. The routes that go with the actions are held
        in `state`, so the next step must take them.
        """
        own = self._own(state)
        return self._guarded(own, self.rules.checked_actions(own, actions), priorities)[..., 0]

    def _guarded(self, state: State, actions: Array, priorities: Any = None) -> Array:
        if priorities is None and callable(self.guard.priorizer):
            priorities = checked_scores(self.guard.priorizer(state))
        settings, guard = self.settings, state.guard
        if priorities is not None:
            scores = np.array(checked_scores(priorities, state.trains.shape), order="C")
            settings, guard = (settings[0], GIVEN, *settings[2:]), guard._replace(priorities=scores)
        levels, subjects = state.levels, (self.mode, state.time, state.trains, state.status)
        if not self.books:
            return guard_worlds(addresses(levels), *subjects, guard[:-1], settings, actions)
        kept = guard.priorities, guard.reasons, guard.taken, guard.tally, *guard.booked
        work = workspace(levels, guard.booked.visits.shape[2])
        given = addresses(levels), itineraries(levels), *subjects, kept, work
        return book_worlds(*given, settings[1:3], actions)

    def _step(self, state: Any, actions: Array, rewards: Array) -> None:
        safe = self._guarded(self._own(state), actions)
        # No route choice can say what the guard did, so the rules read that from `state.guard`.
        self.game._run_step(state, actions if self.mode & batch.BY_ROUTES else safe, rewards)

    def infos(self, state: Any) -> dict[str, Array]:
        guard = find_state(state).guard
        return self.game.infos(state) | {
            "overridden": guard.reasons != ALLOWED,
            "override_reason": _REASONS[guard.reasons],
            "action_taken": guard.taken.copy(),
        }

    def metrics(self, state: Any) -> dict[str, Array]:
        attempts, overrides = find_state(state).guard.tally.T
        return self.game.metrics(state) | {"override_rate": overrides / np.maximum(attempts, 1)}

    # Storing

    def restore(self, snapshot: Any) -> Any:
        arrays = snapshot.get("arrays") if isinstance(snapshot, Mapping) else None
        if isinstance(arrays, list) and len(arrays) == _ARRAYS_WITHOUT_DETOURS:
            fresh = guard_state.allocate(np.size(arrays[0]), len(self.agents))
            snapshot = {**snapshot, "arrays": [*arrays, fresh.nearest, fresh.added]}
        return super().restore(snapshot)

    def _valid(self, state: Any) -> bool:
        own = find_state(state)
        guard = own.guard
        return (
            self.game._valid(state)
            and (not self.books or guard.booked.fits(own.levels))
            and not np.isnan(guard.priorities).any()
            and within(guard.turns, 0, ACTIONS - 1)
            and within(guard.reasons, 0, len(REASONS))
            and within(guard.taken, 0, ACTIONS)
            and bool((guard.origins >= 0).all())
        )


def is_guarded(game: Game[Any]) -> bool:
    return any(isinstance(layer, RobustFlatland) for layer in layers(game))


def _require_guardable(game: Any) -> None:
    if not isinstance(game, Game) or not isinstance(game.unwrapped.options, FlatlandOptions):
        name = getattr(game, "id", type(game).__name__)
        raise ValueError(f"a guard cannot stand before {name}; give a covey Flatland-v0")
    if is_guarded(game):
        raise ValueError("the environment is guarded already; start from Flatland-v0")
    rules = game.unwrapped
    if (game.agents, game.choices, game.units) != (rules.agents, rules.choices, rules.units):
        raise ValueError(
            f"a guard cannot read the actions of {type(game).__name__}; put that wrapper around "
            "FlatlandRobust-v1 instead"
        )
