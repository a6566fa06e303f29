import sqlite3

import pytest
from submissions import SHORT, entrants

from covey.evaluation.report.page import Page
from covey.evaluation.scoring import evaluate
from covey.evaluation.store import GameResult
from covey.evaluation.worst_games import worst_games


def game(number, scores, forfeits=(None, None)):
    return GameResult(number, number, 0, [0, 1], ["a", "b"], scores, list(forfeits), [None] * 2, {})


def test_a_forfeit_is_worse_than_a_loss_and_a_loss_than_a_low_win():
    games = [game(0, [2, 1]), game(1, [50, 60]), game(2, [40, 70]), game(3, [40, 70])]
    assert {entry: own.game.number for entry, own in worst_games(games).items()} == {0: 2, 1: 0}
    games.append(game(4, [0, 99], [None, "crashed"]))
    assert {entry: own.game.number for entry, own in worst_games(games).items()} == {0: 2, 1: 4}


@pytest.fixture
def scenes(monkeypatch):
    """The title and the ending of each game in the viewer. Only the first round is a sample."""
    added, add_scene = [], Page.add_scene

    def noting(page, title, scene):
        added.append((title, scene["ending"]))
        add_scene(page, title, scene)

    monkeypatch.setattr("covey.evaluation.tournament.RECORDED_ROUNDS", 1)
    monkeypatch.setattr(Page, "add_scene", noting)
    return added


def test_late_games_against_an_opponent_that_learns_play_back_as_they_went(
    tmp_path, scenes, monkeypatch
):
    monkeypatch.setattr("covey.evaluation.tournament.WORLDS_AT_ONCE", 2)
    monkeypatch.setattr("covey.evaluation.tournament.RECORDED_ROUNDS", 40)
    monkeypatch.setattr("covey.evaluation.report.selection._FIRST_GAMES", 40)
    evaluate("Pursuit-v0", {"attacker": "adaptive"}, entrants("idle"), 40, out=tmp_path)
    stored_as_lost = ["idle 0.000" in title for title, _ in scenes]
    assert len(scenes) == 40 and 5 < sum(stored_as_lost) < 35
    assert ["escaped" in ending for _, ending in scenes] == stored_as_lost


def test_worst_games_stay_out_of_the_sample_for_means(tmp_path, scenes):
    options, players = SHORT | {"players": 2}, entrants("random", "idle")
    results = evaluate("Halite-v0", options, players, 20, out=tmp_path)
    assert len(scenes) > 2 and [row["losses"]["games"] for row in results["players"]] == [2, 2]


def test_a_report_says_whose_worst_game_its_store_lacks(tmp_path, scenes):
    def report(games):
        evaluate("Pursuit-v0", {}, entrants("chase"), games, out=tmp_path, resume=True)
        return (tmp_path / "report.html").read_text()

    def recorded(statement="SELECT number FROM records"):
        with (database := sqlite3.connect(tmp_path / "games.sqlite")):
            found = {number for (number,) in database.execute(statement)}
        database.close()
        return found

    assert "had worse games" not in report(40)
    (loss,) = (int(title.split()[1]) for title, _ in scenes if "(lost)" in title)
    recorded(f"DELETE FROM records WHERE number = {loss}")
    assert "chase had worse games, which were not recorded" in report(41)
    assert loss not in recorded(), "a stored game may go otherwise when its batch is played again"
