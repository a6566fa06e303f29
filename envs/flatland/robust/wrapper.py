"""A guard for a Flatland environment that exists already: around it, or as a call beside it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from covey.core.bots import Bot
from covey.core.options import brief, unknown, validate
from covey.envs.adapters.base import Adapter
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.robust.bots import Guarded
from covey.envs.flatland.robust.game import RobustFlatland
from covey.envs.flatland.robust.options import GuardOptions, RobustOptions
from covey.envs.flatland.robust.state import REASONS

E = TypeVar("E")


def _guarded(game: Any, settings: Mapping[str, Any]) -> RobustFlatland:
    if isinstance(game, RobustFlatland):
        raise ValueError("the environment is guarded already; start from Flatland-v0")
    if not isinstance(game, Flatland):
        name = getattr(game, "id", type(game).__name__)
        raise ValueError(f"a guard cannot stand before {name}; give a covey Flatland-v0")
    guard = validate(GuardOptions, settings, "guard option").given()
    return RobustFlatland(RobustOptions.model_validate(game.options.given() | guard))


def RobustActions(env: E, guard: str = "reserved", priorizer: Any = "distance", **more: Any) -> E:
    """A guarded copy of `env`: any face of Flatland-v0, or its Game. `env` is left as it is.

    An episode that has begun carries on in the copy. `more` are the guard's other options.
    """
    face: Any = getattr(env, "unwrapped", env)
    settings = {"guard": guard, "priorizer": priorizer, **more}
    if not isinstance(face, Adapter):
        return _guarded(face, settings)  # type: ignore[return-value]
    game = _guarded(face.game, settings)
    replaced = {id(face.game): game, id(face.game.groups[0]): game.groups[0]}
    wrapped: Any = copy.deepcopy(env, replaced)
    face = getattr(wrapped, "unwrapped", wrapped)
    face.metadata["name"] = game.id
    if face._state is not None:
        face._state = game.around(face._state)
    return wrapped


def guarded(bots: Sequence[Bot], **settings: Any) -> Bot:
    """A player's bots on a plain Flatland-v0 as one bot of that game, behind a guard.

    `settings` are those of `RobustActions`.
    """
    if any(isinstance(bot, Guarded) for bot in bots):
        raise ValueError("the player carries its own guard; leave out 'guard'")
    host: Any = bots[0].game
    return Guarded(host, _guarded(host, settings), bots)


class Guard:
    """Makes actions safe for a plain Flatland-v0, which the caller steps.

    It holds the trains' routes, so every step of an episode must take the actions that it returns.
    """

    def __init__(self, env: Any, **settings: Any) -> None:
        """`settings` are those of `RobustActions`."""
        self._env: Any = getattr(env, "unwrapped", env)
        if not isinstance(self._env, Adapter):
            raise ValueError(f"{type(env).__name__} is not a covey environment; use parallel_env")
        self._game = _guarded(self._env.game, settings)
        self._game.require_plain_actions("Guard")
        self._held = self._game.allocate(1).guard
        #: Why the last call overrode each train that it did.
        self.reasons: dict[str, str] = {}

    def __call__(
        self, actions: Mapping[str, Any], order: Sequence[str] | None = None
    ) -> dict[str, int]:
        """A safe action for every live train.

        `order` replaces the priorizer, from the first to go; trains left out follow by number.
        """
        env, agents = self._env, self._game.agents
        state = env.game_state._replace(guard=self._held)
        self._game.require_brakes(state.levels)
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
                raise ValueError(f"order has {brief(agent)} twice; name each train once")
            ranks[agent] = rank
        return [-ranks.get(agent, len(agents)) for agent in agents]
