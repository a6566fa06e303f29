import numpy as np
import pytest
from halite_games import position

from covey.envs import Worlds, make_game
from covey.envs.halite import kaggle

pytestmark = pytest.mark.xdist_group("halite")


def orders(game, state):
    actions = game.blank_actions(1)
    game.make_bot("miner", [0]).act(None, state, actions)
    return kaggle.actions_to(state, 0, actions[0])[0]


def test_it_builds_and_mines_without_ramming_itself():
    game = make_game("Halite-v0", players=1)
    state, miner = Worlds(game, 2, seed=0).state, game.make_bot("miner", [0])
    actions, kinds = game.blank_actions(2), set()
    while not game.over(state).all():
        miner.act(None, state, actions)
        kinds |= {event.kind for world in game.step_with_events(state, actions) for event in world}
        assert not state.ignored.any()
    banks = state.players["bank"][:, 0]
    assert kinds == {"spawn", "conversion", "deposit"}
    assert (banks > 60_000).all() and (state.counts["yards"] > 1).all()


@pytest.mark.parametrize(("rivals_cargo", "stays"), [(0, False), (300, True)])
def test_it_leaves_a_rich_cell_only_for_a_lighter_rival(rivals_cargo, stays):
    own, rival = (0, {"1-1": 0}, {"0-1": [12, 100]}), (0, {}, {"0-2": [13, rivals_cargo]})
    order = orders(*position(own, rival, halite={12: 500})).get("0-1")
    assert order in ([None, "EAST"] if stays else ["NORTH", "WEST", "SOUTH"])


@pytest.mark.parametrize(("step", "expected"), [(100, {}), (396, {"0-1": "WEST"})])
def test_it_cashes_in_a_light_load_at_the_end(step, expected):
    own = (0, {"1-1": 10}, {"0-1": [12, 50]})
    assert orders(*position(own, step=step, halite={12: 500})) == expected


def test_cargo_that_cannot_get_home_in_time_becomes_a_shipyards_change():
    own = (0, {"1-1": 0}, {"0-1": [12, 900], "0-2": [1, 50]})
    game, state = position(own, step=398, halite={1: 500})
    assert orders(game, state) == {"0-1": "CONVERT", "0-2": "WEST"}


@pytest.mark.parametrize(
    "options",
    [{"size": 2}, {"size": 3, "spawn_cost": 0, "convert_cost": 0}, {"starting_halite": 0}],
)
def test_it_plays_legally_on_odd_boards(options):
    game = make_game("Halite-v0", episode_steps=40, **options)
    worlds, actions = Worlds(game, 2, seed=0), game.blank_actions(2)
    for _ in range(39):
        game.make_bot("miner", range(4)).act(None, worlds.state, actions)
        assert np.take_along_axis(worlds.legal(), actions[..., None], axis=-1).all()
        worlds.step(actions)
