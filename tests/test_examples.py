"""Runs each file of examples/ as a user would, but for fewer iterations."""

import ast
import importlib
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(ray_running, registering, tmp_path, monkeypatch):
    def run_(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, "1"])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_is_short_and_uses_public_names(path):
    text = path.read_text(encoding="utf-8")
    assert len(text.splitlines()) < (80 if path.name == "own_algorithm.py" else 60)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("covey"):
            public = importlib.import_module(node.module).__all__
            assert node.module.count(".") == 1 or node.module == "covey.envs.flatland"
            assert {a.name for a in node.names} <= set(public)


def test_shaped_rewards(run):
    scores = {p["name"]: p["score"] for p in run("shaped_rewards.py")["results"]["players"]}
    assert len(scores) == 3 and all(0 < score <= 1 for score in scores.values())


def test_new_game(run):
    players = run("new_game.py")["results"]["players"]
    assert max(players, key=lambda player: player["score"])["name"] == "search"


def test_own_network(run, capfd):
    run("own_network.py")
    assert "attention" in capfd.readouterr().out


def test_own_algorithm(run, tmp_path):
    players = run("own_algorithm.py")["results"]["players"]
    assert {player["name"] for player in players} == {"awr", "random"}
    assert (tmp_path / "awr" / "manifest.json").is_file()


def test_own_observation(run):
    results = run("own_observation.py")["results"]
    assert results["wrappers"] == ["Junction"] and len(results["players"]) == 3
