import csv
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import pytest
from submissions import SHORT, WANDERER, entrants, halite, running_with, wanderers, write
from trials import untimed, wait_until

from covey.envs import make_game
from covey.evaluation import Limits, tournament
from covey.evaluation.scoring import evaluate
from covey.evaluation.store import FILE
from covey.evaluation.workers import Workers
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("halite")
LONGER = SHORT | {"episode_steps": 40}
FLATLAND = {"x_dim": 24, "y_dim": 24, "max_episode_steps": 120}


def test_empty_seats_go_to_idle_and_a_repeated_name_is_its_own_entry():
    results = halite("random", "idle", "random", games=30, options={"episode_steps": 6})
    assert [(p["name"], p["games"]) for p in results["players"] + results["baselines"]] == [
        ("random", 30),
        ("idle", 30),
        ("random", 30),
        ("idle", 30),
    ]
    assert results["ranking"][0] == 1 and sorted(*results["too_close"]) == [0, 2]
    assert [pair["apart"] for pair in results["head_to_head"]] == [True, False, True]
    first = results["players"][0]
    assert first["interval"][0] < first["score"] < first["interval"][1]


def test_games_are_the_same_in_a_batch_and_one_by_one(monkeypatch):
    players = ["random", "idle", "random", "random", "random"]
    together = halite(*players, games=4)
    monkeypatch.setattr(tournament, "WORLDS_AT_ONCE", 1)
    assert untimed(halite(*players, games=4)) == untimed(together)


def test_a_challenger_plays_every_game():
    results = evaluate("Halite-v0", SHORT, entrants(*["random"] * 8), 8, challenger=True)
    games = [player["games"] for player in results["players"]]
    assert (results["games"], games[0], sorted(games[1:])) == (8, 8, [0] + [4] * 6)


def test_resume_plays_only_what_is_missing_and_only_under_the_same_flags(tmp_path):
    bots, out = wanderers(tmp_path, 2), tmp_path / "out"
    seen = []

    def resume(games=5, seed=0):
        more = {"resume": True, "progress": lambda done, total: seen.append(done)}
        return evaluate("Halite-v0", LONGER, entrants(*bots), games, seed, out, **more)

    resume(games=2)
    assert untimed(resume()) == untimed(halite(*bots, games=5, out=tmp_path / "b", options=LONGER))
    assert seen == [0, 1, 2, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="already in use; add --resume"):
        halite(*bots, out=out)
    with pytest.raises(ValueError, match="different --seed"):
        resume(seed=1)
    with pytest.raises(ValueError, match="more --games"):
        resume(games=4)
    with sqlite3.connect(out / FILE) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ValueError, match="another program has it open"):
            resume()


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_killed_and_resumed_equals_unbroken(workers, tmp_path, ray_running):
    bots, scratch, stall = wanderers(tmp_path, 2), tmp_path / "scratch", tmp_path / "stall"
    # Its first game in the third seat stalls for as long as that file is there.
    source = f"""
import os, time
def stalling(obs, config):
    while obs.player == 3 and os.path.exists({str(stall)!r}):
        open({str(stall)!r}, "w").write("stalled")
        time.sleep(999)
    return agent(obs, config)
"""
    bots.insert(0, write(tmp_path / "stalling.py", f"TURN = 7\n{WANDERER}{source}"))
    unbroken = halite(*bots, games=6, out=tmp_path / "unbroken", options=LONGER, sandbox=False)
    stall.touch()
    scratch.mkdir()
    command = [sys.executable, "-m", "covey.cli", "evaluate", "Halite-v0", "--games=6", "--out=out"]
    command += [f"--set={name}={value}" for name, value in LONGER.items()]
    command += [f"--workers={workers}", "--no-sandbox", *(bot.name for bot in bots)]
    environment = os.environ | {"TMPDIR": str(scratch), "RAY_TMPDIR": "/tmp"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        try:
            wait_until(lambda: stall.read_text() or process.poll() is not None)
            wait_until(lambda: b'"number": 0' in (tmp_path / "out" / FILE).read_bytes())
            time.sleep(0.5)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    wait_until(lambda: not running_with(str(scratch / "covey-bot")))
    stall.unlink()

    seen = []
    resumed = evaluate(
        "Halite-v0",
        LONGER,
        entrants(*bots),
        6,
        out=tmp_path / "out",
        resume=True,
        limits=Limits(sandbox=False),
        workers=Workers(lambda: None, 2, always=True),
        progress=lambda done, total: seen.append(done),
    )
    assert 0 < seen[0] < 6 and untimed(resumed) == untimed(unbroken)


def test_a_folder_of_levels_is_scored_by_test_and_entries_take_a_guard(tmp_path):
    from covey.envs.flatland import save_level

    for name, trains in (("Test_2/Level_0", 12), ("Test_2/Level_1", 12), ("Test_10_Level_0", 3)):
        game = make_game("Flatland-v0", n_agents=trains, **FLATLAND)
        game.reset(state := game.allocate(1), [0], [len(name) + int(name[-1])])
        save_level(state.levels[0], tmp_path / "levels" / f"{name}.json")
    bot = write(tmp_path / "on.py", "def act(observations): return dict.fromkeys(observations, 2)")
    guard = {"guard": "reserved"}
    players = [
        *entrants("shortest_path"),
        PlayerSpec("shortest_path", guard, name="guarded"),
        PlayerSpec(str(bot), guard, name="code"),
    ]
    out = tmp_path / "out"
    for litter in ("Test_2/._Level_0.json", "__MACOSX/Level_0.json"):
        write(tmp_path / "levels" / litter, "not a level")
    results = evaluate("Flatland-v0", {}, players, out=out, levels=tmp_path / "levels")
    plain, guarded, code = results["players"]
    assert [(test, row["games"]) for test, row in plain["tests"].items()] == [
        ("Test_2", 2),
        ("Test_10", 1),
    ]
    assert plain["deadlocks"] > 0 == guarded["deadlocks"] == code["deadlocks"] == code["failures"]
    assert results["baselines"][0]["arrived"] == 0 < guarded["arrived"]
    with (out / "tests.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 2 * 4
    shutil.copy(bot, tmp_path / "levels" / "broken.json")
    with pytest.raises(ValueError, match=r"broken\.json"):
        evaluate("Flatland-v0", {}, players, levels=tmp_path / "levels")
