import contextlib
import json
import os
import pickle

import msgpack
import numpy as np
import pytest
from flatland_levels import E, N, line, oddities, run, started, train
from hypothesis import given
from hypothesis import strategies as st

from covey.envs import make_game, parallel_env
from covey.envs.flatland import load_level, save_level, write_trajectory
from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.official_writer import official_pickle
from covey.envs.flatland.formats.pickles import Call
from covey.envs.flatland.trajectories import replay_trajectories

pytestmark = pytest.mark.xdist_group("flatland")

GRID = line()["grid"]
RULES = {"acceleration_delta": "1/4", "braking_delta": "-1/3", "penalties": {"collision_factor": 2}}


@pytest.fixture(scope="module")
def drawn():
    return load_level(oddities()).with_new_malfunctions(np.random.default_rng(0))


def refusal(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError) as error:
        load_level(path)
    assert str(error.value).startswith(f"{path}: ") and "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("name", ["level.json", "level.pkl"])
def test_a_saved_level_loads_as_it_was_and_is_never_overwritten(tmp_path, drawn, name):
    save_level(drawn, tmp_path / name)
    again = load_level(tmp_path / name)
    assert again.to_data() | {"malfunctions": 0} == drawn.to_data() | {"malfunctions": 0}
    schedules = [level.malfunctions.schedule(6, 90).tolist() for level in (drawn, again)]
    assert schedules[0] == schedules[1] != []
    with pytest.raises(ValueError, match="already exists"):
        save_level(drawn, tmp_path / name)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("source", [{"level": oddities()}, {"max_episode_steps": 40}])
def test_rules_are_saved_whole_or_the_format_is_refused(tmp_path, name, source):
    env = parallel_env("Flatland-v0", record=True, **source, **{name: RULES[name]})
    env.reset(seed=0)
    run(env)
    played = env.game_state.levels[0]
    for write in (
        lambda: save_level(played, tmp_path / "level.pkl"),
        lambda: write_trajectory(env, tmp_path / "run"),
    ):
        with pytest.raises(ValueError, match=f"cannot hold this level's {name}.*json"):
            write()
    assert not list(tmp_path.iterdir())
    save_level(played, tmp_path / "level.json")
    write_trajectory(env, tmp_path / "run", level_format="json")
    for path in (tmp_path / "level.json", tmp_path / "run/serialised_state/episode.json"):
        rules = started(path).game_state.levels[0].timetable.rules
        assert rules.changed() == [name] and rules.model_dump() == played.to_data()["rules"]
    (tmp_path / "run/serialised_state/._episode.pkl").write_bytes(b"\0\5\x16\7")
    (replay,) = replay_trajectories(tmp_path / "run")
    assert replay.steps == env.game_state.time[0] and not replay.differences


def test_the_rules_in_an_earlier_covey_pickle_are_read(tmp_path):
    saved = {"grid": GRID, "agents_static": [[(0, 1), E, (0, 6)]], "max_episode_steps": 9}
    (tmp_path / "level.pkl").write_bytes(pickle.dumps(saved | {"covey_rules": RULES}))
    assert load_level(tmp_path / "level.pkl").timetable.rules.changed() == list(RULES)


def test_an_option_changes_only_the_rule_or_penalty_that_it_names():
    env = started(oddities() | {"rules": RULES}, penalties={"cancellation_factor": 3})
    rules = env.game_state.levels[0].timetable.rules
    assert (rules.penalties.collision_factor, rules.penalties.cancellation_factor) == (2, 3)
    assert rules.changed() == list(RULES)


def test_what_an_operating_system_leaves_in_a_folder_is_no_level(tmp_path, drawn):
    save_level(drawn, tmp_path / "x.json")
    (tmp_path / "__MACOSX").mkdir()
    for name in ("._x.json", "._y.pkl", "__MACOSX/x.json", ".DS_Store"):
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    assert len(make_game("Flatland-v0", level=tmp_path).supply.levels) == 1


def test_options_carry_the_level_and_evaluation_uses_its_malfunctions(tmp_path, drawn):
    save_level(drawn, tmp_path / "level.pkl")
    game = make_game("Flatland-v0", level=tmp_path, max_episode_steps=70)
    (tmp_path / "level.pkl").unlink()
    options = json.loads(json.dumps(game.options.model_dump(mode="json", exclude_unset=True)))
    again = make_game("Flatland-v0", **options)
    assert again.supply.levels[0].to_data() == game.supply.levels[0].to_data()
    assert again.supply.horizon == 70
    assert again.for_evaluation().options.malfunctions == "file"
    for other in ({"malfunctions": "random"}, {"malfunction_interval": 9}):
        game = make_game("Flatland-v0", level=drawn, **other)
        assert game.for_evaluation() is game


