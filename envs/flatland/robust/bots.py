"""Bots that cross between guarded and plain games."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.flatland.players import Relayed
from covey.envs.flatland.robust.state import GuardState
from covey.envs.flatland.state import find_state, with_fields


class Memory(NamedTuple):
    inner: tuple[Any, ...]
    guard: GuardState
    plans: Any = ()  # (W,) where the planner stands in for the guard


class Guarded(Bot):
    """`bots` propose actions in the form of `robust`, whose guard makes them safe for `host`.

    `robust` is a RobustFlatland. They are its own bots, or else `plain` ones of `host`.
    """

    def __init__(self, host: Any, robust: Any, bots: Sequence[Bot], plain: bool = False) -> None:
        host.require_plain_actions("a player with a guard")
        super().__init__(host, range(len(host.agents)))
        self.robust, self.lineup, self.plain = robust, Lineup(bots), plain
        if len(self.lineup.agents) != len(self.agents):
            raise ValueError("a guard steers every train; give it a player for all of them")

    def allocate(self, worlds: int) -> Memory:
        return Memory(self.lineup.allocate(worlds), self.robust.allocate_guard(worlds))

    def reset(self, memory: Memory, state: Any, rows: Array, seeds: Array) -> None:
        self.robust.begin(find_state(state), memory.guard, rows)
        shown = state if self.plain else with_fields(state, guard=memory.guard)
        for bot, own in zip(self.lineup.bots, memory.inner, strict=True):
            bot.reset(own, shown, rows, seeds)

    def act(self, memory: Memory, state: Any, actions: Array) -> None:
        asked = with_fields(self.robust.rules.as_asked(state), guard=memory.guard)
        proposed = np.zeros_like(actions)
        self.lineup.act(memory.inner, state if self.plain else asked, proposed)
        actions[..., 0] = self.robust.safe_actions(asked, proposed)


class Shown(Relayed):
    """A bot in a guarded game, which is shown a State like those of the game that it was made for.

    That game is `nested` if it has wrappers with arrays of their own, and may be `guarded` too.
    """

    def __init__(self, game: Game[Any], inner: Bot, nested: bool, guarded: bool) -> None:
        super().__init__(game, inner)
        self.nested, self.guarded = nested, guarded

    def shown(self, state: Any) -> Any:
        state = state if self.nested else find_state(state)
        return state if self.guarded else with_fields(state, guard=())
