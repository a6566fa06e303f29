import gc
import os
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Under test, every kernel checks its indices. Compiling takes far longer than running them.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ.setdefault("NUMBA_OPT", "1")
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / "build" / "numba-checked")
# Ray may start only through start_ray: its defaults contact addresses off the machine.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ["TUNE_DISABLE_AUTO_INIT"] = "1"
os.environ.pop("RAY_ADDRESS", None)
os.environ["OMP_NUM_THREADS"] = "1"

# Compiling makes millions of objects, and the default would walk Ray's and torch's each time.
gc.set_threshold(200_000, 50, 100)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

pytest_plugins = ["draws"]

settings.register_profile("covey", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("covey")


@pytest.fixture(autouse=True, scope="session")
def compiling_quietly():
    """Or whichever test came first would find the notice in its output."""
    from covey.core.compile_cache import notice

    notice.due = float("inf")


@pytest.fixture(scope="session")
def ray_running():
    import ray

    from covey.training import start_ray

    start_ray(log_to_driver=False)
    yield
    ray.shutdown()


@pytest.fixture
def build(ray_running):
    """Builds an algorithm from a config, and stops it after the test."""
    algorithms = []

    def build_(config):
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield build_
    for algorithm in algorithms:
        algorithm.stop()


@pytest.fixture
def toy(monkeypatch):
    """Registers the toy game in this process, and returns its id."""
    from toy_game import ENTRY, ID

    from covey.envs.registry import GAMES

    monkeypatch.setitem(GAMES, ID, ENTRY)
    return ID


@pytest.fixture
def registering(monkeypatch):
    """Forgets the games that a test registers."""
    from covey.envs import registry

    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def call(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and returns its status, output and errors."""
    from covey.cli.main import main

    def call_(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("PYTHONPATH", os.getenv("PYTHONPATH", ""))  # `train` may add to it
        monkeypatch.setattr(sys, "argv", ["covey", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return call_
