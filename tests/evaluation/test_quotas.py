"""The limits on disk space, files and processes. Each bot stops by itself, not far past them."""

import itertools
import os
import subprocess
import sys

import pytest
from submissions import halite, needs, running_with, write

from covey.evaluation import Limits
from covey.evaluation.submissions import confinement

pytestmark = pytest.mark.xdist_group("halite")

SMALL = {"disk_mb": 2, "files": 20, "processes": 8}
DISK, FILES = "wrote more than 2 MB of files", "made more than 20 files"
PROCESSES = "ran more than 8 processes and threads"
# What a bot does `n` times, an `n` that is within the limit, one that is past it, and the reason.
DEEDS = {
    "writes files": ("fill(open(f'f{i}', 'wb'))", 3, 8, DISK),
    "writes one file": ("fill(open('f', 'ab'))", 3, 8, DISK),
    "holds deleted files": ("held.append(fill(tempfile.TemporaryFile()))", 3, 8, DISK),
    "maps deleted files": ("mapped(fill(tempfile.TemporaryFile()))", 3, 8, DISK),
    "makes empty files": ("open(f'f{i}', 'w')", 20, 21, FILES),
    "makes folders": ("os.makedirs('d/' * (i + 1))", 20, 21, FILES),
    "holds empty deleted files": ("held.append(tempfile.TemporaryFile())", 20, 21, FILES),
    "starts processes": ("held.append(subprocess.Popen('cat', stdin=-1))", 7, 8, PROCESSES),
    "leaves zombies": ("os.fork() or os._exit(0)", 7, 8, PROCESSES),
    "starts threads": ("threading.Thread(target=done.wait, daemon=True).start()", 7, 8, PROCESSES),
}
LEVELS = {"default": None, "bubblewrap": True, "none": False}


def doing(path, deed, times=1):
    """It is done in the last turn, after which the game leaves no time to notice."""
    source = f"""
    import ctypes, os, subprocess, tempfile, threading, time
    held, done = [], threading.Event()
    def fill(file):
        file.write(os.urandom(2**19)), file.flush()
        return file
    def mapped(file):
        ctypes.CDLL(None).mmap(None, 2**19, 1, 1, file.fileno(), ctypes.c_long(0))
    def agent(obs, config):
        for i in range({times} if obs.step == config.episodeSteps - 2 else 0):
            {deed}
    """
    return write(path, source)


def reasons(level, *bots):
    if level == "bubblewrap":
        needs("bwrap")
    rows = halite(*bots, sandbox=LEVELS[level], **SMALL)["players"]
    return [row["forfeits"] and row["forfeits"][0]["reason"] for row in rows]


@pytest.mark.parametrize(
    ("name", "level"),
    [
        *itertools.product(DEEDS, ["default", "bubblewrap"]),
        *itertools.product(["writes files", "starts threads"], ["none"]),
    ],
)
def test_a_bot_forfeits_past_a_limit_and_not_at_it(name, level, tmp_path):
    deed, within, past, reason = DEEDS[name]
    bots = doing(tmp_path / "a.py", deed, within), doing(tmp_path / "b.py", deed, past)
    assert reasons(level, *bots) == [[], reason]


@pytest.mark.parametrize("level", ["default", "bubblewrap"])
def test_no_process_starts_past_the_limit(level, tmp_path):
    """However soon they would end, and with the warden told to stop."""
    deed = "os.fork() or (time.sleep(0.3), os._exit(0)); print('started')"
    if level == "bubblewrap":
        needs("bwrap")
        deed = f"os.kill(os.getppid(), 19); {deed}"
    (row,) = halite(doing(tmp_path / "a.py", deed, 30), sandbox=LEVELS[level], **SMALL)["players"]
    (forfeit,) = row["forfeits"]
    assert (forfeit["reason"], forfeit["log"].count("started")) == (PROCESSES, 7)
    assert not running_with(str(tmp_path))


@pytest.mark.parametrize("level", ["default", "bubblewrap"])
def test_its_own_files_and_what_it_gave_back_do_not_count(level, tmp_path):
    deed = (
        "subprocess.run('echo | (:) | cat', shell=True, check=True); fill(tempfile.TemporaryFile())"
    )
    doing(tmp_path / "main.py", deed, 40)
    for number in range(30):
        (tmp_path / f"weights{number}").write_bytes(bytes(2**17))
    assert reasons(level, tmp_path) == [[]]


def test_a_bot_forfeits_in_mid_turn_and_for_a_folder_that_cannot_be_counted(tmp_path):
    waits = doing(tmp_path / "a.py", "[open(f'f{n}', 'w') for n in range(30)], time.sleep(20)")
    hides = doing(tmp_path / "b.py", "os.mkdir('d' * 250), os.chdir('d' * 250)", 18)
    full, hidden = reasons("default", waits, hides)
    assert full == FILES and "could not be counted" in hidden


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read them all")
@pytest.mark.parametrize("deed", ["os.mkdir('d', 0o300)", "ctypes.CDLL(None).prctl(4, 0)"])
def test_a_bot_cannot_close_a_folder_or_its_descriptors_to_the_count(deed, tmp_path):
    assert "could not be counted" in reasons("default", doing(tmp_path / "a.py", deed))[0]


def test_the_sandbox_needs_no_seccomp_for_its_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "sandbox_rules", lambda home: None)
    bot = doing(tmp_path / "a.py", DEEDS["starts threads"][0], 8)
    assert reasons("bubblewrap", bot) == [PROCESSES]


def test_memory_and_processes_are_counted_where_there_is_no_proc():
    """As on macOS. The first process stands for the warden, and has a child and an orphan."""
    needs("ps")
    code = f"""
import os, subprocess, sys
sys.path.insert(0, {str(confinement.RUNTIME.parent)!r})
from bot_runtime import usage
usage.stat_of = lambda process: []
hog = [sys.executable, "-c", "held = b'x' * 2**26; print(flush=True); input()"]
child = subprocess.Popen(hog, stdin=-1, stdout=-1, start_new_session=True)
child.stdout.readline()
subprocess.run("sleep 5 > /dev/null &", shell=True)
for megabytes, processes in ((200, 2), (50, 2), (200, 1)):
    limits = dict(memory=megabytes << 20, processes=processes, disk=2**30, files=10**6)
    try:
        print(usage.Usage(limits, ["/dev"], False).check(), flush=True)
    except usage.Excess as excess:
        print(excess, flush=True)
child.kill(), os.killpg(0, 9)
"""
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert run.stdout.split() == ["None", "memory", "processes"]


@pytest.mark.parametrize("limit", [{"disk_mb": 0}, {"files": None}, {"processes": 2.5}])
def test_a_limit_is_a_whole_number(limit):
    with pytest.raises(ValueError, match=f"{next(iter(limit))}=.*whole number"):
        Limits(**limit)
