"""The scripted players."""

from typing import Any

from covey.envs.bots import Bot
from covey.envs.flatland import routes
from covey.envs.flatland.level import open_level
from covey.envs.flatland.state import State
from covey.envs.kernels import Array, kernel
from covey.envs.pool import addresses


class Idle(Bot):
    """Never departs."""

    def act(self, memory: Any, state: State, actions: Array) -> None:
        actions[:, self.agents] = self.game.default_action


class ShortestPath(Bot):
    """Departs at once and follows the shortest route, heedless of other trains and of stops."""

    def act(self, memory: Any, state: State, actions: Array) -> None:
        if self.game.choices == routes.ROUTE_CHOICES:
            actions[:, self.agents] = routes.BEST_ROUTE
        else:
            _follow_shortest(addresses(state.levels), state.trains, self.agents, actions)


@kernel
def _follow_shortest(levels: Array, trains: Array, agents: Array, actions: Array) -> None:
    for world in range(len(levels)):
        level = open_level(levels[world])
        moves, distances = level.moves, level.distances
        for agent in agents:
            if agent < len(level.services):
                goal, place = level.services[agent].goal, trains[world, agent].place
                actions[world, agent, 0] = routes.ranked_moves(moves, distances, goal, place)[0]
