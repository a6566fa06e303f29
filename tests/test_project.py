"""The project's shape: what imports load, and what the wheel holds."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import torch
from draws import fix_draws

ROOT = Path(__file__).parent.parent
LAYERS = ["core", "envs", "policies", "evaluation", "callbacks", "training", "experiments", "cli"]


def source_files(layer):
    return [p for p in (ROOT / layer).rglob("*") if p.is_file() and "__pycache__" not in p.parts]


def test_environments_load_neither_ray_nor_torch_and_leave_random_state_alone():
    code = """
import pickle, random, sys, numpy
states = lambda: pickle.dumps((random.getstate(), numpy.random.get_state()))
before = states()
from covey.envs import parallel_env, registry
from covey.policies import load_player
for id, entry in registry.GAMES.items():
    env = parallel_env(id, **entry.small)
    observations, _ = env.reset()
    player = load_player("random", env)
    player.reset()
    env.step(player.act(observations))
assert states() == before
assert not {"ray", "torch"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "")
    assert all(line.startswith("covey: compiling") for line in run.stderr.splitlines())


def test_what_has_no_seed_draws_the_same_in_every_run_of_the_tests():
    def numbers(draw):
        fix_draws("a test", draw)
        fresh = [np.random.default_rng().random() for _ in range(2)]
        return [*fresh, np.random.random(), torch.rand(1).item()]

    assert numbers(0) == numbers(0) and len({*numbers(0), *numbers(1)}) == 8


def test_the_wheel_would_hold_every_file():
    """setuptools silently leaves out a subpackage or a kind of data that is not listed."""
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns = ["*.py", *setup["package-data"]["*"]]
    for path in (path for layer in LAYERS for path in source_files(layer)):
        if path.match("policies/trained/*/*"):
            assert "trained/*/*" in setup["package-data"]["covey.policies"]
            continue
        assert ".".join(["covey", *path.relative_to(ROOT).parent.parts]) in setup["packages"]
        assert any(path.match(pattern) for pattern in patterns), path
