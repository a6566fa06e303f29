import csv
import json
import shutil
import sqlite3
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ladder_trials import trial
from matrix_games import BiasedRps, Inspection
from submissions import SHORT, wanderers, write
from trials import untimed

from covey.evaluation import evaluate, scoring
from covey.evaluation.store import FILE, Store
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("halite")
SAMPLES = Path(__file__).parents[1] / "formats"


class Highest(BiasedRps):
    """The higher of 40 bids wins."""

    payoffs = np.sign(np.subtract.outer(np.arange(40), np.arange(40)))

    def _reset(self, state, rows, seeds):
        super()._reset(state, rows, seeds)
        state.moves[rows] = (seeds % 997)[:, None]

    def _observe(self, state, worlds, agents, out):
        out[:, 0] = state.moves[worlds, agents] / 997


def bid(amount, observations):
    return dict.fromkeys(observations, amount)


def bidders(count=8, **changed):
    amounts = {f"bot{n}": n for n in range(count)} | changed
    return {name: partial(bid, own) for name, own in amounts.items() if own is not None}


def update(out, players, game=Highest, games=12, **more):
    return evaluate(game, players, games=games, out=out, resume=True, **more)


def stored(out):
    with sqlite3.connect(out / FILE) as database:
        return [text for (text,) in database.execute("SELECT json FROM games ORDER BY number")]


def names(results):
    return [results["players"][entry]["name"] for entry in results["ranking"]]


def comparable(results):
    return untimed(results | {"retired": [row["score"] for row in results["retired"]]})


@pytest.fixture(scope="module")
def first_week(tmp_path_factory):
    update(out := tmp_path_factory.mktemp("ladder") / "out", bidders())
    return out


@pytest.fixture
def out(first_week, tmp_path):
    return shutil.copytree(first_week, tmp_path / "out")


def test_a_resubmission_plays_few_games_and_inherits_none(tmp_path):
    update(out := tmp_path, bidders(30))
    before, results = stored(out), update(out, bidders(30, bot0=39))
    new, (old,) = results["players"][0], results["retired"]
    assert stored(out)[: len(before)] == before and results["games"] - len(before) == 12
    assert len(before) / 10 >= 12 and new["record"] == {"wins": 12, "draws": 0, "losses": 0}
    assert (old["name"], old["games"], old["wins"]) == ("bot0 (version 1)", 12, 0)
    assert names(results).index("bot0") < 3 and len(results["ranking"]) == 30
    assert results["notes"][0] == "Update 2: changed bot0."
    assert np.mean([row["rating"] for row in results["players"]]) == pytest.approx(0, abs=1e-6)
    # It starts in the middle of the field, and climbs to meet the best.
    met = [max(set(json.loads(game)["seating"]) - {31}) for game in stored(out)[len(before) :]]
    assert np.mean(met[-4:]) > max(np.mean(met[:2]), 22)
    rows = csv.DictReader((out / "history.csv").read_text("utf-8-sig").splitlines())
    own = [(r["version"], r["updates"], int(r["places"])) for r in rows if r["player"] == "bot0"]
    assert [row[:2] for row in own] == [("1", "1"), ("2", "2")] and own[0][2] > 25 > own[1][2]


def test_renaming_reordering_withdrawing_and_returning_play_nothing(out):
    before, players = stored(out), dict(reversed(bidders(bot3=None, bot4=None, carol=4).items()))
    results = update(out, players)
    assert results["notes"][0] == "Update 2: renamed bot4 to carol; withdrawn bot3."
    assert results["players"][0]["name"] == "carol" and "bot3" not in names(results)
    back = update(out, bidders())
    assert stored(out) == before and back["retired"] == [] and len(back["updates"]) == 3
    assert results["players"][0]["score"] == back["players"][4]["score"]


def test_an_old_version_stays_as_a_mark_and_a_twin_plays_its_own_games(out):
    results = update(out, bidders(bot5=35, old5=5, twin=6))
    by_name = {row["name"]: row for row in results["players"]}
    assert results["retired"] == [] and 48 + 12 <= results["games"] <= 48 + 24
    assert by_name["old5"]["games"] >= 12 <= by_name["twin"]["games"]
    assert by_name["bot5"]["record"]["losses"] == 0


@pytest.mark.parametrize("method", ["add", "settle"])
def test_killed_at_any_point_an_update_goes_on_to_the_same_results(method, tmp_path, monkeypatch):
    few = bidders(5)
    update(tmp_path / "first", few, games=6)
    later, left, whole = (
        few | {"bot0": partial(bid, 4), "late": partial(bid, 2)},
        [0],
        getattr(Store, method),
    )

    def dying(*arguments):
        whole(*arguments)
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt

    unbroken = update(shutil.copytree(tmp_path / "first", tmp_path / "whole"), later, games=6)
    monkeypatch.setattr(Store, method, dying)
    for calls in (1, 2, 3):
        out, left[0] = shutil.copytree(tmp_path / "first", tmp_path / str(calls)), calls
        with pytest.raises(KeyboardInterrupt):
            update(out, later, games=6)
        assert comparable(update(out, later, games=6)) == comparable(unbroken)
        assert stored(out) == stored(tmp_path / "whole")


