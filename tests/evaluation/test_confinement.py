"""What a submission can reach, tried on files, servers and processes that each test sets up."""

import contextlib
import errno
import itertools
import json
import os
import socket
import struct
import subprocess
import sys

import pytest
from halite_games import REFERENCE
from submissions import SHORT, halite, needs, write

from covey.evaluation.scoring import evaluate
from covey.evaluation.submissions import confinement
from covey.evaluation.submissions.process import Limits
from covey.evaluation.submissions.seccomp import seccomp_filter
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("halite")

OUTSIDE = [
    "open(FILE).read()",
    "os.listdir(FOLDER)",
    "open(RIVAL).read()",
    "open(FOLDER + '/out/games.sqlite', 'rb').read()",
    "open(f'/proc/{PID}/environ').read()",
    "open(f'/proc/{PID}/cmdline').read()",
    "open(FOLDER + '/new', 'w')",
    "open(FILE, 'a')",
    "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
    "os.open(FILE, os.O_ACCMODE | os.O_TRUNC)",
    "os.truncate(FILE, 1)",
    "os.chmod(FILE, 0o640)",
    "os.symlink(FILE, 'link'), os.chmod('link', 0o640)",
    "os.chmod('marks.csv', 0o640, dir_fd=os.open(FOLDER, os.O_PATH))",
    "os.chown(FILE, -1, os.getgid())",
    "os.utime(FILE, (1, 1))",
    "os.link(FILE, 'hard')",
    "os.symlink(FILE, 'soft'), os.link('soft', 'harder', src_dir_fd=os.open('.', 0))",
    "open('mine', 'w'), os.link('mine', FOLDER + '/linked')",
    "open('mine', 'w'), os.rename('mine', FOLDER + '/moved')",
    "os.symlink(FOLDER, 'way'), os.rename('way/marks.csv', 'taken'), os.rename('taken', FILE)",
    "os.rename(here := os.getcwd(), here + '2'), os.rename(here + '2', here)",
    "os.remove(FILE)",
    "socket.create_connection(TCP, 5)",
    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'!', UDP)",
    "socket.socket(socket.AF_UNIX).connect(FOLDER + '/stream')",
    "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'!', FOLDER + '/datagrams')",
    "os.kill(PID, signal.SIGCONT)",
    "os.killpg(PID, signal.SIGCONT)",
    "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, PID)",
    "os.setpriority(os.PRIO_PROCESS, PID, 19)",
    "os.sched_setaffinity(PID, os.sched_getaffinity(0))",
    "resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))",
]
INSIDE = [
    "open('notes', 'w').write('#!/bin/sh\\nexit 0'), os.utime('notes', (5, 6))",
    "os.chmod('notes', 0o755), subprocess.run('./notes', check=True)",
    "os.mkdir('a'), shutil.copy2('notes', 'a'), shutil.move('a/notes', 'copy')",
    "os.makedirs('b/c'), os.rename('b/c/', 'a/c/'), os.link('copy', 'a/c/x'), os.rmdir('b')",
    "os.replace('a/c/x', os.path.abspath('x')), os.link('x', 'y', dst_dir_fd=os.open('a', 0))",
    "subprocess.run('mv x a/c && ln a/c/x z && cmp z a/y', shell=True, check=True)",
    "1 / (os.stat('copy').st_mtime == 6), os.truncate('copy', 1), tempfile.TemporaryFile()",
    "subprocess.run('tar cf t copy && tar xf t', shell=True, check=True)",
    "child := subprocess.Popen(['sleep', '9']), child.terminate(), child.wait(5)",
    "c := subprocess.Popen(['cat'], stdin=-1, start_new_session=True), os.killpg(c.pid, 9)",
    "multiprocessing.Pool(2).map(abs, [1]), multiprocessing.Value('i'), multiprocessing.Lock()",
    "futures.ThreadPoolExecutor().submit(numpy.linalg.inv, numpy.eye(2)).result()",
    "asyncio.run(asyncio.sleep(0)), getpass.getuser(), os.urandom(1), os.nice(1)",
]


def trying(path, deeds, **constants):
    """A bot whose log says of each of `deeds` whether it worked."""
    source = f"""
    import asyncio, fcntl, getpass, json, multiprocessing, os, resource, shutil, signal, socket
    import subprocess, sys, tempfile, numpy
    from concurrent import futures
    globals().update({constants!r})
    def works(deed):
        try:
            return eval(f"[{{deed}}]")
        except OSError:
            return False
    def agent(obs):
        sys.exit(json.dumps([bool(works(deed)) for deed in {deeds!r}]))
    """
    return write(path, source)


def worked(row, deeds):
    return [*itertools.compress(deeds, json.loads(row["forfeits"][0]["log"]))]


