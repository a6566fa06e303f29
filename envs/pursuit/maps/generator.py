"""Random grids, and starts and exits for graphs that come without them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.pursuit.options import PursuitOptions
from covey.envs.pursuit.rules.distances import FAR, adjacency, distances
from covey.envs.pursuit.rules.scenario import (
    MAX_DEFENDERS,
    MAX_EXITS,
    MAX_HORIZON,
    PLACES,
    Scenario,
    Streets,
)

#: In edges of a usual length, with exits and without.
DEFAULT_HORIZON, DEFAULT_CHASE = 30, 100
_ATTEMPTS = 200
_LISTED = re.compile(r"""\([^()]*\)|[^\s,;'"\[\]](?:[^,;'"\[\]]*[^\s,;'"\[\]])?""")


def place(streets: Streets, options: PursuitOptions, given: dict[str, Any]) -> Scenario:
    """A scenario with the `given` places, and the others drawn from `options.map_seed`.

    Exits lie at half the horizon or more from the attacker, and defenders within half of it.
    In a game without exits they may start anywhere that is not next to it.
    """
    rng = np.random.default_rng(options.map_seed)
    edges, times = streets.arrays()
    graph, no_exits = adjacency(len(streets.ids), edges, times), given.get("exits") == []
    usual = min(
        int(np.median(times)) * (DEFAULT_CHASE if no_exits else DEFAULT_HORIZON), MAX_HORIZON
    )
    exits = sorted(set(_numbers(streets, given.get("exits", []), "exit", MAX_EXITS)))
    if "attacker_start" in given:
        start = streets.number(given["attacker_start"], "attacker_start")
    else:
        start = _draw_start(streets, exits, given.get("horizon", usual), rng)
    distance = distances(*graph, np.array([start]), np.array(exits, np.int64))
    reachable = distance < FAR

    horizon = given.get("horizon", usual if no_exits else None)
    if horizon is None and exits:
        horizon = min(int(distance[exits].max(where=reachable[exits], initial=0)) + 2, MAX_HORIZON)
    elif horizon is None:
        horizon = min(int(distance[reachable].max()) + 1, usual)
    farthest = int(distance[distance <= horizon].max())
    if not exits and not no_exits:
        ring = np.flatnonzero((distance > farthest // 2) & (distance <= farthest))
        if not len(ring):
            if reachable.sum() > 1:
                raise ValueError(
                    "every edge from attacker_start is too long; raise weight_per_step or horizon"
                )
            raise ValueError("no edge leaves attacker_start; choose another")
        exits = sorted(rng.permutation(ring)[: options.num_exits].tolist())
    if "defender_starts" in given:
        defenders = _numbers(streets, given["defender_starts"], "defender start", MAX_DEFENDERS)
    else:
        defenders = _draw_defenders(distance, farthest, no_exits, options, rng)
    drawn = tuple(name for name in PLACES if name not in given)
    return Scenario(streets, start, tuple(defenders), tuple(exits), horizon, drawn)


def _numbers(streets: Streets, nodes: list[Any], role: str, most: int) -> list[int]:
    """GraphML has no lists, so one text that is no node's name may be several, as in "1, 9"."""
    if len(nodes) == 1 and isinstance(text := nodes[0], str) and streets.find(text) is None:
        is_numbers = re.fullmatch(r"[\d\s,;()\[\]]+", text) and text.count("(") < 2
        is_numbers = is_numbers and not isinstance(streets.ids[0], tuple)
        nodes = (re.findall(r"\d+", text) if is_numbers else _LISTED.findall(text)) or nodes
        if len(nodes) > most:
            raise ValueError(f"{len(nodes):,} {role}s pass the limit of {most}; give fewer")
    return [streets.number(node, role) for node in nodes]


def _draw_start(streets: Streets, exits: list[int], horizon: int, rng: np.random.Generator) -> int:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size, (edges, times) = len(streets.ids), streets.arrays()
    if exits:
        back = distances(
            *adjacency(size, edges[:, ::-1], times), np.array(exits), np.empty(0, np.int64)
        )
        farthest = back.max(where=back <= horizon, initial=0)
        fit = (back > farthest // 2) & (back <= farthest)
    else:
        # Street maps have one-way stubs at their rim, from which there is nowhere to go.
        matrix = coo_array((np.ones(len(edges)), edges.T), (size, size))
        part = connected_components(matrix, connection="strong")[1]
        has_way_out = np.isin(np.arange(size), edges[:, 0])
        fit = has_way_out & (part == np.bincount(part[has_way_out]).argmax())
    if not fit.any():
        raise ValueError("no node can reach an exit; choose other exits")
    return int(rng.choice(np.flatnonzero(fit)))


def _draw_defenders(
    distance: Array,
    farthest: int,
    anywhere: bool,
    options: PursuitOptions,
    rng: np.random.Generator,
) -> list[int]:
    count, clear = options.num_defenders, options.capture_distance + 2
    apart = (distance >= min(clear, farthest)) & (distance < FAR)
    near = np.flatnonzero(apart & (anywhere | (distance <= max(clear, farthest // 2))))
    if not len(near):  # long edges can skip that ring
        near = np.flatnonzero(distance == distance[apart].min())
    return rng.choice(near, count, replace=len(near) < count).tolist()


def grid_edges(cells: Array, sides: float, diagonals: float, rng: np.random.Generator) -> Array:
    """Each edge between neighbours among `cells` (height, width), with the chance of its kind."""
    kinds = [
        (cells[:, :-1], cells[:, 1:], sides),
        (cells[:-1], cells[1:], sides),
        (cells[:-1, :-1], cells[1:, 1:], diagonals),
        (cells[:-1, 1:], cells[1:, :-1], diagonals),
    ]
    return np.concatenate([np.stack([a, b], axis=-1)[rng.random(a.shape) < p] for a, b, p in kinds])


def random_grid(options: PursuitOptions, given: dict[str, Any]) -> Scenario:
    """A square grid with edges kept at random, the attacker in the middle and exits on the rim."""
    size = options.grid_size
    rng = np.random.default_rng(options.map_seed)
    cells = np.arange(size * size).reshape(size, size)
    rim = np.setdiff1d(cells, cells[1:-1, 1:-1])
    middle = int(cells[size // 2, size // 2])
    horizon = given.get("horizon", size)
    for _ in range(_ATTEMPTS):
        edges = grid_edges(cells, options.side_probability, options.diagonal_probability, rng)
        graph = adjacency(cells.size, np.concatenate([edges, edges[:, ::-1]]))
        distance = distances(*graph, np.array([middle]), np.empty(0, np.int64))
        near_rim = rim[distance[rim] <= horizon]
        if "exits" in given or len(near_rim) >= min(options.num_exits, len(rim) // 2):
            break
    else:
        raise ValueError(
            "no random grid let the attacker reach enough exits; "
            "raise side_probability or horizon, or lower num_exits"
        )
    positions: Any = {n + 1: (float(n % size), float(-(n // size))) for n in range(cells.size)}
    streets = Streets.from_edges((edges + 1).tolist(), False, positions, positions)
    exits = (rng.permutation(near_rim)[: options.num_exits] + 1).tolist()
    chosen = {"attacker_start": middle + 1, "exits": exits}
    chosen |= {} if given.get("exits") == [] else {"horizon": horizon}
    drawn = tuple(name for name in ("defender_starts", "exits") if name not in given)
    return replace(place(streets, options, chosen | given), drawn=drawn)
