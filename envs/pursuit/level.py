"""Everything that is worked out once for a scenario, and shared by all games that play it."""

import functools
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.pursuit.board import adjacency, build_board
from covey.envs.pursuit.routes import Routes, list_routes
from covey.envs.pursuit.scenario import Scenario


class Level:
    """Immutable, so copies of a game share it and a pickle holds only the scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.board = build_board(scenario)

    @functools.cached_property
    def routes(self) -> Routes:
        return list_routes(self.board)

    @functools.cached_property
    def reversed_edges(self) -> tuple[Array, Array]:
        streets = self.scenario.streets
        return adjacency(len(streets.ids), np.array(streets.edges)[:, ::-1])

    def __deepcopy__(self, memo: Any) -> "Level":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return level_of, (self.scenario,)


@functools.lru_cache(maxsize=8)
def level_of(scenario: Scenario) -> Level:
    return Level(scenario)