def agent_of_2020():
    status = Call("flatland.envs.agent_utils", "RailAgentStatus", (0,))
    fields = (0, 1), E, E, (0, 6), False, {"speed": 0.33}, {}, 0, status, None, None, None
    return Call("flatland.envs.agent_utils", "Agent", fields)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("2020.pkl", pickles.dumps({"grid": GRID, "agents": [agent_of_2020()]})),
        *(
            (
                name,
                msgpack.packb(
                    {"grid": GRID, "agents_static": [[(0, 1), E, (0, 6), 0, {"speed": 1 / 3}, {}]]}
                ),
            )
            for name in ("2019.mpk", "2019.pkl")
        ),
    ],
    ids=["2020.pkl", "2019.mpk", "2019.pkl"],
)
def test_old_files_load_and_say_what_they_lack(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.warns(UserWarning, match="no time limit, so it is played for 264 steps"):
        assert run(started(tmp_path / name)) == ([0], [17])


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_values_are_read_in_every_protocol(tmp_path, protocol):
    agent = [np.array([0, 1]), np.int64(E), (np.int32(0), np.uint8(6))]
    saved = {"grid": np.array(GRID, np.uint16), "agents_static": [agent], "max_episode_steps": 9}
    (tmp_path / "level.pkl").write_bytes(pickle.dumps(saved, protocol))
    assert run(started(tmp_path / "level.pkl")) == ([0], [7])


def test_a_pickle_that_names_anything_else_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "mkdir" in refusal(tmp_path / "level.pkl", pickle.dumps({"grid": Trap()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut off or not a level"),
        (b"hello", "cut off or not a level"),
        (pickle.dumps([1, 2]), "no grid"),
        (pickle.dumps({"grid": 7}), "not laid out"),
        (pickle.dumps({"grid": [[0]] * 1001}), "limit of 1,000"),
        (pickle.dumps({"grid": GRID, "agents": [0] * 2001}), "limit of 2,000"),
        (pickle.dumps({"grid": GRID, "agents": [], "elapsed_steps": 3}), "mid-episode"),
        (
            pickle.dumps({"grid": GRID, "agents": [], "effects_generator": {"cls": "a.Storm"}}),
            "Storm",
        ),
        (b"\x80\x03}K\x01" + b"\x85" * 100_000 + b"K\x01s.", "nested too deeply"),
        (b"\x80\x03}K\x01" + b"q\x00h\x00\x86" * 60 + b"K\x01s.", "nested too deeply"),
        (b"\x80\x03K\x01r\xff\xff\xff\x7f.", "as no level does"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b".", "cut off"),
    ],
    ids=range(12),
)
def test_bad_files_are_refused(tmp_path, content, message):
    assert message in refusal(tmp_path / "level.pkl", content)


@given(st.floats(0, 0.999), st.integers(0, 255))
def test_a_cut_file_is_refused_and_a_damaged_one_is_refused_or_playable(tmp_path_factory, at, byte):
    whole, path = official_pickle(load_level(oddities())), tmp_path_factory.mktemp("f") / "a.pkl"
    cut = int(at * len(whole))
    assert "cut off" in refusal(path, whole[:cut])
    path.write_bytes(whole[:cut] + bytes([byte]) + whole[cut + 1 :])
    with contextlib.suppress(ValueError):
        run(started(path))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (line(train([0, 1, N], [0, 6])), "train 0 starts off the rails"),
        (line(train([5, 1, E], [0, 6])), "train 0 starts off the rails"),
        (line(train([0, 1, E], [3, 6])), "target off the rails"),
        (
            line(train([0, 1, E], [0, 6])) | {"grid": [[1025] * 3 + [0] + [1025] * 4]},
            "cannot reach",
        ),
        (line(train([0, 1, E], [0, 6], max_speed=0)), r"trains.0.max_speed: must be"),
        (line(train([0, 1, E], [0, 6], speed=1, max_speed=0.5)), "faster than"),
        (line(train([0, 1, E], [0, 6], colour="red")), "colour"),
        (line(train([0, 1, E], [0, 6]), level_free=[[4, 4]]), "off the map"),
        (line(train([0, 1, E], [0, 6]), steps=10**6), "max_episode_steps"),
        (line(train([0, 1, E], [0, 6])) | {"grid": [[0xFFFF] * 8]}, "turn round"),
        (line(train([0, 1, E], [0, 6])) | {"grid": [[1025], []]}, "differ in length"),
        (line(train([0, 1, E], [0, 6])) | {"grid": 5, "max_episode_steps": None}, "grid"),
        (line(train([0, 1, E], [0, 6])) | {"version": 4}, "upgrade covey"),
        (line(), "trains"),
        ({"edges": []}, "not a level"),
    ],
)
def test_bad_levels_are_refused(tmp_path, data, message):
    assert message in refusal(tmp_path / "level.json", json.dumps(data).encode())


def test_missing_sources_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        make_game("Flatland-v0", level=tmp_path / "absent.pkl")
    with pytest.raises(ValueError, match="holds no"):
        make_game("Flatland-v0", level=tmp_path)
    with pytest.raises(ValueError, match="not a level"):
        make_game("Flatland-v0", level=3)
