"""covey against live flatland-rl, on levels that each of them makes."""

import subprocess
import sys
from pathlib import Path

import flatland_parity
import numpy as np
import pytest
from flatland_levels import oddities
from flatland_parity import VIEWS, ask_oracle, assert_equal, play_here, policy_actions

from covey.envs import Worlds, make_game
from covey.envs.flatland import load_level, save_level, write_trajectory
from covey.envs.flatland.trajectories import replay_trajectories

pytestmark = pytest.mark.xdist_group("flatland")

OFTEN = {"malfunction_interval": 40, "malfunction_duration_min": 1, "malfunction_duration_max": 6}
SMALL = {"n_agents": 8, "n_cities": 3, "max_rail_pairs_in_city": 2}
THEIRS = {
    "round_2": SMALL | {"n_agents": 20, "y_dim": 35},
    "breaking": SMALL | OFTEN | {"n_agents": 15},
    "stops": SMALL | OFTEN | {"line_length": 3, "x_dim": 40},
    "bridges": SMALL | {"n_agents": 25, "n_cities": 6, "x_dim": 45, "y_dim": 40, "p_level_free": 1},
    "odd_speeds": SMALL | {"speed_ratios": {0.75: 0.4, 0.6: 0.3, 0.21: 0.3}, "grid_mode": True},
    "used_before": SMALL | OFTEN | {"steps_before": 60},
}
GENTLE = {
    "acceleration_delta": "1/5",
    "braking_delta": "-1/3",
    "penalties": {
        "collision_factor": 2.5,
        "cancellation_factor": 3,
        "cancellation_time_buffer": 4,
        "target_not_reached_minimum_penalty": 7,
        "intermediate_not_served_penalty": 11,
    },
}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp("levels") / f"{name}.pkl" for name in THEIRS}
    ask_oracle([("generate", {"path": paths[k], "seed": 3, **v}) for k, v in THEIRS.items()])
    return paths


def compare(episodes):
    answers = ask_oracle([job for job, _ in episodes])
    for ((_, job), ours), answer in zip(episodes, answers, strict=True):
        assert_equal(ours, answer, job["level"].name)
    return answers


def test_every_step_is_equal_on_their_levels(theirs):
    assert len(load_level(theirs["bridges"]).rail.level_free)
    assert len(load_level(theirs["stops"]).timetable.stops)
    styles = [("random", None), ("sensible", None), ("noisy", None), ("noisy", GENTLE)]
    episodes = [play_here(path, p, rules=rules) for path in theirs.values() for p, rules in styles]
    states = np.concatenate([answer["trace"][..., 3].ravel() for answer in compare(episodes)])
    assert set(states) == set(range(7))


def test_what_else_flatland_rl_saves_with_a_level_is_ignored(theirs, tmp_path):
    path = tmp_path / "extras.pkl"
    ask_oracle([("generate_with_extras", {"path": path, "seed": 3, **THEIRS["stops"]})])
    assert b"OrderedSet" in path.read_bytes()
    assert load_level(path).to_data() == load_level(theirs["stops"]).to_data()


def test_observations_are_equal(theirs):
    answers = compare(
        [
            play_here(theirs["breaking"], "sensible", views=list(VIEWS), every=15),
            play_here(theirs["bridges"], "noisy", views=["raw_tree", "tree"], every=60, depth=3),
            play_here(theirs["odd_speeds"], "sensible", views=["conflicts"], every=9, depth=1),
        ]
    )
    conflicts = {kind: answers[0][kind][..., 3 : 6 * 21 : 6] for kind in ("raw_tree", "conflicts")}
    assert not (np.isfinite(conflicts["raw_tree"]) & (conflicts["raw_tree"] > 0)).any()
    assert (np.isfinite(conflicts["conflicts"]) & (conflicts["conflicts"] > 0)).any()


def test_odd_track_is_played_and_seen_alike(tmp_path):
    level, episodes = load_level(oddities()), []
    for seed in range(24):
        save_level(
            level.with_new_malfunctions(np.random.default_rng(seed)), tmp_path / f"{seed}.pkl"
        )
        policy, rules = ("random", "noisy", "sensible")[seed % 3], (None, GENTLE)[seed % 2]
        views = ["raw_tree", "conflicts", "tree"]
        episodes.append(play_here(tmp_path / f"{seed}.pkl", policy, seed, rules, views, 10, 3))
    compare(episodes)


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "Test_02", "line_length": 3, "p_level_free": 0.5, **OFTEN},
        {"actions": "routes", "ask": "choices", "reward": "dense"},
    ],
)
def test_their_evaluator_accepts_our_episodes_on_our_levels(tmp_path, options):
    game, rng = make_game("Flatland-v0", record=True, **options), np.random.default_rng(0)
    worlds = Worlds(game, 2, seed=0)
    while not game.over(worlds.state).all():
        worlds.step(policy_actions(game, worlds.state, "noisy", rng) % game.choices)
    write_trajectory(worlds.state, tmp_path / "run", "ours", world=1)
    (answer,) = ask_oracle([("evaluate", {"folder": tmp_path / "run", "episode": "ours"})])
    assert answer["steps"] == worlds.lengths[1]
    assert not replay_trajectories(tmp_path / "run")[0].differences


@pytest.mark.parametrize(
    ("rewards", "named"), [("DefaultRewards", None), ("BaseECML2026Rewards", "ecml2026")]
)
def test_we_accept_their_trajectories(tmp_path, rewards, named):
    settings = {"folder": tmp_path / "run", "seed": 1, "rewards": rewards}
    ask_oracle([("record", settings | THEIRS["stops"])])
    (replay,) = replay_trajectories(tmp_path / "run")
    assert replay.steps > 50 and replay.metrics["malfunctions"] > 0
    assert not replay.differences and replay.rewards == named


@pytest.mark.slow
def test_a_live_environment_is_taken_with_its_rules_and_driven_as_covey_is():
    script = Path(flatland_parity.__file__).with_name("flatland_live.py")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
