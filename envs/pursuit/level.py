"""Everything that is worked out once for a game's maps, and shared by all games that play them."""

import functools
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.pursuit.cops_and_robber import tables
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache, new_distance_cache
from covey.envs.pursuit.lookahead.coverage import Watches, find_watches, join_watches
from covey.envs.pursuit.lookahead.joint_move import Recent, TeamMoves, new_cache, team_moves
from covey.envs.pursuit.rules.board import Board, map_of, row_of, steps_to_row, successors
from covey.envs.pursuit.rules.board_building import build_board, join_boards
from covey.envs.pursuit.rules.distances import Adjacency, adjacency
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
    #: Either all of its maps have exits, or none has.
    has_exits: bool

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

    def _between_rows(self) -> tuple[Array, Array]:
        """The edges (n, 2) from each row to the next, and their steps."""
        targets, legal = successors(board := self.board, np.arange(len(self.board.moves)))
        edges = np.stack([np.nonzero(legal)[0], row_of(board, targets[legal])], axis=1)
        return edges, steps_to_row(board, targets[legal]) + 1

    @functools.cached_property
    def reversed_edges(self) -> Adjacency:
        edges, times = self._between_rows()
        return adjacency(len(self.board.moves), edges[:, ::-1], times)

    @functools.cached_property
    def distance_cache(self) -> DistanceCache:
        return new_distance_cache(
            self.board, adjacency(len(self.board.moves), *self._between_rows())
        )

    @functools.cached_property
    def pair_tables(self) -> tables.Tables:
        """For any two defenders, on the small maps of a game without exits."""
        small = (own.board.points.sum() <= tables.MAX_PAIR_POINTS for own in self.maps)
        pairs = (own.shape.defenders > 1 and not self.has_exits for own in self.maps)
        return self._tables([2 * all(both) for both in zip(small, pairs, strict=True)])

    @functools.cached_property
    def team_tables(self) -> tables.Tables:
        """For each map's whole team. A ValueError says that they would be too large."""
        return self.solve_teams(math.inf)

    def solve_teams(self, deadline: float) -> tables.Tables:
        entries = max(tables.count_entries(own.board, own.shape.defenders) for own in self.maps)
        if entries <= tables.MAX_ENTRIES:
            found = self._tables([own.shape.defenders for own in self.maps], deadline)
            if (found.first != tables.NO_TABLE).all():
                return found
        raise ValueError(
            f"the game has too many positions to solve: the limits are {tables.MAX_ENTRIES:,} on "
            f"a map and {tables.MAX_ENTRIES_IN_ALL:,} in all; use fewer defenders, nodes or maps"
        )

    def _tables(self, teams: list[int], deadline: float = math.inf) -> tables.Tables:
        scenarios, boards = zip(*((own.scenario, own.board) for own in self.maps), strict=True)
        return tables.make_tables(scenarios, boards, teams, deadline)

    @functools.cached_property
    def _recent(self) -> Recent:
        return new_cache(self.shape.defenders)

    def team_moves(self, state: State, worlds: Array, signals: int) -> TeamMoves:
        return team_moves(self.board, self.watches, signals, state, self._recent, worlds)

    def locate(self, position: int) -> tuple["Map", int]:
        """The map of a position on `board`, and the number that the map's first node has there."""
        number = map_of(self.board, position)
        return self.maps[number], int(np.searchsorted(self.board.map_of, number))

    def __deepcopy__(self, memo: Any) -> "Level":
        return self


class Map(Level):
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.name = scenario, f"scenario {scenario.digest}"
        self.board, self.has_exits = build_board(scenario), bool(scenario.exits)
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
        self._maps, self.has_exits = [], bool(scenarios[0].exits)
        if any(bool(own.exits) != self.has_exits for own in scenarios):
            raise ValueError("some of the maps have exits and others none; play them apart")
        for number, scenario in enumerate(scenarios):
            try:
                self._maps.append(Map(scenario))
            except ValueError as error:
                raise ValueError(f"map {number}: {error}") from None
        self.shape = Shape(*np.max([own.shape for own in self.maps], axis=0).tolist())
        digest = hashlib.sha256("".join(own.digest for own in scenarios).encode()).hexdigest()
        self.name = f"{len(scenarios)} scenarios {digest[:12]}"
        columns = self.shape.choices + max(len(own.exits) for own in scenarios)
        if sum(len(own.board.degree) for own in self.maps) * columns > MAX_TABLE_ENTRIES:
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
