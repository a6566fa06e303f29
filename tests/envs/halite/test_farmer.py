"""`farmer`, and `observation="plans"`, which shows what it makes of each choice."""

import numpy as np
import pytest
from halite_games import position

from covey.core.bots import Lineup
from covey.core.choices import CLAIMS, NOT_OFFERED, SLOT, decide_in_turn, joint_actions, unit_rows
from covey.core.state_ops import map_leaves
from covey.envs import Worlds, make_game
from covey.envs.halite import kaggle
from covey.envs.halite.plans import FAR_MISS, PLANS
from covey.envs.halite.state import CONVERT, SPAWN
from covey.policies import PlayerSpec

pytestmark = pytest.mark.xdist_group("halite")


def played(game, players, worlds=2, steps=None):
    """The running worlds before each step, and its actions."""
    running, rows = Worlds(game, worlds, seed=0), np.arange(worlds)
    lineup = Lineup(
        [b for seat, own in enumerate(players) for b in PlayerSpec.of(own).bots(game, seat)]
    )
    seeds = 7919 * (1 + rows.astype(np.uint64))
    lineup.reset(memories := lineup.allocate(worlds), running.state, rows, seeds)
    for _ in range(steps or game.options.episode_steps - 1):
        lineup.act(memories, running.state, actions := game.blank_actions(worlds))
        yield running, actions
        running.step(actions)


def orders(game, state):
    actions = game.blank_actions(1)
    game.make_bot("farmer", [0]).act(np.zeros(1, np.uint64), state, actions)
    return kaggle.actions_to(state, 0, actions[0])[0]


def test_it_grows_a_farm_between_shipyards_and_beats_the_other_scripts():
    game = make_game("Halite-v0")
    for step, (worlds, _) in enumerate(played(game, ["farmer", "miner", "hunter", "miner"])):
        assert not worlds.state.ignored[:, 0].any()
        if step == 250:
            _, yards, ships = kaggle.observation(worlds.state)["players"][0]
            assert len(yards) >= 3 and len(ships) >= 20
            assert (worlds.state.halite[0] > 300).sum() >= 15
    scores = worlds.state.players["score"]
    assert (scores[:, 0] > 2 * scores[:, 1:].max(axis=1)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"size": 2},
        {"size": 3, "spawn_cost": 0, "convert_cost": 0},
        {"size": 14, "spawn_cost": 0, "players": 1},
        {"starting_halite": 0},
        {"size": 32, "players": 2, "collect_rate": 1, "move_cost": 0.1},
    ],
)
def test_it_plays_legally_on_odd_boards_and_its_plans_are_finite(options):
    game = make_game("Halite-v0", episode_steps=60, observation="plans", **options)
    for worlds, actions in played(game, ["farmer"] * len(game.agents)):
        assert np.take_along_axis(worlds.legal(), actions[..., None], axis=-1).all()
        assert np.abs(worlds.observe()["players"][..., PLANS.header :]).max() < 50


def test_it_guards_a_shipyard_that_a_raider_could_reach():
    def answer(bank, ships, raider):
        players = (bank, {"1-1": 24}, ships), (0, {}, {"0-2": [raider, 0]})
        return orders(*position(*players, size=11, step=360, halite={13: 300}))

    assert answer(0, {"0-1": [23, 0]}, raider=26) == {"0-1": "EAST"}
    assert answer(500, {"0-1": [90, 0]}, raider=25)["1-1"] == "SPAWN"
    assert "1-1" not in answer(500, {"0-1": [90, 0]}, raider=28)


def test_its_settings_change_its_play_and_variety_follows_the_seed():
    def fleets(**settings):
        game = make_game("Halite-v0", episode_steps=200, random_seed=1, players=1)
        *_, (worlds, _) = played(game, [("farmer", settings)], worlds=3, steps=80)
        return worlds.state.ships["cell"].sum(axis=1).tolist()

    usual, varied = fleets(), fleets(variety=1)
    assert len(set(usual)) == 1 and len(set(varied)) == 3 and varied == fleets(variety=1)
    assert usual != fleets(style="thief") and usual != fleets(last_launch=180)
    for wrong, message in [({"style": "calm"}, "raider"), ({"ripe": 0}, "ripe")]:
        with pytest.raises(ValueError, match=message):
            fleets(**wrong)


def test_a_policy_that_follows_the_plans_plays_as_farmer_does():
    game, same, total = make_game("Halite-v0", observation="plans"), 0, 0
    for worlds, actions in played(game, ["farmer"] * 4, worlds=1, steps=150):
        rows, owners, _ = unit_rows(game.observe(worlds.state, [0] * 4, range(4)))
        miss = rows[:, PLANS.header + PLANS.context :].reshape(len(rows), SPAWN, -1)[..., FAR_MISS]
        chosen, _ = decide_in_turn(rows, owners, -miss, np.zeros(miss.shape))
        followed = joint_actions(rows, owners, chosen, (4, game.units))
        same += (followed == actions[0])[actions[0] > 0].sum()
        total += np.count_nonzero(actions)
    assert total > 3000 and same > 0.97 * total


def test_a_unit_pays_for_leaving_the_plan_as_advice_says():
    def paid(advice):
        game = make_game("Halite-v0", observation="plans", pay={"advice": advice})
        *_, (worlds, _) = played(game, ["farmer"] * 4, worlds=1, steps=30)
        rows, _, numbers = unit_rows(game.observe(worlds.state, [0], [0]))
        before, still = map_leaves(np.copy, worlds.state), game.blank_actions(1)
        game.step(worlds.state, still)
        rewards = game.unit_rewards(before, worlds.state, [0], [0], still[:, 0]).rewards[0]
        ships = rows[:, CLAIMS + CONVERT - 1] != NOT_OFFERED
        assert len(set(rows[ships, SLOT])) > 5
        return rewards[numbers[ships]], rows[ships, PLANS.header + PLANS.context + FAR_MISS]

    (free, miss), (half, _), (whole, _) = map(paid, (0, 0.5, 1))
    np.testing.assert_allclose(free - whole, 2 * (free - half), atol=1e-3)
    assert (whole[miss == 0] == free[miss == 0]).all() and (whole <= free).all()
    assert (whole < free).any()
