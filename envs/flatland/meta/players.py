"""Bots that give priorities, and what lets one play a plain Flatland-v0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array, kernel
from covey.core.shared_levels import addresses
from covey.envs.flatland.level import open_level
from covey.envs.flatland.robust.bots import Guarded, Memory
from covey.envs.flatland.robust.priorities import PRIORIZERS, prioritize
from covey.envs.flatland.state import State, find_state, with_fields


class FixedPriorizer(Bot):
    """Ranks the trains once, as a priorizer does at the start."""

    def __init__(self, game: Game[Any], agents: Sequence[int], name: str) -> None:
        super().__init__(game, agents)
        self.priorizer = PRIORIZERS.index(name)

    def act(self, memory: Array, state: State, actions: Array) -> None:
        scores = _scores(addresses(state.levels), state.time, state.trains, self.priorizer)
        actions[:, self.agents, 0] = (0.5 + np.arctan(scores / 100) / np.pi)[:, self.agents]


@kernel
def _scores(levels: Array, time: Array, trains: Array, priorizer: int) -> Array:
    scores = np.zeros(trains.shape)
    for world in range(len(levels)):
        prioritize(open_level(levels[world]), trains[world], time[world], priorizer, scores[world])
    return scores


class Prioritized(Guarded):
    """`bots` give priorities at the start, and the trains then run as they would in `robust`."""

    def allocate(self, worlds: int) -> Memory:
        return super().allocate(worlds)._replace(plans=np.full(worlds, None, object))

    def reset(self, memory: Memory, state: Any, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)
        # Only `rows` are asked, or the others' generators would move on.
        asked = find_state(self.robust.rules.as_asked(state)).status
        status = np.zeros_like(asked)
        status[rows] = asked[rows]
        priorities = self.robust.blank_actions(len(status))
        self.lineup.act(
            memory.inner, with_fields(state, status=status, guard=memory.guard), priorities
        )
        memory.guard.priorities[rows], memory.plans[rows] = priorities[rows, :, 0], None

    def act(self, memory: Memory, state: Any, actions: Array) -> None:
        actions[:] = self.robust.drive(find_state(state)._replace(guard=memory.guard), memory.plans)
