import base64
import io

import pytest
from flatland_levels import level, run, started, train
from pages import NAMES, explained, hidden_cells, keys, rows_of
from PIL import Image
from playwright.sync_api import expect
from submissions import SHORT, entrants, write

from covey.envs.flatland import write_trajectory
from covey.evaluation.replays import replay
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("halite")]


def picture(page):
    return page.evaluate("document.getElementById('board').toDataURL()")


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


def test_every_listed_unit_has_its_owner(tournament, visit):
    page, owners = visit(tournament / "report.html"), []
    for number, text in enumerate(page.locator("#unit option").all_text_contents()[1:], 1):
        if (owner := text.rpartition(": ")[0]) not in owners[-1:]:
            owners.append(owner)
            page.select_option("#unit", index=number)
            expect(page.locator("#facts dd").first).to_have_text(owner)
    assert owners == page.locator("#players .key").all_text_contents()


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
