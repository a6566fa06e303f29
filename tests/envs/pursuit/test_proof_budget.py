"""A map's proofs stop when their work is spent, and the team then plays no worse than `cover`."""

import numpy as np
import pytest

from covey.envs import Worlds, make_game
from covey.envs.pursuit.level import level_of, list_of
from covey.envs.pursuit.lookahead import coverage, joint_move
from covey.envs.pursuit.maps.random_maps import Settings, draw_map
from covey.envs.pursuit.rules.state import SIGNAL_RANGE
from covey.evaluation import evaluate


@pytest.fixture
def with_work(monkeypatch):
    """Levels are shared, and keep their watches."""

    def game(work, **options):
        monkeypatch.setattr(coverage, "MAP_WORK", work)
        forget()
        return make_game("Pursuit-v0", **options)

    def forget():
        level_of.cache_clear()
        list_of.cache_clear()

    yield game
    forget()


def test_more_work_gives_a_mix_that_is_no_worse(with_work):
    promised = []
    for work in np.geomspace(1e5, 1e9, 9).astype(int).tolist():
        full = with_work(work, scenario="grid7_open").full
        watches, board = full.level.watches, full.board
        threats = board.run_distance[board.starts[0, -1]] <= board.horizon
        promised.append(0 if watches.unproved[0] else watches.shares[0, threats].min())
    assert promised == sorted(promised) and promised[0] == 0 and promised[-1] == pytest.approx(0.5)


def wins(game, move):
    worlds, actions = Worlds(game, 300, seed=0), game.blank_actions(300)
    state, board = game.full_state(worlds.state), game.full.board
    while not worlds.over.all():
        actions[..., 0] = (board.moves[state.defenders] == move(state)[..., None]).argmax(axis=2)
        worlds.step(actions)
    return worlds.returns[:, 0]


def test_on_unproved_maps_the_team_wins_each_game_that_cover_wins_and_more(with_work):
    maps = [draw_map(Settings(0, 40, 4, 10, None), number) for number in range(30, 40)]
    game = with_work(0, scenario=[own.scenario for own in maps])
    level = game.full.level
    assert level.watches.unproved.all()
    looking = wins(game, lambda s: level.team_moves(s, np.arange(300), SIGNAL_RANGE).nodes)
    covering = wins(game, lambda s: joint_move.cover_moves(level.board, s, SIGNAL_RANGE))
    assert (looking >= covering).all() and looking.sum() > covering.sum()


def test_a_seed_repeats_on_an_unproved_map_and_all_defenders_see_one_move(with_work):
    game = with_work(0, scenario="grid7_open", observation="choices")
    state, level = game.full_state(Worlds(game, 4, seed=0).state), game.full.level
    each = level.team_moves(state, np.arange(4), SIGNAL_RANGE).nodes
    asked = np.array([3, 3, 0, 2, 2])
    np.testing.assert_array_equal(level.team_moves(state, asked, SIGNAL_RANGE).nodes, each[asked])
    with_work(0)
    assert evaluate("Pursuit-v0", ["lookahead"], games=50)["players"][0]["score"] == 1
