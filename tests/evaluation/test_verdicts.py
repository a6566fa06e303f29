"""What an evaluation says by default: cut games, each team's mean, and how many games decide."""

import itertools
import math
from collections import defaultdict
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pages import rows_of
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec
from submissions import SHORT, write
from toy_game import Toy

from covey.envs import make_game, registry
from covey.evaluation import evaluate, leaderboard, matches, move_limit, schedule
from covey.evaluation.head_to_head import Duel, duel
from covey.evaluation.intervals import FEWEST_DECISIVE
from covey.evaluation.levels import GameSetup, notes_of
from covey.evaluation.matches import NO_BOUNDS, episode_seeds, play
from covey.evaluation.move_limit import default_max_moves
from covey.policies import PlayerSpec

VIEW, MOVES = spaces.Box(0, 1, (1,)), spaces.Discrete(2)


class Lifting(ParallelEnv):
    """An agent is paid its `wage` and the episode's luck, and 1 more for each move 1."""

    metadata: ClassVar = {}
    render_mode = None

    def __init__(self, wages=(0, 0), length=math.inf):
        self.wages, self.length = dict(zip("abcd", wages, strict=False)), length
        self.possible_agents = list(self.wages)

    def observation_space(self, agent):
        return VIEW

    def action_space(self, agent):
        return MOVES

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.wages), 0
        self.luck = np.random.default_rng(seed).random(1, np.float32)
        return dict.fromkeys(self.agents, self.luck), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.time += 1
        over = self.time >= self.length
        self.agents = [] if over else self.agents
        paid = {a: self.wages[a] + int(own) + float(self.luck[0]) for a, own in actions.items()}
        rest = (dict.fromkeys(actions, own) for own in (over, False, {}))
        return dict.fromkeys(actions, self.luck), paid, *rest


class Treadmill(gymnasium.Env):
    observation_space, action_space = VIEW, MOVES

    def __init__(self, stop=None):
        self.stop = stop

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, bool(action == self.stop), False, {}


def lifts(observations):
    return dict.fromkeys(observations, 1)


def rests(observations):
    return dict.fromkeys(observations, 0)


RIVALS = {"teams": [["a"], ["b"]]}
UNEQUAL = {"teams": [["a", "b"], ["c"]], "wages": (9, 9, 0), "length": 3}


@pytest.fixture
def low_limit(monkeypatch):
    for module in (matches, move_limit):
        monkeypatch.setattr(module, "MAX_MOVES", 20)


def test_an_endless_game_is_cut_and_counted_everywhere(tmp_path):
    settings = {"games": 4, "options": RIVALS, "out": tmp_path}
    results = evaluate(Lifting, [lifts, rests], max_moves=7, **settings)
    assert (results["games_cut"], results["cut_at"]) == (4, 7)
    assert results["head_to_head"][0]["difference"] == pytest.approx(7)
    for text in (leaderboard(results), (tmp_path / "report.html").read_text()):
        assert "4 of the 4 games had not ended after 7 moves" in text
    assert [row["cut"] for row in rows_of(tmp_path / "leaderboard.csv")] == ["4", "4"]
    assert {row["cut at"] for row in rows_of(tmp_path / "games.csv")} == {"7"}
    with pytest.raises(ValueError, match="different --max-moves"):
        evaluate(Lifting, [lifts, rests], max_moves=8, resume=True, **settings)


def test_a_game_that_ends_on_the_last_move_is_not_cut():
    results = evaluate(Lifting, [lifts, rests], games=2, options=UNEQUAL, max_moves=3)
    assert results["games_cut"] == 0 and "cut" not in leaderboard(results)


def test_by_default_endless_games_stop_after_a_few_seeds(low_limit, tmp_path):
    for resume in (False, True):
        results = evaluate(Lifting, [lifts, rests], options=RIVALS, out=tmp_path, resume=resume)
        assert (results["games"], results["games_cut"], results["cut_at"]) == (2, 2, 20)
        assert "to play more of such games" in leaderboard(results)
    more = evaluate(Lifting, [lifts, rests], games=14, options=RIVALS, out=tmp_path, resume=True)
    assert more["games_cut"] == 14
    assert evaluate(Lifting, ["random"], options=RIVALS | {"length": 1})["games"] == 200
    some = evaluate(Treadmill, [rests, lifts], options={"stop": 1})
    assert [(row["games"], row["games_cut"]) for row in some["players"]] == [(6, 6), (6, 0)]


def test_every_contest_has_the_default_limit(low_limit):
    game, seeds = make_game(Treadmill), episode_seeds(0, 3)
    assert play(game, PlayerSpec("random").bots(game), seeds).scores.tolist() == [20] * 3
    game = make_game(Lifting, **RIVALS)
    players = (PlayerSpec(own).bots(game) for own in (lifts, rests))
    assert duel(game, *players, seeds, NO_BOUNDS) == Duel(3, 0, 0)


def test_a_games_own_limit_is_never_cut_short(low_limit):
    def in_turns():
        env = Lifting(length=30)
        env.max_cycles = 30
        return parallel_to_aec(env)

    timed = evaluate(lambda: gymnasium.wrappers.TimeLimit(Treadmill(), 50), ["random"], games=1)
    assert (timed["games_cut"], timed["players"][0]["score"]) == (0, 50)
    assert evaluate(in_turns, [lifts], games=1, options=RIVALS)["games_cut"] == 0
    options = SHORT | {"episode_steps": 30}
    assert evaluate("Halite-v0", ["idle"], games=1, options=options)["games_cut"] == 0
    assert default_max_moves(make_game(Toy)) < math.inf


