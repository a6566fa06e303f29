import functools
import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from covey.core.bots import Lineup, built_in_bots
from covey.envs import make_game
from covey.envs.pursuit.players.best_response import _share_out
from covey.envs.pursuit.solving.attacker_oracle import find_escapes, play_walks, start
from covey.envs.pursuit.solving.double_oracle import solve

pytestmark = pytest.mark.xdist_group("pursuit")


@pytest.mark.parametrize(
    ("scenario", "value"), [("grid7", 1), ("grid7_three", 0.5), ("grid7_open", 0.5), ("grid15", 1)]
)
def test_published_values(scenario, value):
    assert solve(make_game("Pursuit-v0", scenario=scenario).full, 600)[:2] == (value, value)


def small_game(seed, directed, horizon=3):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(9, 0.22, seed=seed, directed=directed)
    graph.add_edges_from([(0, 1), (1, 6), (0, 2), (2, 7), (0, 3), (3, 8), (4, 5)])
    places = {"attacker_start": 0, "exits": [6, 7, 8], "horizon": horizon}
    starts = rng.choice(range(1, 9), 1 + seed % 2).tolist()
    return graph, make_game("Pursuit-v0", scenario=graph, defender_starts=starts, **places).full


def every_walk(graph, horizon, walk=(0,)):
    if walk[-1] >= 6:
        yield walk
    elif len(walk) <= horizon:
        for node in {walk[-1], *graph[walk[-1]]}:
            yield from every_walk(graph, horizon, (*walk, node))


def brute_force_value(graph, starts, horizon):
    """From the rules alone: every set of walks that some way of defending stops."""
    walks = list(every_walk(graph, horizon))

    def largest(sets):
        sets = set(sets)
        return [one for one in sets if not any(one < other for other in sets)]

    def unions(options):
        return largest(frozenset().union(*parts) for parts in itertools.product(*options))

    @functools.cache
    def stoppable(history, post):
        onward = [w for w in walks if w[: len(history)] == history and w != history]
        found = []
        for target in {post, *graph[post]}:
            options = [
                [frozenset(w for w in onward if w[len(history)] == node)]
                if node == target
                else stoppable((*history, node), target)
                for node in {w[len(history)] for w in onward}
            ]
            found += unions(options)
        return largest(found)

    wins = np.array([[w in s for w in walks] for s in unions(stoppable((0,), p) for p in starts)])
    rows, columns = wins.shape
    limits = np.hstack([-1.0 * wins.T, np.ones((columns, 1))])
    return -linprog([0] * rows + [-1], limits, np.zeros(columns), [[1] * rows + [0]], [1]).fun


# In game 101, only a capture on the way stops two walks that part later. Brute force takes
# a minute on game 7.
@pytest.mark.parametrize("seed", [101, *range(1, 7), *range(8, 40)])
def test_it_agrees_with_brute_force(seed):
    graph, game = small_game(seed, directed=seed > 6)
    value = brute_force_value(graph, game.level.scenario.defender_starts, 3)
    assert solve(game, 600)[:2] == pytest.approx((value, value), abs=1e-6)


def test_one_defender_for_three_exits_wins_a_third():
    edges = [[a, e] for a in ("attacker", "post") for e in (1, 2, 3)]
    places = {"attacker_start": "attacker", "defender_starts": ["post"], "exits": [1, 2, 3]}
    solution = solve(
        make_game("Pursuit-v0", scenario={"edges": edges, "horizon": 1} | places).full, 60
    )
    assert solution[:2] == pytest.approx((1 / 3, 1 / 3))
    assert [chance for _, chance in solution.attack] == pytest.approx([1 / 3] * 3)


def test_out_of_time_it_gives_bounds_that_hold():
    solution = solve(make_game("Pursuit-v0", scenario="grid7_open").full, 1e-9)
    assert solution.lower <= 0.5 <= solution.upper and not solution.solved


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["random", "chase"]))
def test_the_tree_of_walks_finds_what_playing_each_walk_finds(seed, directed, player):
    graph, game = small_game(seed, directed, horizon=4)
    lineup, seeds = Lineup(built_in_bots(game, player)[:1]), np.arange(5, dtype=np.uint64)
    rng = np.random.default_rng(0)
    found = find_escapes(game, lineup, *start(game, lineup, seeds, seeds), 10**6, rng)
    expected = {}
    for walk in every_walk(graph, 4):
        padded = walk + walk[-1:] * (5 - len(walk))
        episodes = start(game, lineup, seeds, seeds)
        if (escaped := play_walks(game, lineup, *episodes, np.int32([padded] * 5))).any():
            expected[padded] = escaped.tolist()
    walks = map(tuple, found.walks.tolist())
    assert found.exhaustive and dict(zip(walks, found.escaped.tolist(), strict=True)) == expected


def test_each_plan_is_held_to_the_walks_that_the_other_misses():
    # The walks are stopped by: plan 0 only, plan 1 only, both, and neither.
    weights = _share_out(np.array([[1, 0, 1, 0], [0, 1, 1, 0]], bool), np.zeros(4))
    assert weights.argmax(axis=1).tolist() == [0, 1]
    assert weights[0, 3] > 5 * weights[1, 3]
