"""`observation="choices"` in the swarm games."""

from dataclasses import replace

import numpy as np
import pytest

from covey.envs import GameWrapper, Worlds, check_game, make_game
from covey.envs.swarm import choices
from covey.envs.swarm.state import EMPTY

pytestmark = pytest.mark.xdist_group("swarm")


def battle(red, blue, hp=None):
    """Units at the given (x, y). All others are dead."""
    game = make_game("Battle-v0", observation="choices", map_size=30)
    state, half = Worlds(game, 1, seed=0).state, len(game.agents) // 2
    state.grid[state.grid >= 0], state.units["died"] = EMPTY, -1
    for number, (x, y) in [*enumerate(red), *enumerate(blue, half)]:
        unit = state.units[0, number]
        unit["x"], unit["y"], unit["died"], state.grid[0, y, x] = x, y, 2**31 - 1, number
        unit["hp"] = (hp or {}).get((x, y), 10)
    return game, state


def seen_by(game, state, agent):
    """The context, and the features of the offered actions by (is a blow, x, y)."""
    row, legal = game.observe(state, [0], [agent])[0], game.legal(state)[0, agent, 0]
    traits = row[choices.CONTEXT :].reshape(game.choices, -1)
    effects = game.rules.effects[0].tolist()
    keys = [(action >= 13, *effects[action]) for action in range(game.choices)]
    return row[: choices.CONTEXT], {keys[a]: traits[a] for a in np.flatnonzero(legal)}


def test_only_free_cells_and_blows_at_rivals_are_offered():
    game, state = battle([(1, 10), (2, 10)], [(2, 11), (1, 9)], hp={(1, 9): 1})
    offered = seen_by(game, state, 0)[1]
    assert {key[1:] for key in offered if key[0]} == {(1, 1), (0, -1)}
    assert {key[1:] for key in offered if not key[0]} == {
        *((0, 0), (0, 1), (0, 2), (0, -2), (1, -1), (2, 0))
    }
    assert offered[True, 0, -1][choices.KILLS] == 1 and offered[True, 1, 1][choices.KILLS] == 0
    assert (
        offered[False, 0, 0][choices.THREATS] == 1 and offered[False, 0, 2][choices.THREATS] == 0.5
    )


def test_a_unit_sees_nothing_outside_its_view():
    near, hidden, visible = (
        seen_by(*battle([(10, 10)], [(12, 11), *more]), 0) for more in ([], [(15, 15)], [(14, 14)])
    )
    np.testing.assert_equal(near, hidden)
    assert (near[0] != visible[0]).any()


def test_both_sides_see_a_mirrored_fight_alike():
    red, blue = [(10, 10), (9, 12), (11, 8)], [(11, 11), (13, 9)]
    first = seen_by(*battle(red, blue), 0)
    game, state = battle(*([(29 - x, y) for x, y in own] for own in (blue, red)))
    second = seen_by(game, state, len(game.agents) // 2)
    np.testing.assert_allclose(first[0], second[0], atol=1e-5)
    assert len(first[1]) == len(second[1]) > 10
    for (blow, x, y), traits in first[1].items():
        # The armies' starts are not quite each other's mirror images.
        np.testing.assert_allclose(traits, second[1][blow, -x, y], atol=0.06)


@pytest.mark.parametrize(
    ("id", "size"), [("CombinedArms-v0", 16), ("AdversarialPursuit-v0", 12), ("Gather-v0", 24)]
)
def test_other_swarms_conform_with_choices(id, size):
    check_game(id, observation="choices", map_size=size, max_cycles=8)


def test_options_of_the_view_are_refused_with_choices():
    with pytest.raises(ValueError, match="minimap_mode adds to the view"):
        make_game("Battle-v0", observation="choices", minimap_mode=True)


def test_a_layout_that_does_not_fit_is_refused():
    class Misread(GameWrapper):
        def __init__(self, game):
            super().__init__(game)
            layout = {"choices": {"context": 9, "choices": 21, "features": 12}}
            self.groups = tuple(replace(group, network=layout) for group in self.groups)

    with pytest.raises(ValueError, match="the layout of 'red' does not fit"):
        make_game("Battle-v0", observation="choices", wrappers=[Misread])
