"""Follows the tutorials that have files and commands. tests/test_manual.py runs plain snippets."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from playing import covey
from submissions import write

TUTORIALS = Path(__file__).parent.parent / "docs" / "tutorials"
#: A file to save, or a command, which is meant to exit with 1 if an `||` follows it.
STEP = re.compile(r'```python title="(.*?)"\n((?s:.*?))```|^covey (.*?)( \|\| .*)?$', re.MULTILINE)


def follow(name, folder, call, changes=()):
    text = (TUTORIALS / name).read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    for file, code, command, fails in STEP.findall(text):
        if file:
            write(folder / file, code)
        else:
            status, _, errors = call(*shlex.split(command))
            assert status == bool(fails), errors


@pytest.mark.xdist_group("flatland")
@pytest.mark.parametrize("seeds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_two_rewards_are_compared(tmp_path, call, seeds, ray_running):
    briefly = [("--seeds 5 --steps 200000", "--steps 4000")] if seeds == 1 else []
    follow("compare-a-reward.md", tmp_path, call, briefly)
    found = json.loads((tmp_path / "comparison" / "compare.json").read_text())
    assert {run["name"]: run["seeds"] for run in found["runs"]} == {"plain": seeds, "shaped": seeds}
    assert found["measure"] == found["figure"] == "normalized reward"


@pytest.mark.slow
def test_an_environment_of_ones_own_gets_its_table(tmp_path):
    def call(*arguments):  # in a process, whose Ray finds the module in the working folder
        done = covey(*arguments, cwd=tmp_path)
        return done.returncode, done.stdout, done.stderr

    briefly = [("--seeds 5 --steps 60000", "--steps 2000 --cpus 1")]
    follow("own-environment.md", tmp_path, call, briefly)
    table = (tmp_path / "baselines" / "table.tex").read_text()
    assert all(f"{name} &" in table for name in ("ippo", "mappo", "vdn", "qmix"))


@pytest.mark.xdist_group("halite")
def test_a_class_has_its_tournament(tmp_path, call):
    follow("tournament.md", tmp_path, call, [("--games 24", "--games 8 --workers 1")])
    with (tmp_path / "contest" / "history.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    first, mended = (row for row in rows if "broken" in row["player"])
    assert (first["places"], first["failures"], first["games"]) == ("4", "8", "8")
    assert (mended["updates"], mended["failures"], len(rows)) == ("2", "0", 5)
    assert "AttributeError" in next(tmp_path.glob("contest/logs/*broken*")).read_text()


@pytest.mark.xdist_group("flatland")
@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_trains_are_steered(tmp_path, call, whole, ray_running):
    briefly = [("--steps 400000", "--steps 2000"), ("Test_04 --games 100", "Test_00 --games 2")]
    follow("steer-trains.md", tmp_path, call, [] if whole else briefly)
    (pair,) = json.loads((tmp_path / "steered" / "results.json").read_text())["head_to_head"]
    assert (pair["apart"] and pair["difference"] > 0) if whole else pair["seeds"] == 2
