"""`observation="team_choices"`, the search for rivals, and the sparring partner."""

import numpy as np
import pytest

from covey.core.bots import Lineup
from covey.core.game import ACTING, TERMINATED
from covey.envs import Worlds, check_game, make_game
from covey.envs.swarm import choices
from covey.envs.swarm import team_choices as team
from covey.envs.swarm.sparring import Sparring
from covey.envs.swarm.state import ALIVE, EMPTY
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("swarm")

STAY, WEST, EAST = 6, 4, 8


def battle(red, blue, hp=None, size=30, **options):
    """Units at the given (x, y). All others are dead."""
    game = make_game("Battle-v0", observation="team_choices", map_size=size, **options)
    state, half = Worlds(game, 1, seed=0).state, len(game.agents) // 2
    state.grid[state.grid >= 0], state.units["died"], state.time[:] = EMPTY, -1, 100
    state.status[:] = TERMINATED
    for number, (x, y) in [*enumerate(red), *enumerate(blue, half)]:
        unit = state.units[0, number]
        unit["x"], unit["y"], unit["died"], state.grid[0, y, x] = x, y, ALIVE, number
        unit["hp"], state.status[0, number] = (hp or {}).get((x, y), 10), ACTING
    return game, state


def seen_by(game, state, agent):
    """The context, and the features of each action by (is a blow, x, y)."""
    row = game.observe(state, [0], [agent])[0]
    traits, effects = row[team.CONTEXT :].reshape(game.choices, -1), game.rules.effects[0].tolist()
    return row[: team.CONTEXT], {(a >= 13, *effects[a]): traits[a] for a in range(game.choices)}


def played(game, players, steps, worlds=3):
    """The State after each step."""
    running = Worlds(game, worlds, seed=0)
    lineup = Lineup([b for t, own in enumerate(players) for b in PlayerSpec(own).bots(game, t)])
    rows = np.arange(worlds)
    lineup.reset(memories := lineup.allocate(worlds), running.state, rows, rows.astype(np.uint64))
    for _ in range(steps):
        lineup.act(memories, running.state, actions := game.blank_actions(worlds))
        running.step(actions)
        yield running.state


def test_a_row_holds_that_of_choices_in_any_order_of_agents():
    plain, game = (make_game("Battle-v0", observation=o) for o in ("choices", "team_choices"))
    *_, state = played(game, ["scripted", "scripted"], 14)
    worlds, agents = np.tile([2, 0, 1], 81), np.arange(81).repeat(3)
    short, long = (own.observe(state, worlds, agents) for own in (plain, game))
    np.testing.assert_array_equal(long[:, : choices.CONTEXT], short[:, : choices.CONTEXT])
    traits = long[:, team.CONTEXT :].reshape(len(long), 21, -1)
    np.testing.assert_array_equal(
        traits[..., : choices.FEATURES].reshape(len(long), -1), short[:, choices.CONTEXT :]
    )
    assert traits.any(axis=(0, 1)).all() and long[:, : team.CONTEXT].any(axis=0).all()
    alone = [game.observe(state, [w], [a])[0] for w, a in zip(worlds, agents, strict=True)]
    np.testing.assert_array_equal(long, alone)


@pytest.mark.parametrize(("id", "size"), [("Battle-v0", 45), ("CombinedArms-v0", 30)])
def test_a_team_sees_nothing_that_none_of_its_units_does(id, size):
    game, moved = make_game(id, observation="team_choices", map_size=size), 0
    for step, state in enumerate(played(game, ["scripted", Sparring], 40)):
        for side in game.teams if step % 4 == 0 else ():
            other = game.redraw(state, side, [1, 2, 3])
            moved += (other.units["x"] != state.units["x"]).sum()
            for group in (group for group in game.groups if group.name.startswith(side)):
                pairs = np.arange(3).repeat(len(group.agents)), np.tile(group.agents, 3)
                np.testing.assert_array_equal(*(game.observe(s, *pairs) for s in (state, other)))
    assert moved > 200


def test_a_unit_is_led_to_a_rival_that_only_a_team_mate_sees():
    context, traits = seen_by(*battle([(5, 10), (20, 10)], [(25, 10)]), 0)
    assert context[choices.ALONE] == context[team.SIGHTED] == 1
    assert context[team.GOAL_DISTANCE] == pytest.approx(2 * 20 / 30)
    assert (traits[False, 2, 0][team.TO_GOAL], traits[False, -2, 0][team.TO_GOAL]) == (1, -1)
    assert seen_by(*battle([(5, 10), (18, 10)], [(25, 10)]), 0)[0][team.SIGHTED] == 0


