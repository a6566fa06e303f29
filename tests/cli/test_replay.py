import json

import pytest
from flatland_levels import oddities, run, started

from covey.envs.flatland.trajectories import replay_trajectories, write_trajectory
from covey.evaluation.report.page import Page

pytestmark = pytest.mark.xdist_group("flatland")


@pytest.fixture
def folder(tmp_path):
    env = started(oddities(), record=True)
    run(env)
    write_trajectory(env, tmp_path / "run")
    return tmp_path / "run"


def change(folder, table, edit):
    (path,) = folder.glob(f"event_logs/*{table}.tsv")
    path.write_text(edit(path.read_text()))


def test_verify_passes_a_true_record_and_fails_a_changed_one(folder, call):
    status, out, _ = call("replay", folder.parent, "--verify", "--json")
    assert status == 0 and json.loads(out)["episodes"][0]["trains"] == 6
    change(folder, "positions", lambda text: text.replace("((0, 1), 1)", "((0, 2), 1)", 1))
    status, out, _ = call("replay", folder, "--verify")
    assert status == 1 and "positions differ, first at step" in out
    status, _, errors = call("replay", folder / "event_logs")
    assert status == 2 and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("table", "old", "new", "kind"),
    [
        ("action", "\t2\n", "\t4\n", "positions"),
        ("infos", "\t0.0\t", "\t1.0\t", "rewards"),
        ("infos", "MOVING: 3", "STOPPED: 4", "states"),
        ("infos", "Fraction(2, 3)", "0.5", "speeds"),
        ("infos", "'malfunction': 0", "'malfunction': 9", "malfunctions"),
        ("infos", "\tFalse\n", "\tTrue\n", "ends"),
        ("positions", "episode\t5\t", "other\t5\t", "ends"),
    ],
)
def test_each_kind_of_difference_is_found(folder, table, old, new, kind):
    change(folder, table, lambda text: text.replace(old, new))
    assert kind in replay_trajectories(folder)[0].differences


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-4], "cut off"),
        (lambda text: text.replace("\t", ","), "no column"),
        (lambda text: text + "episode\t0\t99\t2\n", "no step 0 with a train 99"),
        (lambda text: text + "episode\t0\t0\tjump\n", "unknown action"),
        (lambda text: text + "episode\tnow\t0\t2\n", "not a number"),
    ],
)
def test_a_damaged_table_is_named(folder, edit, message):
    change(folder, "action", edit)
    with pytest.raises(ValueError, match=f"discrete_action.tsv: .*{message}"):
        replay_trajectories(folder)


def test_a_page_replaces_only_an_earlier_page_of_replays(folder, tmp_path, call):
    assert [call("replay", folder, "--html=page.html")[0] for _ in range(2)] == [0, 0]
    Page("A tournament").write(report := tmp_path / "report.html")
    assert "choose another --html" in call("replay", folder, "--html", report)[2]
    assert "A tournament" in report.read_text()


def test_only_a_whole_recorded_episode_is_written_and_only_to_a_new_folder(folder):
    with pytest.raises(ValueError, match="record=True"):
        write_trajectory(started(oddities()), folder / "new")
    with pytest.raises(ValueError, match="has not ended"):
        write_trajectory(started(oddities(), record=True), folder / "new")
    with pytest.raises(ValueError, match="already in use"):
        write_trajectory(started(oddities(), record=True), folder)
