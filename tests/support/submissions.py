"""Writing submissions for tests, and looking for what they leave behind."""

import io
import os
import shutil
import tarfile
import textwrap
import zipfile
from pathlib import Path

import pytest

from covey.evaluation.scoring import evaluate
from covey.evaluation.submissions.process import Limits
from covey.policies import PlayerSpec

SHORT = {"episode_steps": 12, "size": 7, "starting_halite": 3000}

#: Deterministic, and busy enough to collide. TURN varies it.
WANDERER = """
def agent(obs, config):
    bank, yards, ships = obs.players[obs.player]
    orders = {yard: "SPAWN" for yard in yards if obs.step % 3 == 0 and obs.step < 25}
    for id, (cell, cargo) in ships.items():
        if not yards and bank >= config.convertCost:
            orders[id] = "CONVERT"
        elif obs["halite"][cell] < 60 or obs.step % 2:
            orders[id] = ["NORTH", "EAST", "SOUTH", "WEST"][(cell + obs.step // TURN) % 4]
    return orders
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def wanderers(folder, count):
    return [write(folder / f"bot{n}.py", f"TURN = {n + 1}\n{WANDERER}") for n in range(count)]


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def entrants(*sources):
    return [PlayerSpec(str(source), name=Path(source).name) for source in sources]


def halite(*sources, games=1, out=None, options=SHORT, **limits):
    return evaluate(
        "Halite-v0", options, entrants(*sources), games, 0, out, limits=Limits(**limits)
    )


def running_with(marker):
    """The processes whose command line or working folder holds `marker`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if marker in (process / "cmdline").read_text() + str((process / "cwd").readlink()):
                found.append(process.name)
        except OSError:
            pass
    return found


def needs(program):
    """The path of `program`. Without it a test is skipped, unless CI has promised it."""
    if not (path := shutil.which(program)):
        assert not os.environ.get("COVEY_REQUIRE_PROGRAMS"), f"{program} is not installed"
        pytest.skip(f"{program} is not installed")
    return path
