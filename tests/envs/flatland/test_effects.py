"""Malfunctions that depend on what trains do, and the competition's rewards."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from flatland_levels import E, line, oddities, run, started, train
from flatland_parity import ask_oracle, assert_equal, play_here, policy_actions

from covey.envs import Worlds, make_game
from covey.envs.flatland import effects, load_level, save_level, write_trajectory
from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.official_effects import CONDITIONAL, MODULE
from covey.envs.flatland.formats.official_writer import official_pickle
from covey.envs.flatland.malfunctions import RING
from covey.evaluation.flatland import replays
from covey.evaluation.replays import replay

pytestmark = pytest.mark.xdist_group("flatland")

ECML = {"rewards": "ECML2026Rewards"}
SHORT = {"min_duration": 2, "max_duration": 5}
AT_STATIONS = "IntermediateStopMalfunctionEffectsGenerator", {"malfunction_rate": 0.3, **SHORT}
ON_MAP = {"condition": f"{MODULE}.on_map_state_condition", "max_num_malfunctions": 6}
LIMITED = {
    "malfunction_rate": 0.02,
    "min_duration": 3,
    "max_duration": 3,
    "earliest_malfunction": 9,
}
CONDITIONALS = [(CONDITIONAL.rpartition(".")[2], LIMITED | more) for more in ({}, ON_MAP)]
STOPS = {"n_agents": 8, "n_cities": 3, "line_length": 3, "x_dim": 40, "seed": 3}
THEIRS = {
    "competition": {"effects": [AT_STATIONS], "malfunction_interval": 60},
    "used_before": {"effects": [AT_STATIONS], "malfunction_interval": 60, "steps_before": 70},
    "conditional": {"effects": [*CONDITIONALS, AT_STATIONS], "malfunction_interval": 0},
    # A source that never strikes still takes its ring from the shared generator.
    "idle_source": {"effects": [("MalfunctionEffectsGenerator", {})], "malfunction_interval": 30},
}
OURS = {
    "rate": 0.01,
    **SHORT,
    "effects": [{"rate": 0.4, **SHORT, "when": [{"state": "at_station"}]}],
}


def compare(episodes):
    answers = ask_oracle([job for job, _ in episodes])
    for ((_, job), ours), answer in zip(episodes, answers, strict=True):
        assert_equal(ours, answer, job["level"].name)
        assert answer["trace"][..., 5].any()


@pytest.mark.parametrize("name", THEIRS)
def test_every_step_is_equal_on_their_levels_and_after_saving_them_again(tmp_path, name):
    path, again = tmp_path / f"{name}.pkl", tmp_path / "again.pkl"
    ask_oracle([("generate", {"path": path, **STOPS, **THEIRS[name]})])
    save_level(level := load_level(path), again)
    save_level(level, tmp_path / "own.json")
    assert level.malfunctions.effects
    assert load_level(again).to_data() == load_level(tmp_path / "own.json").to_data()
    episodes = [play_here(path, policy, rules=ECML) for policy in ("random", "planned")]
    compare([*episodes, play_here(again, "noisy", rules={"rewards": "DelayRewards"})])


def test_their_engine_plays_the_luck_that_we_draw(tmp_path):
    level, episodes = load_level(oddities() | {"malfunctions": OURS}), []
    for seed in range(3):
        drawn = level.with_new_malfunctions(np.random.default_rng(seed))
        save_level(drawn, tmp_path / f"{seed}.pkl")
        episodes.append(play_here(tmp_path / f"{seed}.pkl", "noisy", seed, ECML))
    compare(episodes)


def test_a_ring_goes_round_to_its_first_slot():
    rings = [{"twister": 7, "looked": RING - 3}]
    luck = {"effects": [{"rate": 0.7}], "draws": {"twister": 1, "rings": rings}}
    env = started(line(train([0, 1, E], [0, 10]), malfunctions=luck), malfunctions="file")
    counts = []
    for _ in range(30):
        env.step({})
        counts.append(int(env.game_state.trains["malfunctions"][0, 0]))
    ring = np.roll(np.random.RandomState(7).random_sample(RING), 2)
    assert counts == np.cumsum(ring[:30] < 1 - np.exp(-0.7)).tolist()


def test_a_copy_has_the_same_luck_and_a_search_gets_other_luck():
    game = make_game("Flatland-v0", level=oddities() | {"malfunctions": OURS})
    state, rng = Worlds(game, 2, seed=0).state, np.random.default_rng(0)
    others = []
    for step in range(80):
        if step == 20:
            others = [game.restore(game.snapshot(state)), game.redraw(state, "trains", [1, 2])]
        actions = policy_actions(game, state, "noisy", rng)
        for own in (state, *others):
            game.step(own, actions)
    real, copied, imagined = (own.trains["malfunctions"].tolist() for own in (state, *others))
    assert real == copied != imagined and isinstance(state.luck, effects.Luck)


def test_options_replace_the_levels_own_source_or_remove_all():
    data = oddities() | {"malfunctions": OURS}
    (level,) = make_game("Flatland-v0", level=data, malfunction_interval=4).options.level
    assert [source.rate for source in level.malfunctions.sources] == [0.4, 0.25]
    run(env := started(data, malfunctions="none"), 4)
    assert not env.game_state.trains["malfunctions"].any()


def test_named_rewards_lie_under_the_penalties_that_are_given():
    for source in ({}, {"level": oddities()}):
        game = make_game("Flatland-v0", **source, **ECML, penalties={"collision_factor": 1})
        for own in (game, make_game("Flatland-v0", **game.options.resolved())):
            penalties = Worlds(own, 1).state.levels[0].timetable.rules.penalties
            assert (penalties.collision_factor, penalties.cancellation_factor) == (1, 5)
    with pytest.raises(ValueError, match="did you mean 'ecml2026'"):
        make_game("Flatland-v0", rewards="ecml26")


def saved_with(tmp_path, monkeypatch, **changes):
    dumps, path = pickles.dumps, tmp_path / "level.pkl"
    monkeypatch.setattr(pickles, "dumps", lambda saved: dumps(saved | changes))
    path.write_bytes(official_pickle(load_level(oddities())))
    return path


def test_a_record_of_field_names_means_no_malfunctions_as_in_flatland_rl(tmp_path, monkeypatch):
    names = "malfunction_rate", "min_duration", "max_duration"
    record = pickles.Call("flatland.envs.malfunction_generators", "MalfunctionProcessData", names)
    job, ours = play_here(saved_with(tmp_path, monkeypatch, malfunction=record), "noisy")
    assert_equal(ours, ask_oracle([job])[0], "old")


def test_a_users_own_condition_is_named_and_not_imported(tmp_path, monkeypatch):
    given = LIMITED | {"condition_pkg": "weather", "condition_cls": "at_night"}
    effect = {"cls": CONDITIONAL, "specs": {"kwargs": given}}
    with pytest.raises(ValueError, match="lacks the malfunction condition 'at_night'"):
        load_level(saved_with(tmp_path, monkeypatch, effects_generator=effect))


@pytest.mark.parametrize(
    ("malfunctions", "message"),
    [
        (OURS | {"draws": {"hits": [], "durations": 1}}, "a twister with effects"),
        ({"effects": [{"when": [{"state": "on_map", "cells": [[0, 0]]}]}]}, "takes cells"),
        ({"effects": [{"min_duration": 2}]}, "swap them"),
        ({"effects": [{}] * 21}, "at most 20"),
    ],
)
def test_bad_effects_are_refused(malfunctions, message):
    with pytest.raises(ValueError, match=message):
        load_level(oddities() | {"malfunctions": malfunctions})


def test_an_effect_that_their_files_cannot_hold_is_not_dropped(tmp_path):
    effect = {"rate": 1, "when": [{"state": "at_cells", "cells": [[0, 1]]}]}
    level = load_level(oddities() | {"malfunctions": {"effects": [effect]}})
    with pytest.raises(ValueError, match="cannot hold this level's effects"):
        save_level(level, tmp_path / "level.pkl")
    assert json.loads(json.dumps(pickle.loads(pickle.dumps(level)).to_data()))["version"] == 2


def test_a_trajectory_in_a_zip_is_replayed(tmp_path, monkeypatch):
    run(env := started(oddities() | {"malfunctions": OURS}, record=True))
    write_trajectory(env, tmp_path / "runs/one")
    packed = tmp_path / shutil.make_archive(tmp_path / "zips/a", "zip", tmp_path / "runs")
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("__MACOSX/one/event_logs/._a.tsv", "")
        archive.writestr("../outside", "")
    for path in (packed, packed.parent):
        found = replay([path])
        assert found["verified"] and [own["file"] for own in found["episodes"]] == [f"{packed}/one"]
    monkeypatch.setattr(replays, "MAX_UNPACKED", 1000)
    with pytest.raises(ValueError, match="unpacks to more than"):
        replay([packed])
    packed.write_bytes(packed.read_bytes()[:500])
    with pytest.raises(ValueError, match="not a whole zip"):
        replay([packed])
