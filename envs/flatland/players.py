"""The scripted players."""

from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array, kernel
from covey.core.shared_levels import addresses
from covey.envs.flatland import routes
from covey.envs.flatland.level import open_level
from covey.envs.flatland.state import State


class ShortestPath(Bot):
    """Departs at once and follows the shortest route, heedless of other trains and of stops."""

    def act(self, memory: Any, state: State, actions: Array) -> None:
        if self.game.choices == routes.ROUTE_CHOICES:
            actions[:, self.agents] = routes.BEST_ROUTE
        else:
            _follow_shortest(addresses(state.levels), state.trains, self.agents, actions)


class Relayed(Bot):
    """The bot `inner`, of another form of Flatland, as a bot of `game`."""

    def __init__(self, game: Game[Any], inner: Bot) -> None:
        super().__init__(game, inner.agents.tolist())
        self.inner = inner

    def shown(self, state: Any) -> Any:
        """`state` as `inner` takes it."""
        return state

    def allocate(self, worlds: int) -> Any:
        return self.inner.allocate(worlds)

    def reset(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        self.inner.reset(memory, self.shown(state), rows, seeds)

    def redraw(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        self.inner.redraw(memory, self.shown(state), rows, seeds)

    def valid(self, memory: Any) -> bool:
        return self.inner.valid(memory)

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        self.inner.act(memory, self.shown(state), actions)


class Translated(Relayed):
    """A bot that picks routes, or is asked only at choices, where all trains take five actions."""

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        theirs = self.inner.game.unwrapped
        asked, chosen = theirs.as_asked(state), np.zeros_like(actions)
        self.inner.act(memory, asked, chosen)
        actions[:, self.agents, 0] = theirs.rail_actions(asked, chosen)[:, self.agents]


@kernel
def _follow_shortest(levels: Array, trains: Array, agents: Array, actions: Array) -> None:
    for world in range(len(levels)):
        level = open_level(levels[world])
        moves, distances = level.moves, level.distances
        for agent in agents:
            if agent < len(level.services):
                goal, place = level.services[agent].goal, trains[world, agent].place
                actions[world, agent, 0] = routes.ranked_moves(moves, distances, goal, place)[0]
