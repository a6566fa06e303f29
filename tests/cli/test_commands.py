import json
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from playing import covey
from trials import experiment, results

from covey.cli.arguments import parse_pairs, parse_value, split_player
from covey.cli.experiments import shipped
from covey.core.files import claim_folder
from covey.envs import make_game
from covey.policies import export_policy


def test_values_as_typed():
    typed = ["7", "0.5", "None", "TRUE", "1,4", "[a, 2]", "grid7", "on", "C:\\my maps\\a#1.json"]
    assert list(map(parse_value, typed)) == [7, 0.5, None, True, [1, 4], ["a", 2], *typed[6:]]
    assert split_player("a@b/policy@temperature=0") == ("a@b/policy", {"temperature": 0})
    assert split_player("a@b/policy") == ("a@b/policy", {})


def test_names_of_nodes_keep_their_spelling():
    typed = [
        "exits=1.10,NO, 7",
        "attacker_start=007",
        "attacker=None",
        "scenario={edges: [[no, 1.0]]}",
    ]
    assert list(parse_pairs(typed).values()) == [
        ["1.10", "NO", 7],
        "007",
        None,
        {"edges": [["no", 1.0]]},
    ]


def test_envs_lists_games_and_options(call):
    assert "Pursuit-v0" in call("envs")[1]
    assert "defender_starts" in call("envs", "covey/Pursuit-v0")[1]


def test_evaluate_prints_one_json_object(call):
    status, out, _ = call("evaluate", "Pursuit-v0", "cover", "idle", "--games", 30, "--json")
    players = json.loads(out)["players"]
    assert status == 0
    assert [(p["name"], p["games"], p["failures"]) for p in players] == [
        ("cover", 30, 0),
        ("idle", 30, 0),
    ]
    assert players[0]["score"] == 1


def test_solve_gives_bounds_and_an_attack(call):
    solution = json.loads(call("solve", "grid7_open", "--json")[1])
    assert (solution["lower"], solution["upper"]) == (0.5, 0.5)
    assert {walk["walk"][0] for walk in solution["attack"]} == {25}
    assert "the value is 0.5" in call("solve", "grid7", "--set", "defender_starts=23,27,39")[1]


SMALL = {
    "pursuit": ["scenario=grid7_open"],
    "pursuit_chase": ["scenario=grid7_open", "exits=[]", "attacker_sees=true"],
    "halite": ["size=5", "episode_steps=20"],
    "swarm": ["max_cycles=20"],
    "cartpole": ["max_episode_steps=20"],
}
EXPERIMENTS = sorted(shipped().keys() - {"pursuit_ppo"})  # which another test runs


@pytest.mark.parametrize(
    "name",
    ["pursuit_nsgzero", pytest.param("flatland_robust", marks=pytest.mark.slow), "swarm_battle"],
)
def test_an_experiment_trains_and_exports_without_waiting_for_a_trial(
    name, tmp_path, call, build, monkeypatch
):
    def run_here(trainable, *, config, **settings):
        (algorithm := build(config)).train()
        export_policy(algorithm, tmp_path / "run/policy")
        raise SystemExit(0)

    monkeypatch.setattr("ray.tune.run", run_here)
    monkeypatch.setattr("covey.training.Run.cpus", 1)
    train_and_play(name, tmp_path, call)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_trains_and_exports(name, tmp_path, call, ray_running, monkeypatch):
    if name != "pursuit_nsgzero":  # one remote runner is enough, as each takes long to start
        monkeypatch.setattr("covey.training.Run.cpus", 1)
    train_and_play(name, tmp_path, call)


def train_and_play(name, tmp_path, call):
    small = SMALL.get(name) or SMALL.get(name.partition("_")[0], ())
    scenario = [f"--set={option}" for option in small]
    env = ["--env=Pursuit-v0"] if name in ("ippo", "mappo", "vdn", "qmix", "alphazero") else []
    status, _, errors = call("train", name, *env, "--minutes=0.01", "--out=run", *scenario)
    assert status == 0, errors
    id = json.loads((tmp_path / "run/policy/manifest.json").read_text())["game"]
    player = "run@search=false" if name == "chess_alphazero" else "run"  # or it takes minutes
    found = json.loads(call("evaluate", id, player, "--games=4", "--json", *scenario)[1])
    assert found["players"][0]["games"] == 4


