import collections

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.pursuit.level import level_of
from covey.envs.pursuit.players.attackers import WINDOW, ExitRecord
from covey.envs.pursuit.rules import routes
from covey.evaluation.matches import episode_seeds, play
from covey.policies.players import load_bots


def line(attacker, defenders, exits, horizon=4):
    scenario = {"edges": [[n, n + 1] for n in range(1, 6)], "attacker_start": attacker}
    scenario |= {"defender_starts": defenders, "exits": exits, "horizon": horizon}
    env = parallel_env("Pursuit-v0", scenario=scenario, attacker=None)
    env.reset(seed=0)
    return env


LEFT, STAY, RIGHT = 0, 1, 2


def test_swapping_along_an_edge_is_no_capture():
    env = line(3, [4], [6])
    _, rewards, terminated, _, _ = env.step({"attacker": RIGHT, "defender_0": LEFT})
    assert not any(terminated.values()) and not any(rewards.values())


def test_capture_on_an_exit_beats_escape():
    _, rewards, terminated, _, _ = line(3, [5], [4]).step({"attacker": RIGHT, "defender_0": LEFT})
    assert rewards == {"defender_0": 1, "attacker": -1} and all(terminated.values())


def test_escape_on_the_last_step_beats_the_horizon():
    _, rewards, *_ = line(3, [5], [4], horizon=1).step({"attacker": RIGHT, "defender_0": STAY})
    assert rewards == {"defender_0": 0, "attacker": 0}


def test_the_horizon_is_a_termination_and_a_win():
    env = line(3, [5], [4], horizon=1)
    _, rewards, terminated, truncated, _ = env.step({"attacker": STAY, "defender_0": STAY})
    assert rewards["defender_0"] == 1 and all(terminated.values()) and not any(truncated.values())
    with pytest.raises(ValueError, match="episode is over"):
        env.step({})


def test_a_missing_action_or_unknown_agent_is_named():
    with pytest.raises(ValueError, match="no action for attacker"):
        line(3, [5], [4]).step({"defender_0": STAY})
    with pytest.raises(ValueError, match="did you mean 'defender_0'"):
        line(3, [5], [4]).step({"defender0": STAY})


def random_game(seed, directed, **options):
    graph = nx.gnp_random_graph(10, 0.3, seed=seed, directed=directed)
    graph.add_edges_from(nx.utils.pairwise(range(10), cyclic=True))
    game = make_game("Pursuit-v0", scenario=graph, map_seed=seed, num_exits=2, **options)
    return graph, game, game.full.level.scenario


@given(st.integers(0, 10**6), st.booleans())
def test_the_kernel_follows_the_rule_book(seed, directed):
    graph, game, scenario = random_game(seed, directed, attacker=None, num_defenders=2, horizon=5)
    worlds, rng = Worlds(game, 1, seed), np.random.default_rng(seed)
    nodes = [*scenario.defender_starts, scenario.attacker_start]
    for time in range(1, 6):
        options = [sorted({node, *graph[node]}) for node in nodes]
        assert worlds.legal()[0, :, 0].sum(axis=1).tolist() == [len(o) for o in options]
        actions = rng.integers(game.choices, size=3)
        nodes = [o[a] if a < len(o) else n for n, o, a in zip(nodes, options, actions, strict=True)]
        rewards, ended = worlds.step(actions[None])
        assert [*worlds.state.defenders[0], worlds.state.trail[0, time]] == nodes
        caught, on_exit = nodes[2] in nodes[:2], nodes[2] in scenario.exits
        assert len(ended) == (caught or on_exit or time == 5)
        win = caught or (not on_exit and time == 5)
        assert rewards[0].tolist() == [win, win, -win]
        if len(ended):
            break


def all_routes(graph, scenario):
    paths = nx.all_simple_paths(graph, scenario.attacker_start, scenario.exits, scenario.horizon)
    return {tuple(path) for path in paths if not set(path[:-1]) & set(scenario.exits)}


def planned(state):
    return [tuple(dict.fromkeys(route)) for route in state.memories[0].routes.tolist()]


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_routes_are_the_simple_paths_whether_listed_or_searched(seed, directed, listed):
    level_of.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "MAX_LISTED_NODES", 10**5 * listed)
        graph, game, scenario = random_game(seed, directed, horizon=4)
        drawn = set(planned(Worlds(game, 5000, seed).state))
    level_of.cache_clear()
    assert drawn == all_routes(graph, scenario)


def test_listed_routes_are_drawn_uniformly():
    counts = collections.Counter(planned(Worlds(make_game("Pursuit-v0"), 64_000, 0).state))
    assert len(counts) == 64
    assert min(counts.values()) > 880 and max(counts.values()) < 1120


