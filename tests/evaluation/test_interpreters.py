"""The oldest and the newest Python that a submission may have."""

import ast
import os
import subprocess
import sys

import pytest
from submissions import SHORT, write

from covey.envs import make_game
from covey.evaluation.scoring import evaluate
from covey.evaluation.submissions.interpreters import OLDEST
from covey.policies import PlayerSpec
from covey.policies.export import read_trained
from covey.policies.halite.submission import write_submission
from covey.policies.shipped import shipped_export

pytestmark = pytest.mark.xdist_group("halite")

#: Interpreters with numpy, separated as in PATH. covey's own is always tried.
PYTHONS = [None, *filter(None, os.getenv("COVEY_TEST_PYTHONS", "").split(os.pathsep))]
POOLS = """
from concurrent.futures import ProcessPoolExecutor
def double(x): return 2 * x
def agent(obs):
    with ProcessPoolExecutor(2) as pool:
        assert pool.submit(double, 2).result() == 4
"""


@pytest.fixture
def kaggle_file(tmp_path):
    write_submission(read_trained(shipped_export(make_game("Halite-v0"))), tmp_path / "trained.py")
    return tmp_path / "trained.py"


def test_the_kaggle_file_has_nothing_that_the_oldest_python_lacks(kaggle_file):
    tree = ast.parse(text := kaggle_file.read_text(), feature_version=OLDEST)
    assert ast.unparse(tree.body[1]) == "from __future__ import annotations"
    newer = ("strict=", "removeprefix", "removesuffix", "bit_count", "pairwise", "functools.cache")
    assert not [word for word in newer if word in text]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_kaggle_file_and_a_pool_of_processes_play(python, kaggle_file, tmp_path):
    bots = kaggle_file, write(tmp_path / "pools.py", POOLS)
    results = evaluate("Halite-v0", SHORT, [PlayerSpec(bot, {"python": python}) for bot in bots], 1)
    assert [player["forfeits"] for player in results["players"]] == [[], []]


def test_processes_are_forked_where_python_would_start_them_otherwise(tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    as_in_3_14 = (
        "import sys, multiprocessing.context as c; sys.version_info = (3, 14); "
        "c._default_context._default_context = c.ForkServerContext()"
    )
    write(next(venv.glob("lib/*/site-packages")) / "start.pth", as_in_3_14)
    bot = PlayerSpec(write(tmp_path / "pools.py", POOLS), {"python": str(venv)})
    assert evaluate("Halite-v0", SHORT, [bot], 1)["players"][0]["forfeits"] == []
