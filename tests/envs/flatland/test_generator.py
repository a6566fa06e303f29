import numpy as np
import pytest
from flatland_levels import oddities
from flatland_parity import ask_oracle
from hypothesis import given
from hypothesis import strategies as st

from covey.cli.arguments import parse_pairs
from covey.envs import Worlds, make_game
from covey.envs.flatland import Level
from covey.envs.flatland.options import PRESETS
from covey.envs.flatland.rail import DIAMOND_CROSSING, NOWHERE

pytestmark = pytest.mark.xdist_group("flatland")


def levels(count, seed=0, **options):
    return list(Worlds(make_game("Flatland-v0", **options), count, seed=seed).state.levels)


@pytest.fixture(scope="module")
def real_pieces():
    return set(ask_oracle([("pieces", {})])[0]["pieces"].tolist())


def assert_valid(level, real_pieces):
    places = level.rail.places
    assert set(np.unique(level.rail.grid).tolist()) <= real_pieces
    assert (places["exits"] > 0).all()
    assert ((level.rail.neighbours != NOWHERE).sum(axis=1) == places["exits"]).all()
    assert (level.rail.grid[tuple(level.rail.level_free.T)] == DIAMOND_CROSSING).all()
    assert Level.from_data(level.to_data()).to_data() == level.to_data()


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_makes_valid_levels_that_can_be_run_on_time(real_pieces, preset):
    (level,) = levels(1, preset=preset)
    settings, timetable = PRESETS[preset], level.timetable
    assert_valid(level, real_pieces)
    assert level.trains == settings["n_agents"]
    assert level.rail.grid.shape == (settings["y_dim"], settings["x_dim"])
    trains = timetable.services
    running = timetable.distances[trains["goal"], trains["start"]] * timetable.unit
    assert (
        trains["earliest_departure"] + running / trains["speed"] < trains["latest_arrival"]
    ).all()
    assert (trains["latest_arrival"] <= level.horizon).all()


@given(
    st.fixed_dictionaries(
        {
            "x_dim": st.integers(30, 60),
            "y_dim": st.integers(30, 60),
            "n_cities": st.integers(3, 4),
            "max_rail_pairs_in_city": st.integers(1, 4),
            "max_rails_between_cities": st.integers(1, 5),
            "line_length": st.integers(2, 3),
            "grid_mode": st.booleans(),
            "p_level_free": st.sampled_from([0, 0.5]),
        }
    ),
    st.integers(0, 1000),
)
def test_any_settings_that_fit_make_valid_levels(real_pieces, settings, seed):
    (level,) = levels(1, seed, **settings)
    assert_valid(level, real_pieces)
    assert len(level.timetable.stops) == 2 * 7 * (settings["line_length"] - 2)


@pytest.mark.parametrize("options", [{"regenerate_rail": False}, {"level": oddities()}])
def test_a_hundred_new_timetables_leave_the_rail_unchanged(options):
    game = make_game("Flatland-v0", regenerate_schedule=True, **options)
    worlds = Worlds(game, 1, seed=0)
    first, timetables = worlds.state.levels[0].to_data(), set()
    for _ in range(100):
        worlds.reset()
        data = worlds.state.levels[0].to_data()
        assert (data["grid"], data["level_free"]) == (first["grid"], first["level_free"])
        timetables.add(repr(data["trains"]))
    assert len(timetables) > 50
    assert Level.from_data(data).to_data() == data


def test_what_is_not_regenerated_follows_the_level_seed():
    def distinct(key, *lists):
        return len({repr(level.to_data()[key]) for some in lists for level in some})

    fixed = [levels(3, seed, regenerate_schedule=False, malfunction_interval=9) for seed in (0, 1)]
    assert [distinct(key, *fixed) for key in ("grid", "trains", "malfunctions")] == [1, 1, 6]
    assert distinct("grid", fixed[0], levels(1, regenerate_schedule=False, level_seed=1)) == 2
    assert distinct("grid", levels(5)) == 5


def test_levels_are_like_flatland_rls(tmp_path):
    def figures(some):
        rows = []
        for level in some:
            trains, places = level.timetable.services, level.rail.places
            route = level.timetable.distances[trains["goal"], trains["start"]].mean()
            rows.append([route, (places["exits"] > 1).mean(), level.horizon])
        return np.mean(rows, axis=0)

    settings = PRESETS["Test_02"] | {"max_rail_pairs_in_city": 2}
    ask_oracle(
        [("generate", {"path": tmp_path / f"{n}.pkl", "seed": n, **settings}) for n in range(30)]
    )
    theirs = make_game("Flatland-v0", level=tmp_path).supply.levels
    assert figures(levels(200, **settings)) == pytest.approx(figures(theirs), rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_cities": 5}, "too many for a 30x30 map"),
        ({"x_dim": 5000}, "x_dim.*1000"),
        ({"n_agents": 10**6}, "n_agents.*2000"),
        ({"line_length": 3}, "needs as many cities"),
        ({"preset": "Test_15"}, "unknown preset"),
        ({"speed_ratios": {1: 0.5}}, "add up to 1"),
        ({"speed_ratios": {2: 1}}, "at most 1"),
        ({"speed_ratios": {"1e999999999": 1}}, "give a number"),
        ({"acceleration_delta": 0}, "not 0"),
        ({"malfunctions": "file"}, "needs a file"),
        ({"malfunction_duration_min": 60}, "lower it"),
        ({"regenerate_rail": True, "regenerate_schedule": False}, "needs a new timetable"),
        ({"preset": "Test_14", "x_dim": 900, "observation": "global"}, "over 2 GB"),
        ({"level": oddities(), "n_agents": 3}, "for generated levels"),
        ({"level": oddities(), "malfunctions": "file"}, "no random state"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message) as error:
        make_game("Flatland-v0", **options)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "Test_02", "x_dim": 31, "penalties": {"collision_factor": 2}},
        {"level": oddities() | {"rules": {"braking_delta": "-1/3"}}, "max_episode_steps": 70},
    ],
)
def test_resolved_options_make_the_same_levels(options):
    resolved = make_game("Flatland-v0", **options).options.resolved()
    assert resolved["tree_depth"] == 2
    assert levels(1, **resolved)[0].to_data() == levels(1, **options)[0].to_data()


def test_none_from_the_command_line_means_none():
    game = make_game("Flatland-v0", **parse_pairs(["observation=none", "malfunctions=none"]))
    assert (game.options.observation, game.options.malfunctions) == ("none", "none")
