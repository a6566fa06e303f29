import subprocess
import sys

import pytest

from covey.core.files import claim_file, claim_folder, replacing

HOLDER = """
import sys
from pathlib import Path
from covey.core.files import claim_folder
with claim_folder(Path(sys.argv[1]), "choose another"):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_is_held_until_its_holder_is_killed(tmp_path, resume):
    out, pipe = tmp_path / "out", subprocess.PIPE
    (tmp_path / "link").symlink_to(out)
    with subprocess.Popen([sys.executable, "-c", HOLDER, out], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline().strip() == b"held"
        for name in (out, tmp_path / "link", out):
            with (
                pytest.raises(ValueError, match="in use by a running command"),
                claim_folder(name, "", resume=resume),
            ):
                pass
        holder.kill()
    with claim_folder(out, "", resume=resume):
        (out / "result").touch()
    assert [path.name for path in out.iterdir()] == ["result"]


def test_contents_are_refused_unless_resumed_and_a_file_always(tmp_path):
    (file := tmp_path / "result").write_text("kept")
    for path, resume in (tmp_path, False), (file, False), (file, True):
        with (
            pytest.raises(ValueError, match="already in use; go elsewhere"),
            claim_folder(path, "go elsewhere", resume=resume),
        ):
            pass
    with claim_folder(tmp_path, "", resume=True):
        assert file.read_text() == "kept"
    assert list(tmp_path.iterdir()) == [file]


def test_a_failure_before_any_work_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), claim_folder(tmp_path / "runs" / "first", ""):
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_folder_that_is_written_whole_stays_held(tmp_path):
    with claim_folder(out := tmp_path / "out", ""):
        with replacing(out) as draft:
            (draft / "part").mkdir(parents=True)
        with pytest.raises(ValueError, match="running"), claim_folder(out, "", resume=True):
            pass
    assert list(tmp_path.rglob("*")) == [out, out / "part"]


def test_a_file_is_held_under_its_own_name_and_leaves_nothing_beside_it(tmp_path):
    with claim_file(page := tmp_path / "page.html"):
        with pytest.raises(ValueError, match=r"/page\.html: already in use"), claim_file(page):
            pass
        page.touch()
    assert list(tmp_path.iterdir()) == [page]