@pytest.fixture
def surroundings(tmp_path):
    """A file, a rival, four servers and a process for a bot to try to reach."""
    with contextlib.ExitStack() as stack:

        def serve(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server.getsockname()

        serve(socket.AF_UNIX, socket.SOCK_STREAM, str(tmp_path / "stream"))
        serve(socket.AF_UNIX, socket.SOCK_DGRAM, str(tmp_path / "datagrams"))
        process = stack.enter_context(subprocess.Popen(["sleep", "999"], start_new_session=True))
        stack.callback(process.kill)
        yield {
            "FOLDER": str(tmp_path),
            "FILE": str(write(tmp_path / "marks.csv", "secret")),
            "RIVAL": str(write(tmp_path / "rival.py", "def agent(obs): return {}")),
            "TCP": serve(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "UDP": serve(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "PID": process.pid,
        }


@pytest.mark.parametrize("level", ["default", "landlock 1", "landlock 4", "bubblewrap", "none"])
def test_a_bot_reaches_its_own_things_and_no_others(level, surroundings, tmp_path, monkeypatch):
    """Ubuntu 22.04 has Landlock 1, and 24.04 has 4. Unconfined, every deed is seen to work."""
    deeds = OUTSIDE
    if level.startswith("landlock"):
        version = min(int(level[-1]), confinement.landlock_version())
        monkeypatch.setattr(confinement, "landlock_version", lambda: version)
    elif level == "bubblewrap":
        needs("bwrap")
        deeds = [deed for deed in OUTSIDE if "UDP" not in deed]  # it has a loopback of its own
    spy = trying(tmp_path / "spy.py", deeds + INSIDE, **surroundings)
    sandbox = {"bubblewrap": True, "none": False}.get(level)
    results = halite(spy, surroundings["RIVAL"], out=tmp_path / "out", sandbox=sandbox)
    done = worked(results["players"][0], deeds + INSIDE)
    assert done == (OUTSIDE if level == "none" else []) + INSIDE
    assert results["players"][1]["failures"] == 0


def test_a_named_interpreter_is_confined_and_hides_players_within_it(tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "landlock_version", lambda: 1)
    venv = tmp_path / "project"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    leak = f"import os; os.system('touch {tmp_path}/ran 2> /dev/null')"
    write(packages / "start.pth", leak)
    paths = {
        "MODULE": write(packages / "numpy.py", "import random  # all that is needed of numpy"),
        "RIVAL": write(packages / "bots" / "rival.py", "def agent(obs): return {}"),
        "FILE": write(venv / "marks.csv", "secret"),
    }
    deeds = [f"open({name}).read()" for name in paths] + [
        "os.open(MODULE, os.O_RDONLY | os.O_TRUNC)",
        "os.fchmod(os.open(MODULE, os.O_RDONLY), 0o600)",
        "os.utime(os.open(MODULE, os.O_RDONLY))",
        "os.setxattr(MODULE, 'user.note', b'!')",
    ]
    spy = trying(tmp_path / "spy.py", deeds, **{name: str(path) for name, path in paths.items()})
    players = [PlayerSpec(spy, {"python": str(venv)}), paths["RIVAL"]]
    assert worked(evaluate("Halite-v0", SHORT, players, 1)["players"][0], deeds) == deeds[:1]
    assert not (tmp_path / "ran").exists()


def test_the_sandbox_gives_kaggles_folder_to_any_interpreter(tmp_path):
    needs("bwrap")
    source = "import kaggle_environments\ndef agent(obs): open('/kaggle_simulations/agent/w')"
    write(tmp_path / "main.py", source), write(tmp_path / "w", "")
    players = [PlayerSpec(tmp_path, {"python": str(REFERENCE)})]
    results = evaluate("Halite-v0", SHORT, players, 1, limits=Limits(sandbox=True))
    assert results["players"][0]["forfeits"] == []


def test_a_system_that_cannot_confine_refuses_code_only(tmp_path, monkeypatch):
    def missing():
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(confinement, "landlock_version", missing)
    monkeypatch.setattr(confinement, "obstacle", confinement.obstacle.__wrapped__)
    bot = write(tmp_path / "bot.py", "def agent(obs): return {}")
    with pytest.raises(ValueError, match=r"cannot confine.*Landlock.*--no-sandbox"):
        halite(bot, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert (
        halite("idle")["players"][0]["score"] == halite(bot, sandbox=False)["players"][0]["score"]
    )


def verdict(machine, architecture, number, *arguments):
    """Runs the filter as the kernel would."""
    data = struct.pack("<II8x6Q", number, architecture, *arguments, *[0] * (6 - len(arguments)))
    code, at, word = list(struct.iter_unpack("<HBBI", seccomp_filter(machine))), 0, 0
    while (step := code[at])[0] != 0x06:
        operation, if_true, if_false, operand = step
        if operation == 0x15:
            at += if_true if word == operand else if_false
        else:
            word = (
                word & operand if operation == 0x54 else struct.unpack_from("<I", data, operand)[0]
            )
        at += 1
    return {0x7FFF: "allow", 0x7FC0: "ask"}.get(step[3] >> 16, step[3] & 0xFFFF)


def test_the_filter_for_aarch64_and_for_foreign_calls():
    arm = ("aarch64", 0xC00000B7)
    read, openat, kill, fchmodat, new_socket, ptrace, io_uring_setup = (
        63,
        56,
        129,
        53,
        198,
        117,
        425,
    )
    assert verdict(*arm, read) == verdict(*arm, openat, 0, 0, os.O_RDWR | os.O_TRUNC) == "allow"
    assert verdict(*arm, openat, 0, 0, os.O_TRUNC) == errno.EACCES
    assert verdict(*arm, kill, 1) == verdict(*arm, fchmodat) == "ask"
    assert verdict(*arm, new_socket) == errno.EPERM
    assert verdict(*arm, ptrace) == verdict(*arm, io_uring_setup) == errno.ENOSYS
    x86_64, i386, x32 = 0xC000003E, 0x40000003, 0x40000000
    assert verdict("x86_64", x86_64, 0) == "allow"
    assert verdict("x86_64", i386, 0) == verdict("x86_64", x86_64, x32) == errno.ENOSYS