def test_a_large_grid_needs_no_list_of_routes():
    game = make_game(
        "Pursuit-v0", scenario="random_grid", grid_size=60, side_probability=1, horizon=80
    )
    board = game.full.board
    assert len(game.full.level.routes.nodes) == 0
    drawn = planned(Worlds(game, 200, 0).state)
    assert len(set(drawn)) == 200
    for route in drawn:
        assert (board.exit_number[list(route)] >= 0).tolist() == [False] * (len(route) - 1) + [True]
        assert all(b in board.moves[a] for a, b in nx.utils.pairwise(route))


@pytest.mark.parametrize("attacker", ["random", "adaptive", [25, 24, 16, 10, 3, 4]])
def test_a_redraw_keeps_the_history_and_forgets_the_plan(attacker):
    game = make_game("Pursuit-v0", attacker=attacker)
    worlds = Worlds(game, 200, seed=0)
    worlds.step(np.zeros((200, 4), int))
    other = game.redraw(worlds.state, "defenders", np.arange(200) + 10**6)
    redrawn = [game.redraw(state, "defenders", np.arange(200)) for state in (worlds.state, other)]
    assert planned(redrawn[0]) == planned(redrawn[1]) != planned(worlds.state)
    assert [route[:2] for route in planned(other)] == [r[:2] for r in planned(worlds.state)]


def test_the_attackers_redraw_moves_the_defenders_but_never_onto_it():
    game = make_game("Pursuit-v0", attacker=None)
    worlds = Worlds(game, 300, seed=0)
    worlds.step(np.zeros((300, 5), int))
    redrawn = game.redraw(worlds.state, "attacker", np.arange(300))
    assert len(np.unique(redrawn.defenders, axis=0)) > 50
    assert (redrawn.defenders != redrawn.trail[:, 1:2]).all()


def win_rate(player, **options):
    game = make_game("Pursuit-v0", **options)
    return play(game, load_bots(player, game), episode_seeds(0, 2000)).scores.mean()


def test_scripted_defenders_rank_as_published():
    assert win_rate("random") == pytest.approx(0.38, abs=0.04)
    assert win_rate("chase") == pytest.approx(0.88, abs=0.04)
    assert win_rate("cover") == win_rate("cover", scenario="grid15") == 1


def test_a_fixed_route_may_wait():
    env = parallel_env("Pursuit-v0", attacker=[25, 25, 33, 33, 40, 48], defender_starts=[5])
    env.reset(seed=0)
    while env.agents:
        env.step({"defender_0": 0})
    ids = env.game.full.level.scenario.streets.ids
    assert [ids[node] for node in env.game_state.inner.trail[0, :6]] == [25, 25, 33, 33, 40, 48]


def test_the_adaptive_attacker_finds_the_open_exit():
    star = {"edges": [[0, n] for n in range(1, 5)], "attacker_start": 0, "exits": [1, 2, 3, 4]}
    scenario = star | {"defender_starts": [1, 2, 3], "horizon": 1}
    game = make_game("Pursuit-v0", scenario=scenario, attacker="adaptive")
    scores = play(game, load_bots("idle", game), episode_seeds(0, 3000)).scores
    assert scores[:100].mean() > 0.5 and scores[-1000:].mean() < 0.1
    assert len(game.experience.recent) == WINDOW
    assert game.experience.picks.sum() == pytest.approx(300, abs=60)


def test_merging_counts_each_episode_and_pick_once():
    runners = [ExitRecord(np.ones(2, bool)) for _ in range(2)]
    for _ in range(2):
        for number, record in enumerate(runners):
            record.add(np.full(400, number), np.full(400, number))
            record.picks[number] += 5
        merged = runners[0].merge_states([record.get_state() for record in runners])
        for record in runners:
            record.set_state(merged)
    assert runners[0].picks.tolist() == [11, 11]
    assert np.bincount(runners[1].recent[:, 0]).tolist() == [500, 500]
    assert runners[1].escape_rates().tolist() == [0, 1]


def test_the_observation_is_as_documented():
    env = line(3, [5, 2], [1, 6], horizon=3)
    observations, *_ = env.step({"attacker": RIGHT, "defender_0": RIGHT, "defender_1": STAY})
    expected = [
        *np.array([1, 2, 3]) / 6,  # destinations
        *np.array([2, 6]) / 6,  # itself, then its team
        *np.array([4, 3, 0, 0]) / 6,  # the attacker's history
        1 / 3,  # time
        *(0, 1 / 4),  # steps to spare: exit 1 is out of reach
        *(0, 2 / 3),  # the attacker's distance
        *(0, 0),  # left to this defender
        *(0, -0.6),  # its lead
        *(0, 1),  # its team-mate's
        *(0, -1, 0, 0, 0, 0, 0, 1, 1),  # each move's gain on each exit, and whether they may meet
    ]
    np.testing.assert_allclose(observations["defender_1"]["observation"], expected, atol=1e-6)
