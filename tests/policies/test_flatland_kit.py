"""`covey export --flatland-kit`: the folder plays as its player does, without Ray or torch."""

import csv
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import llvmlite.binding
import pytest
import torch
from flatland_parity import REFERENCE, ask_oracle
from untrained import exported, policy_set, searching

from covey.cli.export import export
from covey.envs import GameWrapper, make_game, parallel_env
from covey.evaluation import Limits, evaluate
from covey.policies import PlayerSpec, load_player
from covey.policies.flatland_kit import write_kit
from covey.policies.flatland_kit_player import read_player

pytestmark = pytest.mark.xdist_group("flatland")

SMALL = {"n_agents": 8, "x_dim": 30, "y_dim": 30, "malfunction_interval": 100}
PLANNER = {"iterations": 50, "repair_iterations": 5}
KIT_COMMAND = "flatland.trajectories.policy_runner"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """It has flatland-rl and covey's dependencies, but no covey, Ray or torch."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    packages, theirs = (next(own.glob("lib/*/site-packages")) for own in (folder, REFERENCE))
    (packages / "others.pth").write_text(f"{sysconfig.get_path('purelib')}\n{theirs}\n")
    for name in ("ray", "torch", "onnx", "platformdirs", "rich", "safetensors", "scipy", "typer"):
        (packages / f"{name}.py").write_text("raise ImportError('not a requirement')")
    return folder / "bin" / "python"


def lend_kernels(folder):
    """Those that the tests have compiled, and the variables under which they fit."""
    for path in Path(os.environ["NUMBA_CACHE_DIR"]).glob("*/*.nbc"):
        if path.parent.name.startswith(("core", "flatland", "planner", "robust", "disp", "netw")):
            own = folder / "submission" / "kernels" / path.parent.name.rpartition("_")[0]
            own.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, own)
    return {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": llvmlite.binding.get_host_cpu_name()}


def play(player, env, **settings):
    env.reset(seed=0)
    (bound := load_player(player, env, **settings)).reset(seed=0)
    log = []
    while env.agents:
        log.append(bound.act(dict.fromkeys(env.agents)))
        env.step(log[-1])
    return log, env.game.metrics(env.game_state)


def test_the_folder_plays_under_the_kits_command_as_in_covey(python, tmp_path):
    ask_oracle([("generate", SMALL | {"path": (level := tmp_path / "level.pkl"), "seed": 1})])
    env = parallel_env("Flatland-v0", level=level, malfunctions="file", rewards="ecml2026")
    _, ours = play("planner", env, **PLANNER)
    export("planner@iterations=50,repair_iterations=5", out := tmp_path / "kit", flatland_kit=True)
    lines = (out / "Dockerfile").read_text().splitlines()
    variables = dict(line[4:].split("=") for line in lines if line.startswith("ENV "))
    variables |= lend_kernels(out) | {"PYTHONPATH": str(out), "HOME": str(tmp_path)}
    arguments = ["--data-dir", tmp_path, "--env-path", level, "--snapshot-interval", "0"]
    arguments += ["--rewards", "flatland.envs.rewards.ECML2026Rewards"]
    subprocess.run([python, "-m", KIT_COMMAND, *arguments], env=variables, check=True)
    with next(tmp_path.glob("event_logs/*trains_arrived*")).open() as file:
        (theirs,) = csv.DictReader(file, delimiter="\t")
    assert float(theirs["normalized_reward"]) == pytest.approx(ours["normalized_reward"][0])
    assert float(theirs["success_rate"]) == ours["arrived"][0] > 0.5 and ours["malfunctions"]


@pytest.mark.slow
def test_the_trained_dispatchers_folder_scores_as_it_does(python, tmp_path):
    write_kit("trained", tmp_path)
    options = SMALL | {"n_agents": 14}
    (ours,) = evaluate("Flatland-v0", ["trained"], games=1, options=options)["players"]
    with (tmp_path / "Dockerfile").open("a") as file:
        file.writelines(f"ENV {name}={value}\n" for name, value in lend_kernels(tmp_path).items())
    entry, limits = PlayerSpec(tmp_path, {"python": str(python)}), Limits(sandbox=False)
    results = evaluate("Flatland-v0", [entry], games=1, options=options, limits=limits)
    (theirs,) = results["players"]
    assert not theirs["failures"] and theirs["metrics"] == ours["metrics"]
    assert "onnxruntime==" in (tmp_path / "submission" / "requirements.txt").read_text()


@pytest.mark.slow
def test_a_policy_with_memory_steers_behind_its_guard_as_in_covey(tmp_path):
    game = make_game("FlatlandRobust-v1", n_agents=3, observation="path", actions="routes")
    policies = policy_set(game, use_lstm=True, lstm_cell_size=4)
    for weights in policies.modules["p"].parameters():
        torch.nn.init.normal_(weights)
    write_kit((exported(policies, tmp_path), {"temperature": 2}), tmp_path / "kit")
    player, settings = read_player(tmp_path / "kit" / "submission")
    env = parallel_env("Flatland-v0", **SMALL)
    log, _ = play(policies, env, temperature=2)
    assert play(player, env, **settings)[0] == log != play(policies, env, temperature=1)[0]


class Blind(GameWrapper):
    def _observe(self, state, worlds, agents, out):
        out[:] = 0


def trained_on(id, make=policy_set, **options):
    return lambda: make(make_game(id, **options))


@pytest.mark.parametrize(
    ("player", "cause"),
    [
        (lambda: "plannner", "planner"),
        (lambda: ("planner", {"secs": 1}), "secs"),
        (lambda: "bot.py", "is code"),
        (lambda: print, "is code"),
        (lambda: ("random", {"guard": "booked", "priorizer": [1] * 7}), "suit any level"),
        (trained_on("Pursuit-v0"), "trained on Pursuit-v0"),
        (trained_on("Flatland-v0", observation="global"), "map of one size"),
        (trained_on("Flatland-v0", wrappers=[Blind]), "the wrapper Blind"),
        (trained_on("Flatland-v0", searching), "a search needs torch"),
    ],
)
def test_what_cannot_go_is_refused_and_leaves_nothing(player, cause, tmp_path):
    with pytest.raises(ValueError, match=f"^.*{cause}.*$"):
        write_kit(player(), tmp_path / "kit")
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_kept(tmp_path):
    (tmp_path / "Dockerfile").write_text("mine")
    with pytest.raises(ValueError, match="already in use"):
        export("planner", tmp_path, flatland_kit=True)
    assert (tmp_path / "Dockerfile").read_text() == "mine"
