"""Replay files in the forms that Kaggle has given them, and damaged ones."""

import gzip
import json

import pytest
import typer
from halite_games import play_here

from covey.cli.replay import replay as replay_command
from covey.envs import make_game
from covey.envs.halite import kaggle, read_replay, write_replay

pytestmark = pytest.mark.xdist_group("halite")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    configuration, _, frames = play_here("miner", 5, size=9, episode_steps=40, spawn_cost=200)
    write_replay(path := tmp_path_factory.mktemp("halite") / "game.json", configuration, frames)
    return path.read_text()


@pytest.fixture
def read(tmp_path):
    def read_(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "game.json").write_bytes(data)
        return read_replay(tmp_path / "game.json")

    return read_


def as_of_2020(record):
    del record["configuration"]["randomSeed"]
    record["rewards"] = [None] * 4
    for seat in (seat for frame in record["steps"] for seat in frame):
        del seat["observation"]["remainingOverageTime"]
        seat["action"] = seat["action"] or None
    return record


FORMS = {
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "encoded twice": lambda text: text,
    "both": lambda text: gzip.compress(json.dumps(text).encode()),
    "saved on Windows": lambda text: text.encode("utf-16"),
    "no seed, clocks or rewards": lambda text: as_of_2020(json.loads(text)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_game(text, read, form):
    replay, last = read(FORMS[form](text)), json.loads(text)["steps"][-1][0]["observation"]
    assert replay.difference is None and len(replay.actions) == 39
    assert json.dumps(kaggle.observation(replay.states, 39)) == json.dumps(last)


def test_a_record_may_end_early(text, read):
    record = json.loads(text)
    replay = read({"configuration": record["configuration"], "steps": record["steps"][:9]})
    assert replay.difference is None and len(replay.actions) == 8


CHANGES = {
    "step 20, halite on cell 7": ("steps", 20, 0, "observation", "halite", 7),
    "step 0 from randomSeed 5, halite on cell 0": ("steps", 0, 0, "observation", "halite", 0),
    "step 39, player 2, bank": ("steps", 39, 0, "observation", "players", 2, 0),
    "step 0 from randomSeed 5, player 1, ship '0-2'": (
        *("steps", 0, 0, "observation"),
        *("players", 1, 2, "0-2", 1),
    ),
    "step 11, player 3, reward": ("steps", 11, 3, "reward"),
    "final rewards, player 1": ("rewards", 1),
}


@pytest.mark.parametrize("where", CHANGES)
def test_one_changed_number_is_named(text, read, where):
    part = record = json.loads(text)
    *path, last = CHANGES[where]
    for key in path:
        part = part[key]
    part[last] += 0.001
    assert read(record).difference.startswith(f"{where}: the record has")


def test_verify_exits_with_one_on_a_difference(text, tmp_path, capsys):
    (tmp_path / "true.json").write_text(text)
    replay_command([tmp_path], verify=True)
    assert "verified" in capsys.readouterr().out
    (tmp_path / "false.json").write_text(text.replace('"NORTH"', '"SOUTH"', 1))
    with pytest.raises(typer.Exit) as stop:
        replay_command([tmp_path], verify=True)
    assert stop.value.exit_code == 1 and "differ, first at step" in capsys.readouterr().out


def with_steps(text, change):
    record = json.loads(text)
    return record | {"steps": [change(frame) for frame in record["steps"]]}


DAMAGE = {
    "cut off, or not JSON": lambda text: text[:-900].encode(),
    "cut off.*end-of-stream": lambda text: gzip.compress(text.encode())[:-50],
    "a replay of 'connectx'": lambda text: json.loads(text) | {"name": "connectx"},
    "no 'steps'": lambda text: [1, 2],
    "holds no steps": lambda text: json.loads(text) | {"steps": []},
    "1, 2 or 4 players": lambda text: with_steps(text, lambda frame: frame[:3]),
    "lacks a player's observation": lambda text: with_steps(text, lambda frame: [*frame[:3], {}]),
    "81 cells": lambda text: text.replace('"size":9', '"size":21'),
    "setting 'size'": lambda text: text.replace('"size":9', '"size":100000'),
    "off the board": lambda text: text.replace('"0-1":[20,', '"0-1":[81,', 1),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_file_is_one_line(text, read, message):
    with pytest.raises(ValueError, match=f"game.json: .*{message}") as error:
        read(DAMAGE[message](text))
    assert "\n" not in str(error.value)


def test_kaggles_actions_go_both_ways(text, read):
    replay, frames = read(text), json.loads(text)["steps"]
    for step, actions in enumerate(replay.actions):
        recorded = [seat["action"] for seat in frames[step + 1]]
        assert kaggle.actions_to(replay.states, step, actions) == recorded


def test_kaggles_formats_are_refused_for_another_game():
    with pytest.raises(ValueError, match="not Pursuit-v0"):
        kaggle.halite_of(make_game("Pursuit-v0"))
