import errno
from pathlib import Path

import pytest

from covey.core.files import replacing, write_json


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
