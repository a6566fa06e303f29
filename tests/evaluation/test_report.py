import csv

import pytest
from flatland_levels import level, run, started, train
from playwright.sync_api import expect, sync_playwright
from submissions import SHORT, entrants, needs, wanderers, write

from covey.envs.flatland import write_trajectory
from covey.evaluation.replays import replay
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("halite")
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

    def visit_(path):
        page.goto(path.as_uri())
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
    assert set(page.locator("table >> nth=0 >> td:first-child").all_text_contents()) == set(NAMES)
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
    page.select_option("#marks", index=1)
    assert page.input_value("#unit") == "train 1"
    expect(page.locator("#facts")).to_contain_text("statedeadlocked")
    with pytest.raises(ValueError, match="not a page that covey wrote"):
        replay([tmp_path / "run"], html=write(tmp_path / "mine.html", "<p>my work"))


def test_any_other_game_is_shown_as_pictures(tmp_path, visit):
    evaluate("Pursuit-v0", {}, entrants("cover", "chase"), 10, out=tmp_path)
    page = visit(tmp_path / "report.html")
    start = picture(page)
    page.press("#board", "ArrowRight")
    expect(page.locator("#step")).to_contain_text("step 1 of")
    assert picture(page) != start
    expect(page.locator("#side")).to_be_hidden()
