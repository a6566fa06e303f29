"""tests/evaluation/test_tournaments.py kills and resumes an evaluation."""

import json
import subprocess

import pytest
from playing import covey
from submissions import SHORT, wanderers
from trials import checkpoint_of, experiment, started, untimed, wait_until

pytestmark = pytest.mark.faults

OFTEN = "import covey.training.runs.trials as c; c.CHECKPOINT_SECONDS = 0"


def resumes_from_its_record(command, out):
    """Returns the iteration that the record named."""
    stored, before = checkpoint_of(out), len(list(out.glob("tune/*/")))
    assert covey("evaluate", "Pursuit-v0", out / stored, "--games=4").returncode == 0
    run = covey(*command, "--minutes=0.01", "--resume")
    assert run.returncode == 0, run.stderr
    assert len(list(out.glob("tune/*/"))) == before + 1
    last = sorted(out.glob("tune/*/result.json"))[-1].read_text()
    assert json.loads(last)["training_iteration"] == int(stored[-6:]) + 2  # they count from 0
    assert covey("evaluate", "Pursuit-v0", out / "policy", "--games=4").returncode == 0


@pytest.mark.parametrize("name", ["pursuit_ppo", "pursuit_muzero"])
def test_a_killed_training_run_resumes(tmp_path, name):
    out = tmp_path / "run"
    command = ["train", experiment(tmp_path / "mine.py", OFTEN, name), "--out", out]
    with started(*command, "--minutes=30"):
        wait_until(lambda: str(checkpoint_of(out)).endswith("000001"))
    assert not (out / "policy").exists()
    resumes_from_its_record(command, out)


@pytest.mark.parametrize("spare", [0, 100_000])
def test_training_on_a_disk_that_fills_keeps_its_last_whole_checkpoint(tmp_path, small_disk, spare):
    folder, fill = small_disk
    out = folder / "run"
    command = ["train", experiment(tmp_path / "mine.py", OFTEN), "--out", out]
    with started(*command, "--minutes=30", stderr=subprocess.PIPE) as process:
        wait_until(lambda: checkpoint_of(out))
        fill(spare)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode in (1, 2) and "Traceback" not in errors
    assert "space left" in errors.splitlines()[-1]
    (folder / "ballast").unlink()
    for checkpoint in out.glob("tune/*/checkpoint_*"):
        if checkpoint.name > checkpoint_of(out).rpartition("/")[2]:
            half = covey("export", checkpoint, "--out", tmp_path / "half")
            assert half.returncode == 2 and half.stderr.count("\n") == 1, half.stderr
    resumes_from_its_record(command, out)


@pytest.mark.parametrize("spare", [45_000, 120_000])  # in the games, and in the report
def test_an_evaluation_on_a_disk_that_fills_resumes(tmp_path, small_disk, spare):
    folder, fill = small_disk
    command = ["evaluate", "Halite-v0", *wanderers(tmp_path, 2), "--games=24", "--workers=1"]
    command += [*(f"--set={name}={value}" for name, value in SHORT.items()), "--json", "--out"]
    fill(spare)
    run = covey(*command, folder / "out")
    assert (run.returncode, run.stdout) == (2, "")
    assert "space left" in run.stderr or "disk is full" in run.stderr
    assert not (folder / "out" / "results.json").exists()
    (folder / "ballast").unlink()
    resumed, unbroken = covey(*command, folder / "out", "--resume"), covey(*command, tmp_path / "b")
    assert untimed(json.loads(resumed.stdout)) == untimed(json.loads(unbroken.stdout))
