import base64
import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from flatland_levels import level, run, started, train
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright
from submissions import SHORT, entrants, needs, wanderers, write

from covey.envs.flatland import write_trajectory
from covey.evaluation.replays import replay
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("halite")]
NAMES = ["Süd & <Ost>", "=west", "</script><img src=x onerror=alert(1)>", "[red]a\x1b[2J"]


@pytest.fixture(scope="module")
def browser():
    program = needs("chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and fetch nothing."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    expect.set_options(timeout=60_000)

    def visit_(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800 if width > 390 else 664})
        page.goto(path.as_uri())
        if page.locator("#viewer").count():
            expect(page.locator("#step")).to_contain_text("step 0 of")
        return page

    yield visit_
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def tournament(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tournament")
    bots = wanderers(folder, 3)
    bots.append(write(folder / "bad.py", "def agent(obs): assert obs.step < 9, '<b>loud</b>'"))
    players = [PlayerSpec(str(bot), name=name) for name, bot in zip(NAMES, bots, strict=True)]
    evaluate("Halite-v0", SHORT | {"episode_steps": 40}, players, 5, out=folder / "out")
    return folder / "out"


def picture(page):
    return page.evaluate("document.getElementById('board').toDataURL()")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def explained(page):
    """What the first table says of each of its columns."""
    lines = page.locator(".leading .explained").all_text_contents()
    return dict(line.split(": ", 1) for line in lines)


def hidden_cells(page):
    """The columns with a cell that only scrolling sideways would show."""
    script = """cells => cells.filter(cell => {
        const [box, frame] = [cell, cell.closest('.scrolls')].map(e => e.getBoundingClientRect());
        return cell.textContent && (!box.width || box.right > Math.min(frame.right, innerWidth) + 1)
    }).map(cell => cell.dataset.name)"""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return set(page.eval_on_selector_all("td", script))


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


def test_the_halite_report_plays_inspects_and_jumps_to_a_loss(tournament, visit):
    page = visit(tournament / "report.html")
    names = page.locator("table >> nth=0 >> td:first-child").all_text_contents()
    assert set(names) == {*NAMES[:3], "[red]a\\x1b[2J"}
    assert page.locator("img, b").count() == 0
    expect(page.locator("#charts polyline")).to_have_count(8)

    start, box = picture(page), page.locator("#board").bounding_box()
    side = min(box["width"], box["height"]) / 7
    page.click("#board", position={"x": 1.5 * side, "y": 1.5 * side})
    expect(page.locator("#facts")).to_contain_text(f"player{NAMES[0]}cargo0positionrow 1, column 1")
    page.click("#forward")
    expect(page.locator("#step")).to_contain_text("step 1 of")
    page.fill("#scrub", "20")
    expect(page.locator("#step")).to_contain_text("step 20 of")
    assert picture(page) != start
    page.click("#play")
    expect(page.locator("#step")).to_have_text("step 39 of 39")

    step, _, words = page.locator("#marks option").first.text_content().partition(": ")
    page.select_option("#marks", index=0)
    expect(page.locator("#step")).to_contain_text(f"step {step} of")
    assert f"loses {page.input_value('#unit')}:" in words
    page.select_option("#game", index=1)
    expect(page.locator("#step")).to_contain_text("step 0 of")


def test_the_flatland_viewer_jumps_to_a_deadlock(tmp_path, visit):
    trains = train([0, 1, 1], (0, 6)), train([0, 6, 3], (0, 1))
    env = started(level(["╶──────╴"], *trains, steps=12), record=True)
    run(env)
    write_trajectory(env, tmp_path / "run")
    replay([tmp_path / "run"], html=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    marks, top = page.locator("#marks"), page.locator("#board").bounding_box()["y"]
    below = marks.bounding_box()["y"] - top
    page.select_option("#marks", index=1)
    assert marks.bounding_box()["y"] - page.locator("#board").bounding_box()["y"] == below
    assert page.input_value("#unit") == "train 1"
    expect(page.locator("#facts")).to_contain_text("statedeadlocked")
    with pytest.raises(ValueError, match="not a page that covey wrote"):
        replay([tmp_path / "run"], html=write(tmp_path / "mine.html", "<p>my work"))


@pytest.mark.parametrize("width", [1280, 390])
def test_the_flatland_viewer_says_and_draws_why_trains_were_late(tmp_path, visit, width):
    rows = ["╶──┬────╴", "   ╵", "╶───────╴"]
    trains = (
        *(train([0, 2, 1], (0, 7)), train([0, 5, 3], (0, 1))),
        train([2, 2, 1], (2, 7), max_speed="3/5"),
        train([2, 1, 1], (2, 7), latest_arrival=9),
        train([2, 1, 1], (2, 7), earliest_departure=30),
    )
    options = {"level": level(rows, *trains, steps=20)}
    evaluate("Flatland-v0", options, entrants("shortest_path"), out=tmp_path)
    page = visit(tmp_path / "report.html", width)
    assert page.locator("#marks option").all_text_contents() == [
        "3: train 0 is jammed nose to nose with train 1",
        "3: train 1 is jammed nose to nose with train 0",
        "12: train 3 arrives 3 late: waiting 4",
        "20: train 4 is cancelled",
    ]
    page.select_option("#marks", index=2)
    expect(page.locator("#standing")).to_contain_text("jammed2")
    expect(page.locator("#facts")).to_contain_text("arrived12delay4: waiting 4 for train 2")
    expect(page.locator("#diagram figcaption")).to_contain_text("train 3: 3 late")
    expect(page.locator("#diagram .label")).to_have_text(["train 2"])
    plan, due = (page.locator(f"#diagram .{name}").bounding_box() for name in ("plan", "due"))
    end = page.locator("#diagram .run").last.bounding_box()
    assert plan["x"] + plan["width"] < due["x"] < end["x"] + end["width"] <= width
    page.locator("#diagram .due").click()
    expect(page.locator("#step")).to_have_text("step 9 of 20")
    assert not hidden_cells(page)
    assert len(page.text_content("h1")) < 200, "the level is no heading"
    expect(page.locator("#ending")).to_have_text(
        "The game ended at step 20, with trains still to arrive. "
        "Trains: 2 jammed, 1 on time, 1 late, 1 cancelled."
    )
    meanings, metrics = (
        explained(page),
        ("cancelled", "deadlocks", "malfunctions", "jammed", "late"),
    )
    assert "share" in meanings["arrived"] and all("per game" in meanings[own] for own in metrics)
    page.select_option("#marks", index=2)
    for part in ("#board", "#marks", "#facts"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_a_dispatchers_one_step_is_shown_as_all_the_trains_steps(tmp_path, visit):
    evaluate("FlatlandDispatch-v0", {"n_agents": 3}, entrants("first_come"), 1, out=tmp_path)
    rows = [row for row in rows_of(tmp_path / "trains.csv") if row["player"] == "first_come"]
    last = max(int(row["arrived"]) for row in rows)
    expect(visit(tmp_path / "report.html").locator("#step")).to_have_text(f"step 0 of {last}")


def test_any_other_game_is_shown_as_pictures(tmp_path, visit):
    evaluate("Pursuit-v0", {}, entrants("cover", "chase"), 10, out=tmp_path)
    page = visit(tmp_path / "report.html")
    start = picture(page)
    page.press("#board", "ArrowRight")
    expect(page.locator("#step")).to_contain_text("step 1 of")
    assert picture(page) != start
    expect(page.locator("#side")).to_be_hidden()
    assert set(page.locator(".leading td[data-name=as]").all_text_contents()) == {"defenders"}
    expect(page.locator("#players")).to_contain_text(", as defenders")
    # The one chart ends at the leaderboard's figures.
    expect(page.locator("#charts figcaption")).to_have_text(["Mean win rate so far"])


def keys(page, where):
    """The colours that stand beside each name."""
    script = """keys => keys.map(key =>
        [key.textContent, key.querySelector('.swatch').style.backgroundColor])"""
    found = {}
    for name, colour in page.eval_on_selector_all(f"{where} .key", script):
        found.setdefault(name, set()).add(ImageColor.getrgb(colour))
    return found


def board(page):
    return Image.open(io.BytesIO(base64.b64decode(picture(page).partition(",")[2]))).convert("RGB")


def choose(page, game):
    page.fill("#scrub", "1")
    page.select_option("#game", index=game)
    expect(page.locator("#step")).to_contain_text("step 0 of")


def test_a_halite_player_has_one_colour_in_every_seat_and_chart(tournament, visit):
    page, seatings = visit(tournament / "report.html"), set()
    overview = keys(page, "#charts")
    assert (
        sorted(map(len, overview.values())) == [1] * 4 and len(set().union(*overview.values())) == 4
    )
    for game in range(page.locator("#game option").count()):
        choose(page, game)
        assert keys(page, "#viewer") == overview
        first = next(iter(keys(page, "#players")))
        side = board(page).width / 7
        assert {board(page).getpixel((1.5 * side, 1.5 * side))} == overview[first]
        seatings.add(first)
    assert len(seatings) > 1


def test_battles_armies_have_their_players_colours(tmp_path, visit):
    evaluate(
        "Battle-v0",
        {"map_size": 12, "max_cycles": 4},
        entrants("scripted", "idle"),
        4,
        out=tmp_path,
    )
    page, on_the_left = visit(tmp_path / "report.html"), set()
    overview = keys(page, "#charts")
    for game in range(page.locator("#game option").count()):
        choose(page, game)
        left, right = keys(page, "#players")
        assert keys(page, "#players") == {name: overview[name] for name in (left, right)}
        half = board(page).crop((0, 0, board(page).width // 2, board(page).width))
        seen = {colour for _, colour in half.getcolors()}
        assert overview[left] <= seen and not overview[right] & seen
        on_the_left.add(left)
    assert len(on_the_left) == 2
    expect(page.locator("#ending")).to_contain_text("reached its time limit at step 4")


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


def test_every_listed_unit_has_its_owner(tournament, visit):
    page, owners = visit(tournament / "report.html"), []
    for number, text in enumerate(page.locator("#unit option").all_text_contents()[1:], 1):
        if (owner := text.rpartition(": ")[0]) not in owners[-1:]:
            owners.append(owner)
            page.select_option("#unit", index=number)
            expect(page.locator("#facts dd").first).to_have_text(owner)
    assert owners == page.locator("#players .key").all_text_contents()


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


def test_back_and_reload_keep_the_game_the_step_and_the_unit(tournament, visit, tmp_path):
    page = visit(tournament / "report.html")
    choose(page, 1)
    page.select_option("#unit", index=1)
    page.fill("#scrub", "7")

    def seen():
        return picture(page), *map(page.input_value, ("#game", "#unit", "#scrub"))

    chosen = seen()
    page.goto(write(tmp_path / "other.html", "<p>elsewhere").as_uri())
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#step")).to_contain_text("step 7 of")
        assert seen() == chosen
    page.click("#forward")
    expect(page.locator("#step")).to_contain_text("step 8 of")


def test_a_loss_can_be_visited_again_and_its_ship_is_nowhere_afterwards(tournament, visit):
    page = visit(tournament / "report.html")
    loss = page.locator("#marks option").first
    step = int(loss.text_content().partition(":")[0])
    for _ in range(2):
        loss.click()
        expect(page.locator("#step")).to_contain_text(f"step {step} of")
        expect(page.locator("#facts")).to_contain_text("positionrow")
        page.fill("#scrub", str(step + 1))
        expect(page.locator("#facts")).to_contain_text("positionnot on the board")
    marked = picture(page)
    page.select_option("#unit", index=0)
    assert picture(page) == marked, "nothing may ring a sunk ship"
    for words in ("boxed in: Sunk by", "told apart: Yes if", "of the 5 games", "in a sample of 5"):
        expect(page.locator("body")).to_contain_text(words)


def test_a_ship_that_is_built_and_sunk_in_one_step_can_be_found(tmp_path, visit):
    # Its first ship converts. The second then waits on the shipyard, where the third is built.
    builder = """def agent(obs):
    _, yards, ships = obs.players[obs.player]
    return {yard: "SPAWN" for yard in yards} or {ship: "CONVERT" for ship in ships}"""
    players = [PlayerSpec(str(write(tmp_path / "builder.py", builder))), PlayerSpec("idle")]
    evaluate(
        "Halite-v0", SHORT | {"episode_steps": 5, "players": 2}, players, 2, out=tmp_path / "out"
    )
    page, lives = visit(tmp_path / "out" / "report.html"), []
    for number, words in enumerate(page.locator("#marks option").all_text_contents()):
        page.select_option("#marks", index=number)
        assert f"loses {page.input_value('#unit')}:" in words
        lives.append(page.locator("#facts").text_content())
    assert any("built and lost in step 2" in own for own in lives)


def test_on_a_phone_the_board_its_lists_and_a_tapped_unit_share_the_screen(tournament, visit):
    page = visit(tournament / "report.html", width=390)
    assert page.locator("#charts svg text").first.bounding_box()["height"] >= 12
    page.evaluate("document.getElementById('board').scrollIntoView({block: 'end'})")
    side = page.locator("#board").bounding_box()["height"] / 7
    page.click("#board", position={"x": 1.5 * side, "y": 1.5 * side})
    expect(page.locator("#facts")).to_contain_text(NAMES[0])
    for part in ("#board", "#facts"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    on_top = """list => {
        const {x, y, width} = list.getBoundingClientRect();
        return list.contains(document.elementFromPoint(x + width / 2, y + 3))
    }"""
    for part, key in (("#marks", "ArrowDown"), ("#unit", "ArrowUp")):
        page.eval_on_selector(part, "list => list.scrollIntoView()")
        page.focus(part)
        assert page.eval_on_selector(part, on_top)
        page.keyboard.press(key)
        for own in ("#board", part, "#facts"):
            expect(page.locator(own)).to_be_in_viewport(ratio=0.99)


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
