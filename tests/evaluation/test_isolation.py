import contextlib
import os
import subprocess
import tempfile

import pytest
from submissions import entrants, halite, needs, pack, running_with, write

from covey.evaluation.scoring import evaluate

pytestmark = pytest.mark.xdist_group("halite")

# What a bot does on its third turn, and the reason that it is given.
FAULTS = {
    "hangs": ("while True: pass", "ran out of time"),
    "hangs, deaf to signals": (
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(999)",
        "ran out of time",
    ),
    "exits": ("sys.exit(3)", "exited with status 3"),
    "exits, leaving its pipes open": ("os.fork() and os._exit(0); time.sleep(999)", "exited"),
    "crashes": ("os.kill(os.getpid(), signal.SIGSEGV)", "was killed by signal 11"),
    "raises": ("[][0]", "raised IndexError: list index out of range"),
    "floods": ("while True: print('x' * 100000)", "printed more than 16 MB"),
    "eats memory": ("[bytearray(2**25) for _ in range(20)]", "used more than 200 MB"),
    "eats memory in children": (
        "os.fork(); os.fork(); x = b'x' * 2**26; time.sleep(999)",
        "used more than 200 MB",
    ),
    "leaves a child": ("subprocess.Popen(['sleep', '999'])", "left a process running"),
    "leaves a daemon": (
        "subprocess.run('sleep 999 &', shell=True, start_new_session=True)",
        "left a process running",
    ),
    "returns text": ("return 'hello'", "returned 'hello', not a dict"),
    "returns an object": ("return {'0-1': object()}", "which is no action"),
    "returns a bad order": ("return {'0-1': 'UP'}", "gave a bad order: 'UP'"),
    "returns too much": ("return {'x' * 2**25: 'NORTH'}", "returned more than 16 MB"),
}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the bots' own folders go."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def faulty(folder, deed):
    source = f"""
    import os, signal, subprocess, sys, time
    def agent(obs):
        print("turn", obs.step)
        if obs.step == 2:
            {deed}
    """
    return write(folder / "bad.py", source)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_bot_forfeits_alone_and_leaves_nothing(fault, tmp_path, scratch):
    deed, reason = FAULTS[fault]
    good = write(tmp_path / "good.py", "def agent(obs, config): return {}")
    clocks = {"turn_seconds": 0.5, "overage_seconds": 0.2} if "time" in reason else {}
    results = halite(faulty(tmp_path, deed), good, memory_mb=200, **clocks)
    bad, good = results["players"]
    assert (bad["failures"], good["failures"], good["score"]) == (1, 0, 5000)
    assert reason in bad["forfeits"][0]["reason"] and bad["score"] <= 0
    assert "turn 2" in bad["forfeits"][0]["log"] or fault == "floods"
    assert results["ranking"] == [1, 0]
    assert not running_with(str(scratch)) and not list(scratch.iterdir())


def test_a_helper_process_that_ends_with_the_bot_is_no_fault(tmp_path):
    source = """
    import multiprocessing, subprocess
    cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    def double(x): return 2 * x
    pool = multiprocessing.Pool(1)
    def agent(obs): assert pool.map(double, [2]) == [4]
    """
    assert halite(write(tmp_path / "bot.py", source))["players"][0]["forfeits"] == []


def test_slow_turns_draw_on_the_reserve(tmp_path):
    source = """
    import time
    def agent(obs, config):
        print(config.actTimeout, obs.remainingOverageTime)
        time.sleep(0.6)
    """
    (row,) = halite(write(tmp_path / "bot.py", source), turn_seconds=0.2, overage_seconds=1)[
        "players"
    ]
    turn, first, _, second, *_ = map(float, row["forfeits"][0]["log"].split())
    assert (turn, first) == (0.2, 1) and second < 0.9
    assert row["seconds_per_move"]["median"] > 0.3


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def agent(:", "failed to load: SyntaxError"),
        ("open('/kaggle_simulations/agent/w')", "only --sandbox"),
        ("x = 1", "defines no function agent"),
        ("import kaggle_environments", "run `covey kaggle-python`, add `--python kaggle`"),
        ("import numpy\ndef agent(obs): numpy.int(3)", "add `--python kaggle`"),
    ],
)
def test_a_bot_that_cannot_run_says_why_and_the_rest_play_on(source, reason, tmp_path):
    bad, idle = halite(write(tmp_path / "bot.py", source), "idle", games=2)["players"]
    assert (bad["failures"], idle["games"], idle["failures"]) == (2, 2, 0)
    assert reason in bad["forfeits"][0]["reason"]


