"""`scenario="random_maps"`: small games on three kinds of graph, none lost or won from the start.

Few games with places drawn at random need a mixed strategy. So exits are drawn among the nodes that
some defender can reach in time, and a game is kept only if it is of the kind that is due.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import networkx
import numpy as np
from scipy import spatial

from covey.core.jit import Array
from covey.envs.pursuit.level import Level, Map, Shape
from covey.envs.pursuit.maps.generator import grid_edges
from covey.envs.pursuit.rules.board import adjacency, distances
from covey.envs.pursuit.rules.scenario import Scenario, Streets

MOST_NODES, MOST_NEIGHBOURS, HORIZONS = 100, 8, (4, 10)
_LEAST_VALUE = 0.2
_SURE_EVERY = 3  # the other maps need a mixed strategy
_ATTEMPTS = 2_000

#: Edges (n, 2), whether they are one-way, and positions (nodes, 2).
Graph = tuple[Array, bool, Array | None]


class RandomMaps(Level):
    """Drawn at first use, since a player that was trained on them needs only their shape."""

    def __init__(
        self, seed: int, count: int, defenders: int, exits: int, horizon: int | None
    ) -> None:
        self._settings = seed, count, defenders, exits, horizon
        self.shape = Shape(MOST_NODES, defenders, MOST_NEIGHBOURS + 1, horizon or HORIZONS[1])
        self.name = f"random_maps {'-'.join(map(str, self._settings))}"

    @functools.cached_property
    def maps(self) -> Sequence[Map]:
        seed, count, *sizes = self._settings
        return [draw_map(seed, number, *sizes) for number in range(count)]  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        return random_maps, self._settings


@functools.lru_cache(maxsize=4)
def random_maps(*settings: Any) -> RandomMaps:
    return RandomMaps(*settings)


def draw_map(seed: int, number: int, defenders: int, exits: int, horizon: int | None) -> Map:
    """With up to so many `defenders` and `exits`."""
    rng, sure = np.random.default_rng([seed, number]), number % _SURE_EVERY == _SURE_EVERY - 1
    kind = _KINDS[rng.integers(len(_KINDS))]
    # With fewer defenders than exits, no game is won by walking to one exit each.
    team = int(rng.integers(1, min(defenders, exits - 1) + 1))
    for attempt in range(_ATTEMPTS):
        if attempt % 8 == 0:
            graph = kind(rng)
        steps = horizon or int(rng.integers(HORIZONS[0], HORIZONS[1] + 1))
        if scenario := _place(graph, team, int(rng.integers(team + 1, exits + 1)), steps, rng):
            drawn = Map(scenario)
            threats = drawn.board.run_distance[scenario.attacker_start] <= steps
            value = drawn.watches.shares[0, threats].min()
            if threats.sum() > team and value >= _LEAST_VALUE and (value == 1) == sure:
                return drawn
    raise ValueError("no random map fits these options; raise num_exits or change horizon")


def _place(graph: Graph, team: int, exits: int, horizon: int, rng: np.random.Generator) -> Any:
    edges, directed, positions = graph
    both = edges if directed else np.concatenate([edges, edges[:, ::-1]])
    size, nowhere = int(edges.max()) + 1, np.empty(0, np.int64)
    if np.bincount(both[:, 0]).max() > MOST_NEIGHBOURS:
        return None
    ways, start = adjacency(size, both), rng.choice(edges[:, 0], 1)
    run = distances(*ways, start, nowhere)
    near = np.flatnonzero((run >= 1) & (run <= rng.integers(2, horizon + 2)))
    posts = rng.choice(near, team)
    guard = distances(*ways, np.unique(posts), nowhere)
    fit = np.flatnonzero(
        (guard <= run) & (run >= min(rng.integers(2, 5), horizon)) & (run <= horizon)
    )
    if len(fit) < exits:
        return None
    where: Any = None if positions is None else dict(enumerate(map(tuple, positions.tolist())))
    streets = Streets.from_edges(edges.tolist(), directed, range(size), where)
    chosen = np.sort(rng.choice(fit, exits, replace=False))
    return Scenario(streets, int(start[0]), tuple(posts.tolist()), tuple(chosen.tolist()), horizon)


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
