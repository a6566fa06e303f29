import pytest

from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("pursuit")


def worst(player, games=400, **options):
    return evaluate("Pursuit-v0", options, [PlayerSpec(player)], games, 0, worst=True)["players"][0]


def test_it_says_how_it_looked():
    rows = [worst("cover", scenario=name) for name in ("grid7", "grid15")]
    assert [(row["worst_case"], row["method"]) for row in rows] == [
        (1, "every walk"),
        (1, "best-response search"),
    ]


@pytest.mark.parametrize("scenario", ["grid7_open", "grid15"])
def test_the_worst_walk_is_as_bad_when_played_as_a_fixed_route(scenario):
    row = worst("chase", scenario=scenario)
    entrants = [PlayerSpec("chase")]
    options = {"scenario": scenario, "attacker": row["worst_walk"]}
    (replayed,) = evaluate("Pursuit-v0", options, entrants, 400, 1)["players"]
    assert row["worst_case"] == pytest.approx(replayed["score"], abs=0.08)
    assert row["worst_case"] < 0.3 and row["score"] > 0.85


def test_it_finds_a_walk_that_must_wait():
    # A wandering defender ends up stuck off the way, so patience pays.
    edges = [["start", "gate"], ["gate", "exit"], ["post", "gate"], ["gate", "side"]]
    scenario = {"edges": edges, "directed": True, "attacker_start": "start", "exits": ["exit"]}
    row = worst("random", scenario=scenario | {"defender_starts": ["post"], "horizon": 9})
    assert row["worst_walk"][:3] == ["start"] * 3
    assert row["worst_case"] < row["score"]


def test_the_lowest_of_many_noisy_rates_is_measured_afresh():
    # The defender has four moves, so it stops each of the three walks one time in four.
    edges = [[hub, exit] for hub in ("start", "post") for exit in range(3)]
    scenario = {"edges": edges, "attacker_start": "start", "exits": [0, 1, 2], "horizon": 1}
    row = worst("random", 20_000, scenario=scenario | {"defender_starts": ["post"]})
    assert row["worst_case"] == pytest.approx(0.25, abs=0.01)


def test_an_attacker_is_judged_against_the_plan_that_stops_it_most():
    # One defender can wait at one of three exits, and so stops the likeliest walk.
    edges = [[hub, exit] for hub in ("start", "post") for exit in range(3)]
    scenario = {"edges": edges, "attacker_start": "start", "exits": [0, 1, 2], "horizon": 1}
    options = {"scenario": scenario | {"defender_starts": ["post"]}, "attacker": None}
    row = worst("random", 10_000, defenders="idle", **options)
    assert row["worst_case"] == pytest.approx(2 / 3, abs=0.02) and row["score"] == 1
    assert (row["worst_case_side"], row["method"]) == ("attacker", "integer program")
    assert worst("idle", defenders="idle", **options)["worst_case"] == 0
