"""The shipped player, on maps that it never met."""

import networkx as nx
import pytest

from covey.envs import make_game, parallel_env
from covey.envs.pursuit.maps.random_maps import random_maps
from covey.evaluation import evaluate
from covey.policies import PlayerSpec, load_player
from covey.policies.export import read_export, read_trained
from covey.policies.shipped import shipped_export


def test_it_is_small_and_says_what_made_it():
    folder = shipped_export(make_game("Pursuit-v0"))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 2**20
    trained = read_trained(folder)
    assert trained.made_by.command == "covey train pursuit_maps --minutes 10 --seed 0"
    assert trained.game.options.scenario == "random_maps"


@pytest.mark.parametrize("options", [{}, {"exits": []}])
def test_loading_it_draws_none_of_the_maps_that_it_learned_on(options):
    random_maps.cache_clear()
    trained = read_export(shipped_export(make_game("Pursuit-v0", **options)))
    assert "maps" not in vars(trained.game.unwrapped.level)


@pytest.mark.parametrize(("scenario", "value"), [("grid7", 1), ("grid7_three", 0.5)])
def test_its_worst_case_is_near_the_value(scenario, value):
    options = {"scenario": scenario}
    found = evaluate("Pursuit-v0", ["trained"], options=options, worst_case=True, games=2000)
    assert found["players"][0]["worst_case"] == pytest.approx(value, abs=0.07)


@pytest.mark.parametrize("search", [False, True])
def test_it_plays_a_larger_team_and_more_neighbours_than_it_learned(search):
    """Seven defenders share a hub of 24 spokes, and each must take another exit."""
    exits = list(range(1, 22, 3))
    graph = nx.compose(nx.star_graph(24), nx.star_graph([25, *exits]))
    places = {"attacker_start": 25, "defender_starts": [0] * 7, "exits": exits}
    options = {"scenario": graph, "horizon": 1} | places
    players = [PlayerSpec("trained", {"search": search}, name="trained"), "idle"]
    found = evaluate("Pursuit-v0", players, options=options, games=100)
    rates = {row["name"]: row["score"] for row in found["players"]}
    assert rates == {"trained": 1, "idle": 0}


@pytest.mark.parametrize("observation", ["vector", "choices"])
def test_it_plays_through_pettingzoo(observation):
    env = parallel_env("Pursuit-v0", scenario="grid15", observation=observation)
    player = load_player("trained", env)
    for seed in range(5):
        observations = env.reset(seed=seed)[0]
        player.reset(seed=seed)
        while env.agents:
            observations, rewards, *_ = env.step(player.act(observations))
        assert rewards["defender_0"] == 1


def test_without_exits_it_is_another_network_that_catches_about_as_soon_as_can_be():
    options = {"scenario": nx.grid_2d_graph(7, 9), "exits": [], "attacker_sees": True}
    options |= {"attacker_start": (3, 4), "defender_starts": [(0, 0), (0, 0)]}
    found = evaluate(
        "Pursuit-v0", ["trained", "optimal"], options=options, worst_case=True, games=50
    )
    trained, optimal = found["players"]
    assert trained["worst_case"] == 1
    assert trained["worst_case_steps"] <= 1.25 * optimal["worst_case_steps"]
    with pytest.raises(ValueError, match="this is the no-exits form"):
        load_player(shipped_export(make_game("Pursuit-v0")), parallel_env("Pursuit-v0", **options))
