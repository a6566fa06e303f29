"""Only submitted code needs more of the system than Windows has."""

import subprocess
import sys
from pathlib import Path

import pytest
from submissions import halite, write

from covey.evaluation.submissions import bubblewrap, confinement

ON_WINDOWS = """
import importlib, pathlib, sys, tomllib
tests = pathlib.Path(sys.argv[1])
sys.path.append(str(tests / "support"))
import windows
windows.pretend()

setup = tomllib.loads((tests.parent / "pyproject.toml").read_text())["tool"]["setuptools"]
for package in setup["packages"]:
    for path in tests.parent.joinpath(*package.split(".")[1:]).glob("[!_]*.py"):
        if not (package.endswith(("bot_runtime", "experiments")) or path.stem == "export_host"):
            try:
                importlib.import_module(f"{package}.{path.stem}")
            except ModuleNotFoundError as error:
                assert error.name == "flatland", (path, error)  # which only its users have

from covey.evaluation import Limits, evaluate
from covey.evaluation.submissions.interpreters import build_kaggle_python

evaluate("Pursuit-v0", ["cover", "random"], games=2, out="out")
pathlib.Path("bot.py").write_text("def act(observations): pass")
for sandbox in (None, True, False, "build"):
    try:
        if sandbox == "build":
            build_kaggle_python()
        evaluate("Pursuit-v0", ["bot.py"], games=1, limits=Limits(sandbox=sandbox))
    except ValueError as error:
        print(error)
"""


def test_on_windows_all_is_imported_and_only_submitted_code_is_refused(tmp_path):
    command = [sys.executable, "-c", ON_WINDOWS, Path(__file__).parent.resolve()]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stderr[-2000:]
    assert run.stdout == "submitted code cannot run on Windows; use Linux, as in WSL\n" * 4
    assert (tmp_path / "out" / "report.html").is_file()


@pytest.mark.parametrize("sandbox", [None, True])
def test_macos_is_not_sent_to_bubblewrap(sandbox, tmp_path, monkeypatch):
    bot = write(tmp_path / "bot.py", "def agent(obs): return {}")
    halite("idle")  # so that no library is imported as if for macOS
    monkeypatch.setattr(confinement, "obstacle", confinement.obstacle.__wrapped__)
    monkeypatch.setattr(bubblewrap, "require_bubblewrap", bubblewrap.require_bubblewrap.__wrapped__)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ValueError, match=r"Linux.*; use --no-sandbox to run code that you trust"):
        halite(bot, sandbox=sandbox)
