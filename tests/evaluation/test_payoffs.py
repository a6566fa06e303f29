import csv
import json
from functools import partial

import numpy as np
import pytest
from matrix_games import BiasedRps, Inspection, always

from covey.core.bots import Bot
from covey.evaluation import evaluate, leaderboard, scoring
from covey.evaluation.equilibrium import solve

PURE = [always(move) for move in range(3)]
OPEN = {"attacker": None}


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize("kind", [BiasedRps, Inspection])
def test_known_equilibria_are_found_at_any_scale(kind, scale):
    rows, columns, value = solve(scale * (kind.payoffs + 5))
    assert [*rows, *columns] == pytest.approx(np.concatenate(kind.equilibrium))
    assert value / scale == pytest.approx(5 + (kind is Inspection) / 7)


def test_no_reply_gains_against_the_mixture_of_a_random_table():
    table = np.random.default_rng(0).normal(size=(40, 25))
    rows, columns, value = solve(table)
    assert (table @ columns).max() == pytest.approx(value, abs=1e-4) == (rows @ table).min()


def test_twins_share_their_weight():
    assert solve(np.zeros((3, 3))).rows == pytest.approx([1 / 3] * 3)
    twice = BiasedRps.payoffs[[0, 0, 1, 2]][:, [0, 0, 1, 2]]
    assert solve(twice).columns == pytest.approx([1 / 6, 1 / 6, 1 / 2, 1 / 6])


def test_a_cycle_has_its_mixture_in_the_results_the_text_and_the_report(tmp_path):
    players = dict(zip(["=rock", "<b>paper", "scissors"], PURE, strict=True))
    results = evaluate(BiasedRps, players, games=8, out=tmp_path)
    found = results["payoffs"]
    assert found["table"] == (2 * BiasedRps.payoffs).tolist() and found["teams"] is None
    assert found["mixture"]["rows"] == pytest.approx(BiasedRps.equilibrium[0])
    assert json.loads((tmp_path / "results.json").read_text())["payoffs"] == found
    assert "scissors 0.167 -6.000 4.000 0.000" in " ".join(leaderboard(results).split())
    page = (tmp_path / "report.html").read_text()
    assert "against &lt;b&gt;paper" in page and "<b>paper" not in page
    first = next(csv.DictReader((tmp_path / "payoffs.csv").read_text("utf-8-sig").splitlines()))
    assert first["player"] == "'=rock" and float(first["Nash weight"]) == pytest.approx(1 / 3)


def test_unlike_sides_each_have_a_mixture_and_a_resume_plays_nothing_twice(tmp_path):
    found = evaluate(Inspection, PURE[:2], games=4, out=tmp_path)["payoffs"]
    assert found["table"] == [[3, -1], [-2, 1]] and found["games"] == [[2, 2], [2, 2]]
    assert found["mixture"]["rows"] == pytest.approx([3 / 7, 4 / 7])
    assert found["mixture"]["columns"] == pytest.approx([2 / 7, 5 / 7])
    assert found["value"] == pytest.approx(1 / 7) and found["teams"] == ["row", "column"]
    seen = []
    more = {"resume": True, "progress": lambda *counts: seen.append(counts)}
    again = scoring.evaluate(Inspection, {}, PURE[:2], 4, 0, tmp_path, **more)
    assert again["payoffs"] == found and seen == [(4, 4), (4, 4)]
    assert evaluate(Inspection, PURE[:2], games=4, by_side=False)["payoffs"]["teams"] is None


class Uneven(BiasedRps):
    """Its sides look alike, and its scores do not cancel."""

    def scores(self, state, returns):
        return np.c_[Inspection.payoffs[*state.moves.T], 2 * state.moves[:, 1]].astype(float)


def test_sides_that_look_alike_are_told_apart_on_request_and_by_their_lead():
    found = evaluate(Uneven, PURE[:2], games=2, by_side=True)["payoffs"]
    assert found["payoff"] == "lead" and found["table"] == [[3, -3], [-2, -1]]
    assert found["mixture"]["rows"] == pytest.approx([1 / 7, 6 / 7])


class Still(Bot):
    def act(self, memory, state, actions):
        assert "attacker" not in [self.game.agents[agent] for agent in self.agents]


def test_defenders_meet_attackers_and_their_own_scores_stay():
    play = partial(evaluate, "Pursuit-v0", ["cover", "random", "idle", Still], options=OPEN)
    results, plain = play(games=200), play(games=200, by_side=False)
    found = results["payoffs"]
    assert (found["rows"], found["columns"], found["payoff"]) == ([0, 1, 2, 3], [1, 2], "score")
    table = np.array(found["table"])
    assert (table[:, 1] == 1).all() and table[0, 0] > 0.95 and 0.25 < table[2, 0] < 0.55
    assert found["mixture"]["rows"] == [1, 0, 0, 0] and found["games_added"] == 400
    assert plain["payoffs"] is None
    assert [own["score"] for own in plain["players"]] == [o["score"] for o in results["players"]]


def test_players_that_have_not_met_leave_no_mixture():
    results = evaluate(BiasedRps, [*PURE, always(0), always(1)], games=2)
    assert results["payoffs"]["mixture"] is None and None in results["payoffs"]["table"][0]
    assert "no Nash mixture" in leaderboard(results)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "needs two open teams"), (OPEN, "no player takes attacker")]
)
def test_by_side_takes_effect_or_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate("Pursuit-v0", ["cover", "chase"], options=options, by_side=True)
