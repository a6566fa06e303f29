"""`make test-install`: the committed tree, installed as a stranger would, outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from submissions import needs, write

pytestmark = pytest.mark.install

ROOT = Path(__file__).parent.parent
SHIPPED = {
    "Pursuit-v0": ["--games=20"],
    "Flatland-v0": [],
    "Halite-v0": ["--set=players=2"],
    "Battle-v0": ["--set=max_cycles=200"],
}
OWN_ENVS = """
from covey.envs import rllib_env

def make(config):
    return rllib_env("Pursuit-v0", **config)
"""
PROJECT = """
import envs
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from covey.training import start_ray

start_ray()
tune.register_env("mine", envs.make)
config = APPOConfig().environment("mine").env_runners(num_env_runners=1).learners(num_learners=0)
config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *a, **k: "p")
config.reporting(min_time_s_per_iteration=3)
stop = {"learners/p/num_module_steps_trained_lifetime": 1}
print(tune.run("APPO", config=config, stop=stop, storage_path=STORAGE, verbose=0).trials[0].status)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_trains_and_evaluates_from_a_read_only_install(source, tmp_path):
    venv, project = tmp_path / "venv", tmp_path / "my project"
    write(project / "envs" / "__init__.py", OWN_ENVS)
    write(project / "train.py", f"STORAGE = {str(project / 'results')!r}{PROJECT}")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "PYTHON"))}

    def run(*command):
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    run(sys.executable, "-m", "venv", venv)
    pip, wanted = venv / "bin" / "pip", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, wanted)
        (wanted,) = tmp_path.glob("covey-*.whl")
    run(pip, "install", wanted)

    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    sealed = [needs("bwrap"), "--dev-bind", "/", "/", "--ro-bind", venv, venv, "--unshare-net"]
    covey = [*sealed, venv / "bin" / "covey"]
    assert "compiling" in run(*covey, "train", "pursuit_ppo", "--minutes=1", "--out=run").stderr
    evaluate = [*covey, "evaluate", "Pursuit-v0", "run/policy", "--json"]
    results = json.loads(run(*evaluate).stdout)
    assert results["players"][0]["score"] > results["baselines"][0]["score"] + 0.2
    assert run(*evaluate).stderr == "" and list(tmp_path.glob("cache/numba/*/*.nbc"))
    for id, options in SHIPPED.items():
        played = run(*covey, "evaluate", id, "trained", "random", "--games=4", "--json", *options)
        trained, other = json.loads(played.stdout)["players"]
        assert trained["failures"] == 0 and trained["score"] > other["score"]
    assert run(*sealed, venv / "bin" / "python", "train.py").stdout.split()[-1] == "TERMINATED"