def test_a_cut_cannot_keep_a_perfect_score():
    options = registry.GAMES["Flatland-v0"].small
    with pytest.raises(ValueError, match="perfect score, which a cut game would keep"):
        evaluate("Flatland-v0", ["idle"], options=options, max_moves=3)


@pytest.mark.parametrize("players", [[lifts, rests], [lifts]], ids=["two", "alone"])
def test_each_teams_mean_is_that_of_a_plain_loop(players, tmp_path):
    results = evaluate(Lifting, players, games=12, options=UNEQUAL, out=tmp_path)
    seeds = results["episode_seeds"]
    assert {int(row["seed"]) for row in rows_of(tmp_path / "games.csv")} == set(seeds)
    for player, row in zip(players, results["players"], strict=True):
        for members, team in zip(UNEQUAL["teams"], row["teams"].values(), strict=True):
            env, total = Lifting(UNEQUAL["wages"], 3), 0
            for seed in seeds:
                seen, _ = env.reset(seed=seed)
                while env.agents:
                    seen, paid, *_ = env.step(player(seen))
                    total += np.mean([paid[agent] for agent in members])
            assert (team["games"], team["score"]) == (6, pytest.approx(total / 6))
            assert team["interval"][0] < team["score"] < team["interval"][1]
    assert len(rows_of(tmp_path / "teams.csv")) == 4 and "By team" in leaderboard(results)


def test_a_team_that_always_outscores_the_other_does_not_level_the_ratings():
    results = evaluate(Lifting, [rests, lifts], games=20, options=UNEQUAL)
    assert results["ranking"] == [1, 0] and results["too_close"] == []
    assert results["players"][1]["rating_interval"][0] > 0
    three = evaluate(Lifting, [rests, lifts, rests], games=20, options=UNEQUAL)
    assert three["ranking"][0] == 1
    assert [pair["apart"] for pair in three["head_to_head"]] == [True, False, True]


def test_a_games_notes_reach_the_results_and_the_report(tmp_path):
    class Noted(Toy):
        notes = ("The hive was drawn at random.",)

    results = evaluate(Noted, ["random"], games=1, out=tmp_path)
    assert results["notes"] == [*Noted.notes] and Noted.notes[0] in leaderboard(results)
    assert Noted.notes[0] in (tmp_path / "report.html").read_text()
    levels = [GameSetup("", {}, "", 1, notes, name) for name, notes in (("a", "x"), ("b", "xy"))]
    assert notes_of(levels) == ["x", "b: y"]


@pytest.mark.parametrize("challenger", [False, True])
def test_twenty_wins_of_twenty_decide_in_halite(challenger):
    players, options = ["miner", "random", "random", "random"], {"size": 11, "episode_steps": 100}
    results = evaluate("Halite-v0", players, games=20, options=options, challenger=challenger)
    assert results["players"][0]["wins"] == 20 == len(set(results["episode_seeds"]))
    assert all(pair["apart"] for pair in results["head_to_head"][:3])


def test_the_default_number_of_games_with_code_decides(tmp_path):
    code = write(tmp_path / "lifts.py", "def act(seen): return dict.fromkeys(seen, 1)")
    options = {"teams": [[agent] for agent in "abcd"], "wages": (0, 0, 0, 0), "length": 1}
    results = evaluate(Lifting, [code, rests, rests, rests], options=options)
    assert results["players"][0]["wins"] == results["games"]
    assert all(pair["apart"] for pair in results["head_to_head"][:3])


@pytest.mark.parametrize("challenger", [False, True])
@pytest.mark.parametrize(("seats", "own_seeds"), [(2, False), (4, False), (4, True)])
@pytest.mark.parametrize("entries", [2, 4, 5, 9])
def test_all_who_should_meet_do_so_on_enough_seeds(entries, seats, own_seeds, challenger):
    games = schedule.games_to_meet(10, entries, seats, challenger, own_seeds)
    plan, met = schedule.challenge if challenger else schedule.round_robin, defaultdict(set)
    for number, (round, seating) in enumerate(plan(entries, seats, games)):
        for pair in itertools.permutations(seating, 2):
            met[pair].add(number if own_seeds else round)
    pairs = (p for p in itertools.combinations(range(entries), 2) if p[0] == 0 or not challenger)
    assert min(len(met[pair]) for pair in pairs) >= FEWEST_DECISIVE


@pytest.mark.parametrize("games", [2, 4])
def test_a_few_games_show_their_scores_and_claim_no_more(games, call, tmp_path):
    small = "--set=map_size=12", "--set=max_cycles=30", f"--games={games}"
    status, out, _ = call("evaluate", "Battle-v0", "scripted", "idle", *small, "--out=first")
    page = (tmp_path / "first" / "report.html").read_text().partition("<script>")[0]
    for text in (out, page):
        assert "draws" in text and "it takes 6 seeds" in text
        assert not any(word in text for word in ("unbounded", "rating", "95% interval"))
    best = rows_of(tmp_path / "first" / "leaderboard.csv")[0]
    assert (status, best["wins"], best["draws"], best["losses"]) == (0, str(games), "0", "0")
    assert float(best["rating low"]) < float(best["rating"])
