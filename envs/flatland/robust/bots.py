"""Bots that carry a guard, and so play safely on a plain Flatland-v0."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.jit import Array
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.robust import state as guard_state
from covey.envs.flatland.state import State

if TYPE_CHECKING:
    from covey.envs.flatland.robust.game import RobustFlatland


class Memory(NamedTuple):
    inner: tuple[Any, ...]
    guard: guard_state.GuardState
    plans: Any = ()  # (W,) where the planner stands in for the guard


class Guarded(Bot):
    """`bots` propose actions in the form of `robust`, whose guard makes them safe for `host`."""

    def __init__(self, host: Flatland, robust: "RobustFlatland", bots: Sequence[Bot]) -> None:
        host.require_plain_actions("a player with a guard")
        super().__init__(host, range(len(host.agents)))
        self.robust, self.lineup = robust, Lineup(bots)
        if len(self.lineup.agents) != len(self.agents):
            raise ValueError("a guard steers every train; give it a player for all of them")

    def allocate(self, worlds: int) -> Memory:
        return Memory(self.lineup.allocate(worlds), guard_state.allocate(worlds, len(self.agents)))

    def reset(self, memory: Memory, state: State, rows: Array, seeds: Array) -> None:
        self.robust.require_brakes(state.levels[rows])
        self.robust.clear(memory.guard, rows)
        memory.guard.origins[rows] = state.trains["place"][rows]
        for bot, own in zip(self.lineup.bots, memory.inner, strict=True):
            bot.reset(own, state._replace(guard=memory.guard), rows, seeds)

    def act(self, memory: Memory, state: State, actions: Array) -> None:
        asked = self.robust.as_asked(state)._replace(guard=memory.guard)
        proposed = np.zeros_like(actions)
        self.lineup.act(memory.inner, asked, proposed)
        actions[..., 0] = self.robust.safe_actions(asked, proposed)