MISTAKES = {
    "--seconds must": "solve grid7 --seconds 0",
    "use --worst-case": "evaluate Pursuit-v0 cover --set attacker=best_response",
    "did you mean 'Pursuit-v0'": "evaluate Persuit-v0 cover",
    "did you mean 'scenario'": "evaluate Pursuit-v0 cover --set senario=grid7",
    "gives 'horizon' twice": "evaluate Pursuit-v0 cover --set horizon=3 --set horizon=4",
    "must be numbers": "evaluate Pursuit-v0 cover --score-range 0-1",
    "KEY=VALUE": "evaluate Pursuit-v0 cover --set grid7",
    "--games must": "evaluate Pursuit-v0 cover --games 0",
    "Invalid value for '--games'": "evaluate Pursuit-v0 cover --games many",
    "no such export": "evaluate Pursuit-v0 runs/none",
    "did you mean 'pursuit_ppo'": "train pursuit_pp0",
    "did you mean 'grid7'": "train pursuit_ppo --set scenario=grid",
    "--minutes must": "train pursuit_ppo --minutes -1",
    "give one of them": "train pursuit_ppo --minutes 1 --steps 5",
    "--seeds must": "train pursuit_ppo --seeds 0",
    "add --resume": "train pursuit_ppo --out used",
    "no run to resume": "train pursuit_ppo --out used --resume",
    "defines no train(run)": "train used/plain.py",
    "needs 9001 CPUs": "train used/greedy.py",
    "not an export": "export used --out new",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(call, tmp_path, message):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "plain.py").write_text("raise SystemExit('was run')")
    source = shipped()["pursuit_ppo"].read_text()
    greedy = source.replace("num_env_runners=0", "num_env_runners=9000")
    (tmp_path / "used" / "greedy.py").write_text(greedy)
    status, out, errors = call(*MISTAKES[message].split())
    assert (status, out) == (2, "")
    (line,) = (own for own in errors.splitlines() if not re.match(r"\d+:\d\d  ", own))
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["used"]