def test_each_bot_has_its_own_modules_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    main = """
import os
def agent(obs):
    import util
    assert util.NAME == {!r} and "A_SECRET" not in os.environ
    assert os.path.exists("notes") == (obs.step > 0), "each game starts with a fresh folder"
    open("notes", "w").close()
"""
    write(tmp_path / "a" / "util.py", "NAME = 'a'")
    write(tmp_path / "a" / "main.py", main.format("a"))
    pack(tmp_path / "b.tar.gz", {"main.py": main.format("b"), "util.py": "NAME = 'b'"})
    zipped = pack(tmp_path / "c.zip", {"agent.py": main.format("c"), "util.py": "NAME = 'c'"})
    players = halite(tmp_path / "a", tmp_path / "b.tar.gz", zipped, games=2)["players"]
    assert [player["forfeits"] for player in players] == [[], [], []]
    assert not list(tmp_path.rglob("notes"))


def test_waiting_for_a_cpu_is_not_on_the_clock(tmp_path):
    """Eight sessions share one core with the bot, so its turn lasts nine times its work."""
    core = max(os.sched_getaffinity(0))
    source = f"""
    import os, time
    def agent(obs):
        os.sched_setaffinity(0, [{core} if obs.step == 1 else {min(os.sched_getaffinity(0))}])
        began = time.process_time()
        while obs.step == 1 and time.process_time() < began + 0.15: pass
    """
    bot = write(tmp_path / "honest.py", source)
    halite("idle")  # so that nothing compiles beside the load
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            hog = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            stack.callback(stack.enter_context(hog).kill)
            os.sched_setaffinity(hog.pid, [core])
        (row,) = halite(bot, turn_seconds=0.6, overage_seconds=0)["players"]
    assert row["forfeits"] == [] and row["seconds_per_move"]["worst"] >= 0.14


def test_a_bots_threads_and_processes_rest_during_a_rivals_turn(tmp_path):
    burner = """
    import os, threading, time
    def note():
        with open("times", "a", buffering=1) as times:
            while True: print(time.monotonic(), file=times), time.sleep(0.002)
    threading.Thread(target=note, daemon=True).start()
    os.fork() or (os.setsid(), note())
    def agent(obs):
        time.sleep(0.05)
        if obs.step == 3: raise SystemExit(" ".join(open("times").read().split()[-1500:]))
    """
    slow = """
    import time
    def agent(obs):
        if obs.step == 1: print(time.monotonic()), time.sleep(0.5), print(time.monotonic())
        assert obs.step < 2
    """
    bots = write(tmp_path / "burner.py", burner), write(tmp_path / "slow.py", slow)
    noted, turn = (row["forfeits"][0]["log"].split() for row in halite(*bots)["players"])
    began, ended = map(float, turn[:2])
    times = list(map(float, noted))
    assert max(times) > ended and not [at for at in times if began + 0.25 < at < ended]


@pytest.mark.parametrize("fault", ["hangs", "leaves a daemon", "exits"])
def test_the_sandbox_keeps_the_same_rules(fault, tmp_path):
    needs("bwrap")
    deed, reason = FAULTS[fault]
    bot = faulty(tmp_path, deed.replace("999", "998.765"))
    (row,) = halite(bot, sandbox=True, turn_seconds=0.5, overage_seconds=0.2)["players"]
    assert reason in row["forfeits"][0]["reason"] and not running_with("998.765")


def test_a_forfeit_scores_nothing_even_where_idling_would_win(tmp_path):
    bot = write(
        tmp_path / "bot.py", "def act(observations): return dict.fromkeys(observations, 99)"
    )
    results = evaluate("Pursuit-v0", {}, entrants(bot), 3)
    assert (results["players"][0]["score"], results["players"][0]["failures"]) == (0, 3)
    assert "action 99 for defender_0" in results["players"][0]["forfeits"][0]["reason"]
    assert results["baselines"][0]["score"] > 0
