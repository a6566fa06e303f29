import csv
import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from flatland_levels import level, train
from pages import NAMES, explained, hidden_cells, keys, rows_of
from playwright.sync_api import expect
from submissions import SHORT, entrants, write

from covey.evaluation.replays import replay
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("halite")]


def linked_files(page):
    addresses = page.eval_on_selector_all("#files a", "links => links.map(link => link.href)")
    return {Path(unquote(urlparse(address).path)) for address in addresses}


def test_names_stay_text_in_csv_and_the_terminal(tournament, call):
    for file in tournament.glob("*.csv"):
        with file.open(encoding="utf-8-sig", newline="") as table:
            cells = {cell for row in csv.reader(table) for cell in row}
        assert {NAMES[0], "'=west", NAMES[2]} <= cells and "=west" not in cells
    status, out, _ = call("replay", tournament / "replays/game-0.json.gz", "--losses", "--verify")
    assert status == 0 and "\x1b" not in out
    assert all(name in out for name in [*NAMES[:3], "[red]a\\x1b[2J"])
    assert "AssertionError: <b>loud</b>" in next(tournament.glob("logs/4-*-game-0.log")).read_text()


def test_a_battle_says_who_won_and_why_it_ended(tmp_path, visit):
    options = {"map_size": 12, "max_cycles": 60}
    evaluate("Battle-v0", options, entrants("scripted", "idle"), 2, out=tmp_path)
    page = visit(tmp_path / "report.html")
    assert re.search(r"scripted 10.7 \(won\), idle -0.290$", page.input_value("#game"))
    expect(page.locator("#ending")).to_have_text(
        "scripted won on team return, 10.7 to -0.290. The game ended at step 10, when idle had no "
        "unit left. Units left: scripted 2 of 2, idle 0 of 2."
    )
    meanings = explained(page)
    assert {"team return", "kills", "deaths"} <= meanings.keys()
    assert "share of games" in meanings["most kills"]


def stacks(observations, infos):
    """Connect Four: the first open column."""
    return {agent: seen["action_mask"].argmax() for agent, seen in observations.items()}


@pytest.mark.parametrize(
    ("max_moves", "words"),
    [
        (None, "a won on return, 1.000 to -1.000. Red made four in a row at step 19."),
        (3, "a and b drew on return, at 0.000. The game was cut after 3 moves"),
    ],
)
def test_connect_four_says_how_it_ended(tmp_path, visit, max_moves, words):
    players = [replace(PlayerSpec.of(stacks), name=name) for name in "ab"]
    evaluate("ConnectFour-v0", {}, players, 2, out=tmp_path, max_moves=max_moves)
    page = visit(tmp_path / "report.html")
    expect(page.locator("#players .key")).to_have_text(["a, as red", "b, as black"])
    expect(page.locator("#ending")).to_contain_text(words)


def test_a_loss_is_shown_however_late_it_came(tmp_path, visit, monkeypatch):
    monkeypatch.setattr("covey.evaluation.tournament.RECORDED_ROUNDS", 1)
    evaluate("Pursuit-v0", {}, entrants("chase"), 40, out=tmp_path)
    games = [row for row in rows_of(tmp_path / "games.csv") if row["player"] == "chase"]
    lost = next(row for row in games if row["score"] == "0.0")
    assert lost is not games[0]
    page = visit(tmp_path / "report.html")
    assert page.input_value("#game").endswith("chase 1.000 (won)")
    page.select_option("#game", f"Game {lost['game']} (worst of chase): chase 0.000 (lost)")
    expect(page.locator("#ending")).to_have_text(re.compile("escaped at .* the defenders lost"))
    assert "worse" not in page.text_content("#coverage")
    assert {"win rate", "capture rate"} <= explained(page).keys()


def test_an_elimination_is_named_beside_its_score(tmp_path, visit):
    # It keeps halite in the bank, but too little for a ship.
    spender = write(
        tmp_path / "spender.py",
        "def agent(obs): return dict.fromkeys(obs.players[obs.player][2], 'CONVERT')",
    )
    options = SHORT | {"players": 2, "convert_cost": 4800}
    evaluate("Halite-v0", options, entrants(spender, "idle"), 2, out=tmp_path / "out")
    replay([tmp_path / "out/replays/game-0.json.gz"], html=tmp_path / "replay.html")
    for name in ("replay.html", "out/report.html"):
        page = visit(tmp_path / name)
        expect(page.locator("#ending")).to_contain_text(
            "idle won on reward, 5,000 to -12.0. The game ended at step 1, when only idle was left."
        )
        expect(page.locator("#ending")).to_contain_text("Eliminated: spender.py at step 1 (-12.0).")
        expect(page.locator("#standing .out")).to_have_count(0)
        page.click("#forward")
        expect(page.locator("#standing .out")).to_contain_text("spender.py200")
    assert "spender.py -12.0 (eliminated at step 1)" in page.input_value("#game")
    assert "eliminated" in explained(page)["reward"]


