import errno
from pathlib import Path

import pytest

from covey.core.files import is_litter, parse_yaml, replacing, write_json
from covey.envs.swarm.table import read_scenario


def no_space(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failing", ["write_text", "replace"])
def test_a_folder_that_cannot_be_replaced_stays_whole(tmp_path, monkeypatch, failing):
    write_json(tmp_path / "policy" / "manifest.json", "old")
    monkeypatch.setattr(Path, failing, no_space)
    with (
        pytest.raises(OSError, match="policy: no space left"),
        replacing(tmp_path / "policy") as new,
    ):
        new.mkdir()
        (new / "manifest.json").write_text("new")
    assert [path.name for path in tmp_path.rglob("*")] == ["policy", "manifest.json"]
    assert (tmp_path / "policy" / "manifest.json").read_text() == '"old"\n'


def test_litter_is_told_from_files_that_only_resemble_it():
    litter = ["._x.json", "a/.DS_Store", "__MACOSX/x.json", "THUMBS.DB", "x.py:Zone.Identifier"]
    assert all(map(is_litter, litter))
    assert not any(map(is_litter, ["x._y.json", "_x.json", "a/.github", "../x.json"]))


def test_yaml_keeps_its_merges_and_ordinary_values():
    text = "a: &a {x: 1.50, y: no, name: ~}\nb: {<<: *a, x: 2, name: 1.50}"
    assert parse_yaml(text, ["name"]) == {
        "a": {"x": 1.5, "y": False, "name": None},
        "b": {"x": 2, "y": False, "name": "1.50"},
    }


def test_a_swarm_tables_names_are_text_and_its_keys_unique(tmp_path):
    def read(*groups):
        lines = "".join(f"- {{count: 1, {group}}}\n" for group in groups)
        (tmp_path / "table.yaml").write_text(f"size: 010\ngroups:\n{lines}", encoding="utf-8")
        return read_scenario(tmp_path / "table.yaml")

    table = read("name: NO, team: 007", "name: 1, team: 7")
    assert [(g.name, g.team) for g in table.groups] == [("NO", "007"), ("1", "7")]
    assert table.size == 10
    with pytest.raises(ValueError, match=r"table\.yaml.*line 3 repeats the key 'count'"):
        read("name: a, count: 2")
    with pytest.raises(ValueError, match="Unicode form"):
        read("name: a, team: caf\u00e9", "name: b, team: cafe\u0301")
