"""A guard for a Flatland environment that exists already: around it, or as a call beside it."""

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from covey.core.options import short_repr, unknown
from covey.envs.adapters.base import Adapter
from covey.envs.flatland.robust.game import RobustFlatland
from covey.envs.flatland.robust.options import BookedOptions, GuardOptions, RobustOptions
from covey.envs.flatland.robust.state import REASONS
from covey.envs.flatland.state import find_state
from covey.envs.registry import source_of
from covey.envs.unused import validate_used

E = TypeVar("E")


def RobustActions(env: E, guard: str = "booked", priorizer: Any = None, **more: Any) -> E:
    """A guarded copy of `env`, with any subclass and wrappers that it has. `env` is left as it is.

    Args:
        env: an environment of Flatland-v0, or its Game. An episode that has begun carries on.
        guard: "booked", "reserved", "timed" or "timeless".
        priorizer: a name, a score for each train, or a function from the State to scores. By
            default it is "midpoint" under "booked", and otherwise "distance".
        more: `max_active`, `max_detour` and `give_way`.
    """
    settings = {"guard": guard, "priorizer": priorizer, **more}
    options = validate_used(GuardOptions, settings, "guard option")
    adapter: Any = getattr(env, "unwrapped", None)
    plain: Any = adapter.game if isinstance(adapter, Adapter) else env
    game: Any = RobustFlatland(plain, options)
    if plain is not env and plain is plain.unwrapped and plain.source == "Flatland-v0":
        kind = BookedOptions if guard == "booked" else RobustOptions
        game = RobustFlatland(plain, kind(**plain.options.given(), **options.given()))
    else:  # no id names it, so it is built again as one more wrapper
        game.wrappers = (*plain.wrappers, functools.partial(RobustActions, **settings))
        game.source = dataclasses.replace(source_of(plain.source), wrappers=game.wrappers)
    if plain is env:
        return game
    guarded: Any = copy.deepcopy(env, {id(plain): game})
    adapter = guarded.unwrapped
    adapter.metadata["name"] = game.id
    if adapter._state is not None:
        adapter._state = game.around(adapter._state)
    return guarded


class Guard:
    """Makes actions safe for a plain Flatland-v0, which the caller steps.

    It holds the trains' routes, so every step of an episode must take the actions that it returns.
    """

    def __init__(self, env: Any, **settings: Any) -> None:
        """`env` is from `parallel_env`, and `settings` are those of `RobustActions`."""
        self._env: Any = getattr(env, "unwrapped", env)
        if not isinstance(self._env, Adapter):
            raise ValueError(f"{type(env).__name__} is not a covey environment; use parallel_env")
        self._game = RobustFlatland(
            self._env.game, validate_used(GuardOptions, settings, "guard option")
        )
        self._game.require_plain_actions("Guard")
        self._held = find_state(self._game.allocate(1)).guard
        self._timetable = None
        #: Why the last call overrode each train that it did.
        self.reasons: dict[str, str] = {}

    def __call__(
        self, actions: Mapping[str, Any], order: Sequence[str] | None = None
    ) -> dict[str, int]:
        """A safe action for every live train, given the proposed `actions`.

        `order` replaces the priorizer, from the first to go; trains left out follow by number.
        """
        env, agents = self._env, self._game.agents
        state = find_state(env.game_state)._replace(guard=self._held)
        if state.time[0] == 0 or state.levels[0].timetable is not self._timetable:
            self._game.begin(state, self._held, np.arange(1))
            self._timetable = state.levels[0].timetable
        proposed = np.zeros((1, len(agents)), np.int64)
        for agent, action in actions.items():
            checked = env._checked(agent, action)
            proposed[0, env._number[agent]] = checked
        priorities = None if order is None else self._priorities(order)
        safe = self._game.safe_actions(state, proposed, priorities)[0].tolist()
        reasons = self._held.reasons[0].tolist()
        self.reasons = {agents[n]: REASONS[reasons[n]] for n in env._live() if reasons[n]}
        return {agents[number]: safe[number] for number in env._live()}

    def _priorities(self, order: Sequence[str]) -> list[int]:
        agents, ranks = self._game.agents, {}
        for rank, agent in enumerate(order):
            if agent not in agents:
                raise unknown("agent", agent, agents)
            if agent in ranks:
                raise ValueError(f"order has {short_repr(agent)} twice; name each train once")
            ranks[agent] = rank
        return [-ranks.get(agent, len(agents)) for agent in agents]
