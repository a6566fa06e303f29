"""Verdicts from whole evaluations: repeated games, illegal moves, forfeits and unknown ranges."""

import contextlib
import csv
import json
import sqlite3

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from submissions import write

from covey.envs import Bot, make_game
from covey.evaluation import evaluate, leaderboard
from covey.evaluation.head_to_head import Duel, duel, rate
from covey.evaluation.matches import NO_BOUNDS, episode_seeds
from covey.policies import PlayerSpec

FOUR = "classic/connect_four_v3"


class Pay(gymnasium.Env):
    """One move, which is paid `prizes[move]` and some noise. What is seen differs by seed."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, prizes=(0, 1), noise=0, luck=1):
        self.prizes, self.noise, self.luck = prizes, noise, luck

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.luck * self.np_random.random(1, np.float32), {}

    def step(self, action):
        reward = self.prizes[action] + self.noise * self.np_random.normal()
        return np.zeros(1, np.float32), reward, True, False, {}


def always(move):
    return lambda observations: dict.fromkeys(observations, move)


class Leftmost(Bot):
    def act(self, memory, state, actions):
        actions[:, self.agents] = self.game.legal(state)[:, self.agents].argmax(axis=3)


class Middle(Bot):
    def act(self, memory, state, actions):
        liked = self.game.legal(state)[:, self.agents] * (9 - abs(np.arange(7) - 3))
        actions[:, self.agents] = liked.argmax(axis=3)


class Stubborn(Bot):
    """Drops into column 0, full or not."""

    def act(self, memory, state, actions):
        actions[:, self.agents] = 0


def pair_of(results):
    return results["head_to_head"][0]


@pytest.mark.parametrize("prizes", [(0, 1), (2, 9.5)])
def test_six_wins_of_six_are_apart_and_five_are_not(prizes):
    for games in (1, 2, 5, 6):
        results = evaluate(Pay, [always(1), always(0)], games=games, options={"prizes": prizes})
        pair = pair_of(json.loads(json.dumps(results, allow_nan=False)))
        assert (pair["wins"], pair["apart"]) == (games, games == 6)
        assert results["too_close"] == ([] if games == 6 else [[0, 1]])
        if prizes == (0, 1):
            assert -1 < pair["interval"][0] < pair["interval"][1] == 1


def test_there_is_no_interval_until_a_range_is_given(tmp_path):
    players, options = {"rich": always(1), "poor": always(0)}, {"prizes": (2, 9.5)}
    results = evaluate(Pay, players, games=4, options=options, out=tmp_path)
    assert results["players"][0]["interval"] is None is pair_of(results)["interval"]
    assert "interval" not in leaderboard(results) and "takes 6 seeds" in leaderboard(results)
    assert results["interval_method"] == "extrapolated"
    with (tmp_path / "leaderboard.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["low"] == ""
    again = {"games": 4, "options": options, "out": tmp_path, "resume": True}
    results = evaluate(Pay, players, score_range=(0, 10), **again)
    assert results["interval_method"] == "Gaffke" and "95% interval" in leaderboard(results)
    low, high = results["players"][0]["interval"]
    assert low == pytest.approx(9.5 * 0.025**0.25) and 9.5 < high < 10
    with pytest.raises(ValueError, match="outside their range of 0 to 5"):
        evaluate(Pay, players, score_range=(0, 5), **again)


def test_a_game_that_repeats_counts_once():
    results = evaluate(FOUR, [Leftmost, Middle], games=24)
    pair = pair_of(results)
    assert (results["repeated"], pair["seeds"], pair["wins"] + pair["losses"]) == (22, 1, 2)
    assert all(p["interval"][0] < -0.9 < 0.9 < p["interval"][1] for p in results["players"])
    assert "add --opening-moves" in leaderboard(results)
    varied = evaluate(FOUR, [Leftmost, Middle], games=24, opening_moves=4)
    assert (varied["repeated"], pair_of(varied)["seeds"]) == (0, 12)


def test_players_scored_alone_are_not_told_apart_by_one_game_many_times(tmp_path):
    players, settings = [always(1), always(0), "random"], {"options": {"luck": 0}, "out": tmp_path}
    results = evaluate(Pay, players, games=30, **settings)
    assert [(p["seeds"], p["apart"]) for p in results["head_to_head"]] == [
        (1, False),
        (30, True),
        (30, True),
    ]
    with contextlib.closing(sqlite3.connect(tmp_path / "games.sqlite")) as database, database:
        database.execute("UPDATE games SET json = json_remove(json, '$.digest')")  # as of old
    again = evaluate(Pay, players, games=30, resume=True, **settings)
    assert again["head_to_head"] == results["head_to_head"]


def test_contests_in_training_draw_openings_or_count_a_game_once():
    game, seeds = make_game(FOUR), episode_seeds(0, 12)
    left, middle = (PlayerSpec(kind).bots(game) for kind in (Leftmost, Middle))
    result = duel(game, middle, left, seeds, NO_BOUNDS)
    assert sum(result) == 12 > max(result)
    assert 0 < rate(game, middle, [left], seeds, NO_BOUNDS).shares[0] != 0.5
    game = make_game(Pay, luck=0)  # too short for an opening
    rich, poor = (PlayerSpec(always(move)).bots(game) for move in (1, 0))
    assert duel(game, rich, poor, seeds, NO_BOUNDS) == Duel(1, 0, 0)


@pytest.mark.parametrize("player", [Stubborn, always(0)], ids=["bot", "function"])
def test_an_illegal_move_loses_the_game_by_forfeit(player):
    results = evaluate(FOUR, [player, Leftmost], games=2)
    stubborn, other = results["players"]
    assert (stubborn["failures"], stubborn["score"], other["wins"], other["score"]) == (2, -1, 2, 1)
    assert "illegal action 0" in stubborn["forfeits"][0]["reason"] and results["ranking"] == [1, 0]


def test_only_the_games_with_an_illegal_move_are_forfeited():
    stubborn, other = evaluate(FOUR, [Stubborn, "random"], games=30)["players"]
    assert 0 < stubborn["failures"] <= other["wins"] < 30 and other["failures"] == 0


@pytest.mark.parametrize("prizes", [(0, 0), (-7, -2)])
def test_a_bot_that_forfeits_ranks_below_any_that_works(tmp_path, prizes):
    broken = write(tmp_path / "broken.py", "def act(observations): raise SystemExit")
    results = evaluate(Pay, [broken, always(0)], games=2, options={"prizes": prizes})
    assert [row["score"] for row in results["players"]] == [prizes[0]] * 2
    assert results["ranking"] == [1, 0]
