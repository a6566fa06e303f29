"""`--resume` under Tune's limits, search algorithms and schedulers, with a toy trainable."""

import shutil
from pathlib import Path

import pytest
from trials import experiment, results

from covey.training.runs.folder import read_record, save_record

SAMPLE = Path(__file__).parents[1] / "formats/1/ppo"
COUNTER = """
class Counter(tune.Trainable):
    steps = 0

    def step(self):
        self.steps += 1
        return {"num_env_steps_sampled_lifetime": self.steps, "gain": self.config["lr"]}

    def save_checkpoint(self, folder):
        return {"steps": self.steps}

    def load_checkpoint(self, state):
        self.steps = state["steps"]

    def reset_config(self, config):
        self.steps = 0
        return True

class Doubling(tune.search.Searcher):
    last = 0.5

    def suggest(self, trial_id):
        return {"lr": 2 * self.last}

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.last = result["gain"]

GAIN = {"metric": "gain", "mode": "max"}
GRID = {"config": {"lr": tune.grid_search([1.0, 2.0, 4.0])}}
"""
SWEEPS = {
    "one at a time": "**GRID, max_concurrent_trials=1",
    "adaptive": "search_alg=Doubling(**GAIN), num_samples=3, max_concurrent_trials=1",
    "drawn": "config={'lr': tune.uniform(1, 2)}, num_samples=3, max_concurrent_trials=1",
    "hyperband": "**GRID, scheduler=tune.schedulers.HyperBandScheduler(**GAIN, max_t=9)",
    "asha": "**GRID, scheduler=tune.schedulers.ASHAScheduler(**GAIN), max_concurrent_trials=2",
}
QUICK = ("one at a time", "adaptive")


@pytest.fixture
def sweep(tmp_path, call, ray_running, monkeypatch):
    def export(trials, trial):
        shutil.copytree(SAMPLE, trials.out / trial.name / "policy", dirs_exist_ok=True)

    monkeypatch.setattr("covey.training.runs.trials.Trials._export", export)

    def run(settings, *flags, change=""):
        source = experiment(tmp_path / "mine.py", change).read_text()
        source = source.replace('"PPO", config=config', f"Counter, reuse_actors=True, {settings}")
        (tmp_path / "mine.py").write_text(source + COUNTER)
        status, _, errors = call("train", "mine.py", "--out=run", "--seed=1", *flags)
        assert status == 0, errors
        return read_record(tmp_path / "run")

    return run


@pytest.mark.parametrize(
    "kind", [pytest.param(own, marks=() if own in QUICK else pytest.mark.slow) for own in SWEEPS]
)
def test_the_trials_after_a_finished_one_are_those_of_an_unbroken_run(tmp_path, sweep, kind):
    whole = sweep(SWEEPS[kind], "--steps=3")
    save_record(tmp_path / "run", whole.model_copy(update={"trials": whole.trials[:2]}))  # a kill
    resumed = sweep(SWEEPS[kind], "--resume")
    assert resumed.finished and resumed.trials[:2] == whole.trials[:2]
    assert [own.variant for own in resumed.trials] == [own.variant for own in whole.trials]
    assert len({own.variant["lr"] for own in resumed.trials}) == 3


def test_a_trial_goes_on_with_the_settings_that_a_scheduler_gave_it(tmp_path, sweep):
    scheduler = (
        "tune.schedulers.PopulationBasedTraining('training_iteration', **GAIN, synch=True, "
        "perturbation_interval=2, custom_explore_fn=lambda config: config | {'lr': 7.0})"
    )
    settings = f"config={{'lr': tune.grid_search([1.0, 2.0])}}, scheduler={scheduler}"

    def gains(iteration):
        found = results(tmp_path / "run")
        return sorted(own["gain"] for own in found if own["training_iteration"] == iteration)

    sweep(settings, "--steps=3")
    sweep(settings, "--resume", "--steps=4")
    assert (gains(1), gains(3), gains(4)) == ([1, 2], [2, 7], [2, 7])


def test_a_warm_start_gets_its_share_once(tmp_path, sweep):
    change = "assert run.out.name == 'warm_start' or run.warm_start(train, 1, 0.5)"
    for flags in (["--steps=4"], ["--steps=5", "--resume"]):
        record = sweep("config={'lr': 1}", *flags, change=change)
    assert record.trials[0].steps == 5
    assert [own["training_iteration"] for own in results(tmp_path / "run/warm_start")] == [1, 2]


def test_a_failed_trial_is_one_line_with_its_cause(sweep):
    with pytest.raises(AssertionError, match=r"training failed: KeyError: 'lr' \(traceback in"):
        sweep("config={}", "--steps=1")
