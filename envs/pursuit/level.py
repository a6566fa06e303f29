"""Everything that is worked out once for a game's maps, and shared by all games that play them."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.pursuit.lookahead.coverage import Watches, find_watches, join_watches
from covey.envs.pursuit.lookahead.joint_move import Recent, TeamMoves, new_cache, team_moves
from covey.envs.pursuit.rules.board import Board, adjacency, build_board, join_boards
from covey.envs.pursuit.rules.routes import Routes, list_routes
from covey.envs.pursuit.rules.scenario import Scenario
from covey.envs.pursuit.rules.state import State

#: Of all maps together: nodes, times the most moves from a node plus the most exits.
MAX_TABLE_ENTRIES = 200_000_000


class Shape(NamedTuple):
    """No map has more."""

    nodes: int
    defenders: int
    choices: int
    horizon: int


class Level(ABC):
    """One map or more, of which each episode plays one. Immutable, so copies of a game share it."""

    shape: Shape
    #: Equal for equal games.
    name: str

    @property
    @abstractmethod
    def maps(self) -> Sequence["Map"]: ...

    @property
    def scenario(self) -> Scenario:
        raise ValueError("this is for one map, and the game has several; give one scenario")

    @functools.cached_property
    def board(self) -> Board:
        return join_boards([own.board for own in self.maps], *self.shape[1:])

    @functools.cached_property
    def watches(self) -> Watches:
        return join_watches([own.watches for own in self.maps])

    @functools.cached_property
    def routes(self) -> Routes:
        return list_routes(self.board)

    @functools.cached_property
    def reversed_edges(self) -> tuple[Array, Array]:
        moves, degree = self.board.moves, self.board.degree
        sources, actions = np.nonzero(np.arange(moves.shape[1]) < degree[:, None])
        edges = np.stack([moves[sources, actions], sources], axis=1, dtype=np.int64)
        return adjacency(len(moves), edges)

    @functools.cached_property
    def _recent(self) -> Recent:
        return new_cache(self.shape.defenders)

    def team_moves(self, state: State, worlds: Array, signals: int) -> TeamMoves:
        return team_moves(self.board, self.watches, signals, state, self._recent, worlds)

    def locate(self, node: int) -> tuple["Map", int]:
        """The map of a node of `board`, and the number that the map's first node has there."""
        number = self.board.map_of[node]
        return self.maps[number], int(np.searchsorted(self.board.map_of, number))

    def __deepcopy__(self, memo: Any) -> "Level":
        return self


class Map(Level):
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.name = scenario, f"scenario {scenario.digest}"
        self.board = build_board(scenario)
        team, choices = len(scenario.defender_starts), self.board.moves.shape[1]
        self.shape = Shape(len(scenario.streets.ids), team, choices, scenario.horizon)

    @property
    def maps(self) -> Sequence["Map"]:
        return (self,)

    @property
    def scenario(self) -> Scenario:
        return self._scenario

    @functools.cached_property
    def watches(self) -> Watches:
        return find_watches(self.board)

    def __reduce__(self) -> tuple[Any, ...]:
        return level_of, (self.scenario,)


class MapList(Level):
    def __init__(self, scenarios: tuple[Scenario, ...]) -> None:
        self._maps = []
        for number, scenario in enumerate(scenarios):
            try:
                self._maps.append(Map(scenario))
            except ValueError as error:
                raise ValueError(f"map {number}: {error}") from None
        self.shape = Shape(*np.max([own.shape for own in self.maps], axis=0).tolist())
        digest = hashlib.sha256("".join(own.digest for own in scenarios).encode()).hexdigest()
        self.name = f"{len(scenarios)} scenarios {digest[:12]}"
        columns = self.shape.choices + max(len(own.exits) for own in scenarios)
        if sum(own.shape.nodes for own in self.maps) * columns > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"the maps' nodes, times their most moves and exits, pass the limit of "
                f"{MAX_TABLE_ENTRIES:,}; give fewer maps"
            )

    @property
    def maps(self) -> Sequence[Map]:
        return self._maps

    def __reduce__(self) -> tuple[Any, ...]:
        return list_of, (tuple(own.scenario for own in self.maps),)


@functools.lru_cache(maxsize=8)
def level_of(scenario: Scenario) -> Map:
    return Map(scenario)


@functools.lru_cache(maxsize=2)
def list_of(scenarios: tuple[Scenario, ...]) -> MapList:
    return MapList(scenarios)