@pytest.mark.parametrize("width", [1280, 390])
def test_every_figure_forfeit_and_log_can_be_read(tournament, visit, width):
    page, failing = visit(tournament / "report.html", width), "[red]a\\x1b[2J"
    assert f"{failing} forfeits" in page.input_value("#game")
    expect(page.locator("#ending")).to_contain_text(f"{failing} forfeited: raised AssertionError")
    expect(page.locator("td[data-name=reason]")).to_contain_text(["<b>loud</b>"] * 5)
    page.locator("#logs summary").first.click()
    expect(page.locator("#logs pre").first).to_be_visible()
    expect(page.locator("#logs pre").first).to_contain_text("AssertionError: <b>loud</b>")
    expect(page.locator("td[data-name=spent]")).to_have_count(4)
    assert not hidden_cells(page)
    clipped = "frames => frames.filter(frame => frame.scrollHeight > frame.clientHeight).length"
    assert page.eval_on_selector_all(".scrolls", clipped) == 0
    made = {path for kind in ("csv", "json", "gif") for path in tournament.glob(f"*.{kind}")}
    assert linked_files(page) == made


@pytest.fixture(scope="module")
def fifty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fifty")
    write(folder / "late" / "bad.py", "def agent(obs): raise KeyError('x' * 150)")
    for number in range(8):  # each is skipped with a note
        write(folder / "late" / f"essay-{number}.txt", "no player")
    players = [PlayerSpec("random", name=f"student_{n}_of_the_autumn_term") for n in range(49)]
    players.append(PlayerSpec(str(folder / "late")))
    evaluate("Halite-v0", SHORT | {"episode_steps": 4}, players, 4, out=folder / "out")
    return folder / "out"


@pytest.mark.parametrize("width", [1280, 390])
def test_fifty_players_fit(fifty, visit, width):
    page = visit(fifty / "report.html", width)
    names = page.locator(".leading td:first-child").all_text_contents()
    titles = " ".join(page.locator("#game option").all_text_contents())
    worst = " and ".join(re.findall(r"worst of (.*?)\):", titles))
    assert len(names) == 50 and sorted(re.split(", | and ", worst)) == sorted(names)
    page.locator("#logs summary").first.click()
    # Only the table of each against each scrolls sideways, and its names stay.
    assert all(name.startswith("against ") for name in hidden_cells(page))
    page.locator(".matrix td:last-child").first.scroll_into_view_if_needed()
    for cell in ("first", "last"):
        expect(page.locator(f".matrix td:{cell}-child").first).to_be_in_viewport(ratio=0.9)
    assert page.locator(".note:visible").count() == 4 < page.locator(".note").count()
    page.locator("#charts summary").first.click()
    page.locator("#charts .key").nth(30).hover()
    expect(page.locator("#charts .pointed")).to_have_text("student_30_of_the_autumn_term")


def test_a_comparison_draws_its_scores_and_links_its_files(tmp_path, visit, call):
    finals = {NAMES[2]: [1, 2, 3], "better": [11, 12, 16]}
    rows = [f"{run},game,{n},9,{x}\n" for run, own in finals.items() for n, x in enumerate(own)]
    curves = write(tmp_path / "c.csv", "algorithm,game,seed,steps,return\n" + "".join(rows))
    out = tmp_path / "out"
    assert call("compare", curves, "--out", out)[0] == 0
    for width in (1280, 390):
        page = visit(out / "compare.html", width)
        scores = page.locator("figure", has_text="Final scores")
        expect(scores.locator("circle")).to_have_count(6)
        expect(scores.locator(".score")).to_have_text(["13", "2"])
        expect(scores.locator(".interval")).to_have_count(2)
        expect(scores).to_contain_text(NAMES[2])
        assert not hidden_cells(page)
    assert linked_files(page) == {*out.glob("[!.]*")} - {out / "compare.html"}
    assert {out / "scores.pdf", out / "curves.svg", out / "seeds.csv"} <= linked_files(page)


def test_the_viewer_has_every_test_or_says_which_it_lacks(tmp_path, visit, monkeypatch):
    for test in range(5):
        (folder := tmp_path / "levels" / f"Test_{test}").mkdir(parents=True)
        content = level(
            ["╶──────╴"], train([0, 1, 1], (0, 6), latest_arrival=9 if test < 4 else 1), steps=12
        )
        for number in range(2):
            (folder / f"{number}.json").write_text(json.dumps(content))

    def report(name):
        players, out = entrants("shortest_path"), tmp_path / name
        evaluate("Flatland-v0", {}, players, 1, out=out, levels=tmp_path / "levels")
        return visit(out / "report.html")

    page = report("whole")
    games = page.locator("#game option").all_text_contents()
    assert all(any(f"Test_{test}" in game for game in games) for test in range(5))
    assert "Test_4" in games[0] and "none of" not in page.text_content("#coverage")
    states = set().union(*keys(page, "#game-charts").values())
    assert len(states) == 3 and not states & set().union(*keys(page, "#charts").values())
    page.select_option("#unit", index=1)
    expect(page.locator("#facts")).to_contain_text("positionnot on the board")
    monkeypatch.setattr("covey.evaluation.report.page.MAX_SCENE_BYTES", 1)
    expect(report("full").locator("#coverage")).to_contain_text(
        "none of Test_0, Test_1, Test_2, Test_3."
    )