@pytest.mark.parametrize(
    "command",
    [
        "train pursuit_ppo --out held",
        "train pursuit_ppo --out held --resume",
        "compare a b --out held",
        "export a --out held",
    ],
)
def test_a_folder_that_another_command_holds_is_refused_before_ray_loads(tmp_path, command):
    watched = "import atexit, sys; atexit.register(lambda: print('ray' in sys.modules))\n"
    watched += "from covey.cli.main import main; main()"
    with claim_folder(tmp_path / "held", ""):
        run = subprocess.run(
            [sys.executable, "-c", watched, *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "False\n", 1)
    assert "held: already in use by a running command" in run.stderr


def test_runs_of_one_second_get_a_folder_each_and_say_the_games_notes_once(
    tmp_path, call, ray_running, monkeypatch
):
    def stop(*_, storage_path, **settings):
        raise ValueError(f"would train in {storage_path}")

    monkeypatch.setattr("ray.tune.run", stop)
    monkeypatch.setattr("covey.cli.train.time", SimpleNamespace(strftime=lambda _: "now"))
    kind = type(make_game("Pursuit-v0").unwrapped)
    monkeypatch.setattr(kind, "notes", ["Exits are drawn.", "So are \x1b."], raising=False)
    experiment(tmp_path / "mine.py", "config.training(lr=tune.grid_search([0.1, 0.2]))")
    (tmp_path / "runs/mine-now/policy").mkdir(parents=True)
    with claim_folder(tmp_path / "runs/mine-now-2", ""):
        errors = call("train", "mine.py")[2]
    assert errors.rstrip().endswith("mine-now-3")
    assert errors.count("Exits are drawn.\n") == errors.count("So are \\x1b.\n") == 1
    assert [own.name for own in tmp_path.glob("runs/*")] == ["mine-now"], "it made no trial"


def iterations(out):
    return [result["training_iteration"] for result in results(out)]


def test_ctrl_c_leaves_a_checkpoint_that_resumes_exports_and_plays(tmp_path, call, ray_running):
    out = tmp_path / "my run é"
    (tmp_path / "game.yaml").write_text(
        "{edges: [[1, 2], [2, 3], [3, 4]], attacker_start: 2, defender_starts: [4], exits: [4],"
        " horizon: 3}"
    )
    scenario = ["--set", "scenario=game.yaml"]
    command = [sys.executable, shipped()["pursuit_ppo"], "--minutes", "30", "--out", out, *scenario]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            for line in process.stderr:
                assert re.match(r"covey: compiling|\d+:\d\d  ", line), "nothing of Ray's is shown"
                if "iteration 1 " in line:
                    break
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            assert process.wait(timeout=120) == 0
        finally:
            process.kill()
    done = iterations(out)
    assert list(out.glob("tune/*/events.out.tfevents.*"))

    changed = call("train", "pursuit_ppo", "--out", out, "--resume", "--set", "horizon=5")
    assert changed[0] == 2 and "was not started with horizon=5" in changed[2]
    status, _, errors = call("train", "pursuit_ppo", "--minutes=0.01", "--out", out, "--resume")
    assert status == 0, errors
    assert iterations(out) == [*done, done[-1] + 1]

    checkpoint = out / json.loads((out / "run.json").read_text())["checkpoint"]
    assert call("export", checkpoint, "--out", "again")[0] == 0
    players = [out / "policy", "again", checkpoint]
    rows = json.loads(call("evaluate", "Pursuit-v0", *players, *scenario, "--json")[1])["players"]
    assert len({row["score"] for row in rows}) == 1


def training_changed(folder, change):
    experiment(folder / "mine.py", change)
    return "train", "mine.py", "--minutes=0.01", "--out=run"


@pytest.mark.slow
def test_a_trials_exception_is_one_line_with_its_cause(tmp_path):
    command = training_changed(tmp_path, "config.callbacks(on_train_result=lambda **_: 1 / 0)")
    run = covey(*command, cwd=tmp_path)
    assert run.returncode == 1
    (line,) = (
        own for own in run.stderr.splitlines() if not re.match(r"covey: compiling|\d+:", own)
    )
    assert "ZeroDivisionError" in line


@pytest.mark.slow
def test_workers_import_what_lies_beside_an_experiment(tmp_path):
    (folder := tmp_path / "experiments").mkdir()
    (folder / "envs.py").write_text("def mark(result, **_): result['marked'] = True")
    experiment(folder / "mine.py", "import envs; config.callbacks(on_train_result=envs.mark)")
    run = covey("train", "experiments/mine.py", "--minutes=0.01", "--out=run", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert results(tmp_path / "run")[0]["marked"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a remote runner needs a second CPU")
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arrays", "cause"), [(True, "ZeroDivisionError"), (False, "the runners give no samples")]
)
def test_a_run_whose_runners_only_raise_fails_and_exports_nothing(
    tmp_path, call, ray_running, arrays, cause
):
    change = "config.env_runners(num_env_runners=1).callbacks(on_sample_end=lambda **_: 1 / 0)"
    change += ".learners(num_cpus_per_learner=1)"  # which leaves one for the runner
    change += ".fault_tolerance(delay_between_env_runner_restarts_s=0)"
    command, file = training_changed(tmp_path, change), tmp_path / "mine.py"
    if not arrays:  # RLlib's own runner, whose exceptions are only logged
        file.write_text(re.sub(r"arrays=True, |run\.fill.*", "", file.read_text()))
    status, _, errors = call(*command)
    assert status == 1 and f"training failed: {cause}" in errors, errors
    assert not (tmp_path / "run" / "policy").exists()
