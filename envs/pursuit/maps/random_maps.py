"""`scenario="random_maps"`: small games on three kinds of graph, none lost or won from the start.

Few games with places drawn at random need a mixed strategy. So exits are drawn among the nodes that
some defender can reach in time, and a game is kept only if it is of the kind that is due.
Without exits, all start anywhere.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import networkx
import numpy as np
from scipy import spatial

from covey.core.jit import Array
from covey.envs.pursuit.level import Level, Map, Shape
from covey.envs.pursuit.maps.generator import grid_edges
from covey.envs.pursuit.rules.distances import FAR, adjacency, distances
from covey.envs.pursuit.rules.scenario import MAX_HORIZON, Scenario, Streets

MOST_NODES, MOST_NEIGHBOURS, HORIZONS = 100, 8, (4, 10)
_CHASE = 40  # the horizon without exits
_LEAST_VALUE = 0.2
_SURE_EVERY = 3  # the other maps need a mixed strategy
_ATTEMPTS = 2_000

#: Edges (n, 2), whether they are one-way, and positions (nodes, 2).
Graph = tuple[Array, bool, Array | None]


class Settings(NamedTuple):
    seed: int
    maps: int
    #: The most of each. With 0 exits the defenders must catch in time.
    defenders: int
    exits: int
    horizon: int | None
    max_travel_time: int = 1
    capture_distance: int = 0
    attacker_sees: bool = False

    def steps(self, edges: int) -> int:
        """The horizon, if none is given, in which so many usual edges can be travelled."""
        return self.horizon or min(edges * (1 + self.max_travel_time) // 2, MAX_HORIZON)


class RandomMaps(Level):
    """Drawn at first use, since a player that was trained on them needs only their shape."""

    def __init__(self, *settings: Any) -> None:
        self._settings = own = Settings(*settings)
        self.has_exits = own.exits > 0
        horizon = own.steps(HORIZONS[1] if own.exits else _CHASE)
        self.shape = Shape(MOST_NODES, own.defenders, MOST_NEIGHBOURS + 1, horizon)
        named = own[:5] if own == Settings(*own[:5]) else own
        self.name = f"random_maps {'-'.join(map(str, named))}"

    @functools.cached_property
    def maps(self) -> Sequence[Map]:
        draw = draw_map if self.has_exits else draw_chase
        return [draw(self._settings, number) for number in range(self._settings.maps)]

    def __reduce__(self) -> tuple[Any, ...]:
        return random_maps, tuple(self._settings)


@functools.lru_cache(maxsize=4)
def random_maps(*settings: Any) -> RandomMaps:
    return RandomMaps(*settings)


def draw_map(settings: Settings, number: int) -> Map:
    rng = np.random.default_rng([settings.seed, number])
    sure, exits = number % _SURE_EVERY == _SURE_EVERY - 1, settings.exits
    kind = _KINDS[rng.integers(len(_KINDS))]
    # With fewer defenders than exits, no game is won by walking to one exit each.
    team = int(rng.integers(1, min(settings.defenders, exits - 1) + 1))
    for attempt in range(_ATTEMPTS):
        if attempt % 8 == 0:
            graph = kind(rng)
            times = _times(graph, settings, rng)
        steps = settings.horizon or settings.steps(int(rng.integers(HORIZONS[0], HORIZONS[1] + 1)))
        if scenario := _place(
            graph, times, team, int(rng.integers(team + 1, exits + 1)), steps, rng
        ):
            drawn = _map(scenario, settings)
            threats = drawn.board.run_distance[scenario.attacker_start] <= steps
            value = drawn.watches.shares[0, threats].min(initial=1)
            if threats.sum() > team and value >= _LEAST_VALUE and (value == 1) == sure:
                return drawn
    raise ValueError("no random map fits these options; raise num_exits or change horizon")


def draw_chase(settings: Settings, number: int) -> Map:
    """All start in one strongly connected part, and on every other map the team together."""
    rng = np.random.default_rng([settings.seed, number])
    kind = _KINDS[rng.integers(len(_KINDS))]
    team = rng.integers(min(2, settings.defenders), settings.defenders + 1)
    for _ in range(_ATTEMPTS):
        graph = kind(rng)
        streets = _streets_of(graph, _times(graph, settings, rng))
        size, (edges, times) = len(streets.ids), streets.arrays()
        start = rng.integers(size, size=1)
        away, back = (
            distances(*adjacency(size, own, times), start, start[:0])
            for own in (edges, edges[:, ::-1])
        )
        apart = np.flatnonzero((away < FAR) & (back < FAR) & (back > settings.capture_distance + 1))
        if 2 * len(apart) > size and np.bincount(edges[:, 0]).max() <= MOST_NEIGHBOURS:
            posts = tuple(rng.choice(apart if number % 2 else [rng.choice(apart)], team).tolist())
            return _map(
                Scenario(streets, int(start[0]), posts, (), settings.steps(_CHASE)), settings
            )
    raise ValueError("no random map fits these options; lower capture_distance")


def _map(scenario: Scenario, settings: Settings) -> Map:
    reach, sees = settings.capture_distance, settings.attacker_sees
    return Map(replace(scenario, capture_distance=reach, attacker_sees=sees))


def _times(graph: Graph, settings: Settings, rng: np.random.Generator) -> Array:
    """The same both ways along a street."""
    if settings.max_travel_time == 1:
        return np.ones(len(graph[0]), np.int64)
    by_ends = rng.integers(1, settings.max_travel_time + 1, (MOST_NODES, MOST_NODES))
    return by_ends[graph[0].min(axis=1), graph[0].max(axis=1)]


def _streets_of(graph: Graph, times: Array) -> Streets:
    edges, directed, positions = graph
    where: Any = None if positions is None else dict(enumerate(map(tuple, positions.tolist())))
    return Streets.from_edges(
        edges.tolist(), directed, range(edges.max() + 1), where, times.tolist()
    )


def _place(
    graph: Graph, times: Array, team: int, exits: int, horizon: int, rng: np.random.Generator
) -> Scenario | None:
    edges, directed, _ = graph
    both = edges if directed else np.concatenate([edges, edges[:, ::-1]])
    size, nowhere = int(edges.max()) + 1, np.empty(0, np.int64)
    if np.bincount(both[:, 0]).max() > MOST_NEIGHBOURS:
        return None
    ways, start = adjacency(size, both, np.resize(times, len(both))), rng.choice(edges[:, 0], 1)
    run = distances(*ways, start, nowhere)
    near = np.flatnonzero((run >= 1) & (run <= rng.integers(2, horizon + 2)))
    if not len(near):
        return None
    posts = rng.choice(near, team)
    guard = distances(*ways, np.unique(posts), nowhere)
    fit = np.flatnonzero(
        (guard <= run) & (run >= min(rng.integers(2, 5), horizon)) & (run <= horizon)
    )
    if len(fit) < exits:
        return None
    chosen = tuple(np.sort(rng.choice(fit, exits, replace=False)).tolist())
    return Scenario(
        _streets_of(graph, times), int(start[0]), tuple(posts.tolist()), chosen, horizon
    )


def _grid_with_gaps(rng: np.random.Generator) -> Graph:
    height, width = rng.integers(4, 11, 2)
    cells = np.arange(height * width).reshape(height, width)
    sides, diagonals = rng.uniform(0.55, 1), max(rng.uniform(-0.1, 0.2), 0)
    edges = grid_edges(cells, sides, diagonals, rng)
    return edges, False, np.stack([cells.ravel() % width, -(cells.ravel() // width)], 1) * 1.0


def _streets(rng: np.random.Generator) -> Graph:
    """The shorter sides of a triangulation of random crossings, of which some are one-way."""
    points = rng.random((rng.integers(24, MOST_NODES + 1), 2))
    corners = spatial.Delaunay(points).simplices
    sides = np.unique(np.sort(corners[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2)), axis=0)
    lengths = np.linalg.norm(points[sides[:, 0]] - points[sides[:, 1]], axis=1)
    order = np.argsort(lengths * rng.uniform(0.5, 1.5, len(sides)))
    kept = rng.permuted(sides[order[: int(len(points) * rng.uniform(1.4, 2))]], axis=1)
    two_way = rng.random(len(kept)) >= rng.choice([0, 0.3, 0.6])
    return np.concatenate([kept, kept[two_way, ::-1]]).astype(np.int64), True, points


def _random_graph(rng: np.random.Generator) -> Graph:
    """A ring with shortcuts, or a tree with some more edges."""
    size = int(rng.integers(16, 71))
    if rng.random() < 0.5:
        graph = networkx.watts_strogatz_graph(size, 4, rng.uniform(0.05, 0.4), seed=rng)
    else:
        graph = networkx.Graph(rng.integers(size, size=(rng.integers(2, size), 2)).tolist())
        graph.add_edges_from((n, int(rng.integers(max(n - 8, 0), n))) for n in range(1, size))
    return np.array([edge for edge in graph.edges if edge[0] != edge[1]]), False, None


_KINDS: list[Callable[[np.random.Generator], Graph]] = [_grid_with_gaps, _streets, _random_graph]