def test_more_games_go_to_everyone_and_other_flags_are_refused(out):
    assert comparable(update(out, bidders(bot0=39))) == comparable(update(out, bidders(bot0=39)))
    assert min(row["games"] for row in update(out, bidders(bot0=39), games=14)["players"]) >= 14
    with pytest.raises(ValueError, match="different --seed"):
        update(out, bidders(bot0=38), games=14, seed=1)
    assert len(update(out, bidders(bot0=39), games=14)["updates"]) == 2


def test_a_challenger_and_the_payoffs_by_side_go_on(tmp_path):
    first = {"mine": partial(bid, 0), "rival": partial(bid, 1)}
    update(tmp_path / "a", first, BiasedRps, 4, challenger=True)
    later = first | {"mine": partial(bid, 2)}
    assert update(tmp_path / "a", later, BiasedRps, 4, challenger=True)["players"][0]["wins"] == 4
    first = {"a": partial(bid, 0), "b": partial(bid, 0)}
    update(tmp_path / "b", first, Inspection, 4)
    found = update(tmp_path / "b", first | {"b": partial(bid, 1)}, Inspection, 4)["payoffs"]
    assert found["table"] == [[3, -1], [-2, 1]]


def test_files_are_known_by_their_content(tmp_path):
    bots, out = wanderers(tmp_path / "class", 2), tmp_path / "out"
    again = partial(update, out, [tmp_path / "class"], "Halite-v0", 2, options=SHORT)
    again()
    bots[0].rename(bots[0].with_name("zoe.py"))
    assert again()["games"] == 2
    write(bots[1], "def agent(obs):\n    print('trying')\n    return {}[0]\n")
    changed, zoe = (results := again())["players"]
    assert (changed["games"], changed["failures"], zoe["games"], results["games"]) == (2, 2, 4, 4)
    assert changed["forfeits"][0]["reason"].endswith("at bot1.py, line 3")
    assert sorted(p.name for p in (out / "logs").iterdir()) == [
        f"1-bot1.py-game-{number}.log" for number in (2, 3)
    ]


def test_an_export_with_the_same_weights_and_another_temperature_is_a_new_version(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "1", tmp_path / "samples"))
    again = partial(update, "out", ["ppo"], "Pursuit-v0", 4, options={"scenario": "scenario.json"})
    first, manifest = again(), json.loads(Path("ppo/manifest.json").read_text())
    for policy in manifest["policies"].values():
        policy["model"]["temperature"] = 0.5
    Path("ppo/manifest.json").write_text(json.dumps(manifest))
    assert again()["games"] == first["games"] + 4


def test_the_first_release_s_evaluation_goes_on_as_a_ladder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "1", tmp_path / "samples"))
    then, options = (
        json.loads(Path("evaluation/results.json").read_text()),
        {"scenario": "scenario.json"},
    )
    players = [PlayerSpec("chase", name="late"), PlayerSpec("players.yaml")]
    now = scoring.evaluate("Pursuit-v0", options, players, None, 0, Path("evaluation"), resume=True)
    assert now["games"] == then["games"] + 6 and len(now["episode_seeds"]) == 6
    assert [row["score"] for row in now["players"][1:]] == [row["score"] for row in then["players"]]


def test_the_second_release_s_evaluation_goes_on_as_a_ladder(tmp_path):
    out = shutil.copytree(SAMPLES / "2" / "halite_evaluation", tmp_path / "out")
    then, before = json.loads((out / "results.json").read_text()), stored(out)
    now = update(out, ["miner", "idle"], "Halite-v0", None, options=then["options"])
    assert now["notes"][0] == "Update 2: new miner; withdrawn random."
    assert stored(out)[: len(before)] == before and now["players"][0]["games"] == then["games"]
    assert now["retired"][0]["score"] == then["players"][0]["score"]


def test_a_stored_ladder_is_reported_again_with_no_game_played(tmp_path):
    out = shutil.copytree(SAMPLES / "3" / "ladder", tmp_path / "out")
    then = json.loads((out / "results.json").read_text())
    now = update(out, ["miner", "idle"], "Halite-v0", None, options=then["options"])
    assert (now["games"], now["updates"]) == (then["games"], then["updates"])
    assert now["head_to_head"] == then["head_to_head"]


@pytest.mark.parametrize("seats", [2, 4])
def test_in_simulation_an_update_is_cheap_and_its_intervals_cover(seats):
    rng = np.random.default_rng(0)
    share, _, off, _, covered, _, again, _, _ = np.mean(
        [trial(30, seats, 16, rng) for _ in range(3)], 0
    )
    assert share < 0.1 + 1e-9 and covered > 0.93 and off < again + 1
