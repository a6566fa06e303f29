"""`observation="booking"` and `reward="booking"`, for policies that steer behind the guard."""

import numpy as np
import pytest
from flatland_levels import E, line, train
from untrained import exported, policy_set

from covey.envs import Worlds, check_game, make_game
from covey.envs.flatland.robust import steering
from covey.envs.flatland.routes import BEST_ROUTE, HALT
from covey.evaluation import evaluate

pytestmark = pytest.mark.xdist_group("flatland")

ID = "FlatlandRobust-v1"
STEERED = {"observation": "booking", "reward": "booking", "actions": "routes", "ask": "choices"}
SMALL = {"n_agents": 12, "x_dim": 24, "y_dim": 24, "malfunction_interval": 60}


def played(game, policy, count):
    worlds = Worlds(game, count, seed=0)
    while not worlds.over.all():
        worlds.step(policy(worlds.observe()["trains"]))
    return worlds


def test_it_is_a_sound_game():
    check_game(ID, **STEERED, **SMALL, max_episode_steps=60)


@pytest.mark.parametrize(("due", "gain"), [(40, -9), (0, 1)])
def test_letting_a_departure_pass_pays_its_lateness_less_the_cancellation(due, gain):
    """Nine cells cost 9 to cancel. The train would arrive in step 10."""
    level = line(train([0, 1, E], [0, 9], latest_arrival=due))
    worlds = Worlds(make_game(ID, level=level, **STEERED), 1)
    assert worlds.step([[BEST_ROUTE]])[0] == 0
    seen = worlds.observe()["trains"][0, 0]
    assert seen[[steering.BOOKED, steering.DUE, steering.ON_MAP]].tolist() == [1, 1, 0]
    assert seen[steering.LOSS] == pytest.approx(gain / (abs(gain) + 50))
    assert 50 * worlds.step([[HALT]])[0] == pytest.approx(gain)
    assert worlds.observe()["trains"][0, 0, [steering.BOOKED, steering.LET_PASS]].tolist() == [0, 1]


def test_a_trains_return_differs_from_its_official_one_by_what_no_action_changes():
    game, rng = make_game(ID, **STEERED, **SMALL), np.random.default_rng(0)
    first, second = (
        played(game, lambda seen, p=p: rng.choice(3, seen.shape[:2], p=p), 4)
        for p in ([1, 0, 0], [0.6, 0.3, 0.1])
    )
    official = first.state.trains["score"] - second.state.trains["score"]
    assert official.any() and 50 * (first.returns - second.returns) == pytest.approx(official)


def test_a_rule_that_reads_the_booking_beats_shortest_routes():
    def cancels(seen):
        too_late = (seen[..., steering.LOSS] > 0) | (seen[..., steering.LET_PASS] == 1)
        return HALT * (too_late & (seen[..., steering.ON_MAP] == 0))

    game = make_game(ID, preset="Test_04", **STEERED)
    policies = cancels, lambda seen: np.zeros(seen.shape[:2], int)
    own, plain = (game.metrics(played(game, p, 8).state)["normalized_reward"] for p in policies)
    assert (own - plain).mean() > 0.005


def test_an_export_plays_alike_with_and_without_the_environments_guard(tmp_path):
    path = exported(policy_set(make_game(ID, **STEERED, **SMALL)), tmp_path)
    rows = [
        evaluate(id, [path], games=3, options=SMALL)["players"][0] for id in (ID, "Flatland-v0")
    ]
    assert rows[0]["score"] == rows[1]["score"] and rows[0]["arrived"] > 0


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("FlatlandRobust-v0", {"observation": "booking"}, "needs guard='booked'"),
        (ID, {"reward": "booking", "guard": "timed"}, "reward='booking' needs guard='booked'"),
        ("FlatlandMeta-v0", {"reward": "booking", "guard": "booked"}, "option 'reward'"),
        ("Flatland-v0", {"observation": "booking"}, "option 'observation'"),
    ],
)
def test_a_game_without_bookings_refuses_them(id, options, message):
    with pytest.raises(ValueError, match=message):
        make_game(id, **options)