def test_the_plan_kills_without_wasting_a_blow():
    # Both reach the rival that one blow kills, and only the first reaches another.
    game, state = battle([(10, 10), (12, 10)], [(11, 10), (9, 10)], hp={(11, 10): 1})
    plans = [
        [key for key, own in seen_by(game, state, agent)[1].items() if own[team.PLANNED]]
        for agent in (0, 1)
    ]
    assert plans == [[(True, -1, 0)], [(True, -1, 0)]]
    first = seen_by(game, state, 0)[1]
    assert first[True, 1, 0][team.GANG] == 1.5
    assert first[True, -1, 0][team.GANG] == pytest.approx(1 / 6)


def test_only_the_weakest_in_a_rivals_reach_expects_its_focused_blow():
    game, state = battle([(10, 10), (10, 12)], [(11, 11)], hp={(10, 12): 1.5})
    (strong, _), (weak, moves) = (seen_by(game, state, agent) for agent in (0, 1))
    damage = slice(team.HERE, team.HERE + 2)  # a blow takes a fifth, which is shown doubled
    assert [*strong[damage], *weak[damage]] == pytest.approx([0.2, 0, 0.2, 0.4])
    assert (strong[team.DOOMED], weak[team.DOOMED]) == (0, 1)
    assert moves[False, -1, 0][team.FOCUSED_DAMAGE] == 0


@pytest.mark.parametrize(("size", "units", "steps"), [(20, 2, 50), (45, 12, 130), (80, 24, 230)])
def test_the_sweep_looks_at_every_cell(size, units, steps):
    game, state = battle([(2, 2 + n) for n in range(units)], [], size=size)
    looked, (y, x) = np.zeros((size, size), np.bool_), np.indices((size, size))
    own, actions = np.arange(units), game.blank_actions(1)
    for now in range(steps):
        state.time[:], state.status[0, own] = now, ACTING  # with no rival left, each step ends it
        rows = game.observe(state, own * 0, own)[:, team.CONTEXT :].reshape(units, 21, -1)
        pull = np.where(game.legal(state)[0, own, 0], rows[..., team.TO_GOAL], -9)
        actions[0, own, 0] = pull.argmax(axis=1)
        game.step(state, actions)
        for unit in state.units[0, own]:
            looked |= (x - unit["x"]) ** 2 + (y - unit["y"]) ** 2 <= 36
    assert looked[1:-1, 1:-1].all()


def test_search_reward_costs_the_steps_by_which_a_unit_that_sees_no_rival_lags():
    red = [(3, 10), (5, 10), (9, 10), (20, 10)]
    game, state = battle(red, [(25, 10)], search_reward=0.5, step_reward=0)
    actions = game.blank_actions(1)
    actions[0, :4, 0] = WEST, STAY, EAST, WEST
    assert game.step(state, actions)[0, :4].tolist() == [-1, -0.5, 0, 0]


def test_sparring_draws_a_style_for_each_game_and_keeps_out_of_corners():
    game = make_game("Battle-v0", map_size=30)
    *_, state = played(game, ["idle", Sparring], 40, worlds=24)
    blue = state.units[:, len(game.agents) // 2 :]
    x, y = blue["x"].mean(axis=1), blue["y"].mean(axis=1)
    assert np.ptp(x) > 8 and np.ptp(y) > 15
    assert (np.minimum(abs(x - 15), abs(y - 15)) < 8).all()
    assert (kills := blue["kills"].sum(axis=1)).min() == 0 and kills.max() > 10


@pytest.mark.parametrize(("id", "size"), [("CombinedArms-v0", 16), ("Battlefield-v0", 46)])
def test_the_other_battles_conform(id, size):
    check_game(id, observation="team_choices", search_reward=1, map_size=size, max_cycles=8)


def test_what_does_not_go_with_it_is_refused():
    with pytest.raises(ValueError, match="minimap_mode adds to the view"):
        make_game("Battle-v0", observation="team_choices", minimap_mode=True)
    with pytest.raises(ValueError, match="'view' or 'choices'"):
        make_game("Gather-v0", observation="team_choices")
