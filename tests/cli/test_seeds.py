import json
import subprocess

import pytest
from trials import experiment, started, wait_until

from covey.core.status import Status
from covey.training.runs.budget import with_budget
from covey.training.runs.curves import read_curve
from covey.training.runs.folder import Request, RunRecord, TrialRecord, read_record

OFTEN = "import covey.training.runs.trials as t; t.CHECKPOINT_SECONDS = 0"


def weights(folder):
    return (folder / "policy" / "weights.safetensors").read_bytes()


def test_a_seed_repeats_exactly_alone_or_among_others(tmp_path, call, ray_running):
    def train(*flags):
        status, _, errors = call("train", "pursuit_ppo", "--steps=8000", *flags)
        assert status == 0, errors

    train("--seed=3", "--seeds=2", "--out=two")
    train("--seed=4", "--out=one")
    two, one = tmp_path / "two", tmp_path / "one"
    assert weights(one) == weights(two / "seed-4") != weights(two / "seed-3") == weights(two)
    record = read_record(two)
    assert [(own.seed, own.steps, own.finished) for own in record.trials] == [
        (3, 8192, True),
        (4, 8192, True),
    ]
    assert {"covey", "ray", "torch"} <= record.versions.keys()
    assert "give --steps more" in call("train", "pursuit_ppo", "--out=two", "--resume")[2]

    _, out, errors = call("compare", "one", "two", "--json", "--games=50")
    runs = {run["name"]: run for run in json.loads(out)["runs"]}
    assert runs["one"]["trials"] == runs["two"]["trials"][1:] and runs["one"]["interval"] is None
    assert "too few seeds to tell" in errors
    # As a plain tune.run leaves it. Its checkpoints open only if they are trusted.
    logged, played = (
        json.loads(call("compare", two / "tune", "--json", "--games=50", *flag)[1])
        for flag in ((), ["--checkpoints"])
    )
    assert logged["games"] == 0 and played["runs"][0]["trials"] == runs["two"]["trials"]


@pytest.mark.slow
def test_a_search_experiment_repeats_exactly(tmp_path, call, ray_running):
    for out, seed in (("a", 3), ("b", 3), ("c", 4)):
        assert (
            call("train", "pursuit_nsgzero", "--steps=8000", f"--seed={seed}", f"--out={out}")[0]
            == 0
        )
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@pytest.mark.slow
def test_a_killed_sweep_over_seeds_resumes_to_whole_trials(tmp_path, call, ray_running):
    change = f"{OFTEN}; config.training(num_epochs=tune.grid_search([1, 2]))"
    command, out = ["train", experiment(tmp_path / "mine.py", change), "--out"], tmp_path / "run"

    def midway():
        trials = read_record(out).trials if (out / "run.json").exists() else []
        return any(own.finished for own in trials) and any(
            own.checkpoint and not own.finished for own in trials
        )

    with started(*command, out, "--seeds=2", "--steps=30000", stderr=subprocess.DEVNULL):
        wait_until(midway)
    done = {own.name: weights(out / own.name) for own in read_record(out).trials if own.finished}
    assert "is unfinished" in call("compare", out)[2]
    out = out.rename(tmp_path / "moved")
    status, _, errors = call(*command, out, "--resume")
    assert status == 0, errors
    assert all(weights(out / name) == before for name, before in done.items())
    for trial in read_record(out).trials:
        curve = read_curve([out / trial.name / "progress.jsonl"])
        assert [point["steps"] for point in curve] == [4096 * n for n in range(1, 9)]
    runs = json.loads(call("compare", out, "--json", "--games=10")[1])["runs"]
    assert {(run["name"], run["seeds"]) for run in runs} == {
        (f"moved (num_epochs={n})", 2) for n in (1, 2)
    }


@pytest.mark.slow
def test_each_seed_has_its_own_warm_start(tmp_path, call, ray_running):
    change = (
        "from covey.experiments import pursuit_ppo; config.training(lr=1e-30).rl_module("
        "model_config={'weights': run.warm_start(pursuit_ppo.train, 1, 0.5)})"
    )
    status, _, errors = call(
        "train", experiment(tmp_path / "mine.py", change), "--seeds=2", "--steps=4000", "--out=run"
    )
    assert status == 0, errors
    found = [
        [weights(tmp_path / "run" / part / f"seed-{n}") for part in ("", "warm_start")]
        for n in (0, 1)
    ]
    assert found[0][0] == found[0][1] != found[1][0] == found[1][1]


@pytest.mark.parametrize(
    ("trials", "asked", "minutes", "finished"),
    [
        ([], None, 7, []),
        ([(2, True)], 3, 5, [False]),
        ([(0.5, False)], 3, 3.5, [False]),
        ([(0.5, False)], None, 2, [False]),
        ([(2, True), (0.5, False)], 2, 2, [True, False]),
        ([(2, True), (2.1, True)], 1, 3.1, [False, False]),
    ],
)
def test_all_trials_end_with_one_budget(trials, asked, minutes, finished):
    trials = [TrialRecord(minutes=spent, finished=done) for spent, done in trials]
    record = RunRecord(
        experiment="x",
        options={},
        trials=trials,
        planned=len(trials) or 1,
        minutes=2 if trials else None,
    )
    record = with_budget(record, Request("x", {}, minutes=asked), usual_minutes=7)
    assert (record.minutes, [own.finished for own in record.trials]) == (minutes, finished)


def test_a_phase_is_said_again_while_nothing_else_happens(capsys, monkeypatch):
    monkeypatch.setattr("covey.core.status._QUIET_AT_FIRST", 0)
    monkeypatch.setattr("covey.core.status._SECONDS_BETWEEN_LINES", 0)
    said = []
    with Status() as status:
        status.phase("compiling \x1b[2J")
        wait_until(lambda: said.extend(capsys.readouterr().err.splitlines()) or len(said) > 1)
    assert {line.partition("  ")[2] for line in said} == {"compiling \\x1b[2J"}
