"""`observation="choices"` in Halite: the table of units, their turns, and what each is paid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.core.choices import (
    CLAIMS,
    FIRST_PLACE,
    GONE,
    NO_PLACE,
    NOT_OFFERED,
    SLOT,
    STRIDE,
    decide_in_turn,
    joint_actions,
    unit_rows,
)
from covey.core.state_ops import map_leaves
from covey.envs import GameWrapper, Worlds, make_game
from covey.envs.halite import choices
from covey.envs.halite.pay import PAY
from covey.envs.halite.state import CONVERT, EAST, HOLD, NORTH, SOUTH, SPAWN, WEST, place
from covey.envs.halite.units import HULL_UNIT, MOST_UNITS, SHIP_UNIT, YARD_UNIT

pytestmark = pytest.mark.xdist_group("halite")

SIZE, HEADER = 11, choices.LAYOUT.header


def game_of(**options):
    return make_game(
        "Halite-v0", **{"observation": "choices", "size": SIZE, "players": 2} | options
    )


def position(game, players, step=100, halite=None):
    """Each player is (bank, cells of shipyards, cargo of ships by cell)."""
    state, ids = Worlds(game, 1, seed=0).state, (f"1-{n}" for n in range(1, 999))
    parts = [
        (bank, {next(ids): cell for cell in yards}, {next(ids): ship for ship in ships.items()})
        for bank, yards, ships in players
    ]
    place(state, 0, step, np.zeros(game.units) if halite is None else halite, parts)
    return state


def units_of(game, state, player=0):
    """Rows and their numbers, by kind and cell."""
    rows, _, numbers = unit_rows(game.observe(state, [0], [player]))
    keys = [(row[HEADER:][:3].argmax(), int(row[SLOT])) for row in rows]
    return dict(zip(keys, rows, strict=True)), dict(zip(keys, numbers, strict=True))


def outcome(game, state, orders):
    """For each unit of the first player, the unit that it goes on as and its reward."""
    before, actions = map_leaves(np.copy, state), game.blank_actions(1)
    for (player, cell), order in orders.items():
        actions[0, player, cell] = order
    game.step(state, actions)
    earned = game.unit_rewards(before, state, [0], [0], actions[:, 0])
    later = {number: key for key, number in units_of(game, state)[1].items()}
    return {
        key: (later.get(earned.successors[0, number]), pytest.approx(earned.rewards[0, number]))
        for key, number in units_of(game, before)[1].items()
    }


@given(st.integers(0, 2**32 - 1))
def test_units_take_only_open_choices_and_share_no_place(seed):
    rng = np.random.default_rng(seed)
    owners, rows = np.sort(rng.integers(3, size=12)), np.zeros((12, CLAIMS + 4), np.float32)
    rows[:, CLAIMS], rows[:, CLAIMS + 1 :] = NO_PLACE, rng.integers(7, size=(12, 3))
    logits = rng.normal(size=(12, 4)).astype(np.float32)
    chosen, still_open = decide_in_turn(rows, owners, logits, np.zeros((12, 4)))
    claims = rows[:, CLAIMS:]
    taken = [(o, p) for o, p in zip(owners, claims[range(12), chosen], strict=True) if p > NO_PLACE]
    assert len(set(taken)) == len(taken)
    assert (chosen == np.where(still_open, logits, -np.inf).argmax(axis=1)).all()
    for unit, choice in np.argwhere(~still_open):
        assert claims[unit, choice] == NOT_OFFERED or (owners[unit], claims[unit, choice]) in taken
    assert (claims[still_open] != NOT_OFFERED).all()


def test_the_unit_with_more_to_lose_gets_the_place():
    rows = np.array([[0, 1, FIRST_PLACE, NO_PLACE]] * 2, np.float32)
    logits = np.array([[9, 8], [3, 0]], np.float32)
    assert decide_in_turn(rows, np.zeros(2, int), logits, np.zeros((2, 2)))[0].tolist() == [1, 0]


def test_random_choices_are_legal_and_keep_ships_apart():
    game, rng = game_of(episode_steps=80, spawn_cost=100), np.random.default_rng(0)
    worlds, at, ships = Worlds(game, 3, seed=0), (np.repeat(range(3), 2), np.tile(range(2), 3)), 0
    while not worlds.over.all():
        rows, owners, _ = unit_rows(game.observe(worlds.state, *at))
        assert np.isfinite(rows).all() and np.abs(rows[:, HEADER:]).max() < 20
        logits = rng.normal(size=(len(rows), 6)).astype(np.float32)
        chosen, _ = decide_in_turn(rows, owners, logits, np.zeros(logits.shape))
        actions = joint_actions(rows, owners, chosen, (6, game.units)).reshape(3, 2, -1)
        assert np.take_along_axis(worlds.legal(), actions[..., None], axis=3).all()
        claims = rows[range(len(rows)), CLAIMS + chosen]
        taken = np.stack([owners, claims], axis=1)[claims >= FIRST_PLACE]
        assert len(np.unique(taken, axis=0)) == len(taken)
        worlds.step(actions)
        ships = max(ships, worlds.state.counts["ships"].max())
    assert ships > 20


def test_turning_and_shifting_the_board_only_renames_the_moves():
    game, rng = game_of(), np.random.default_rng(1)
    cells, halite = rng.permutation(SIZE**2), rng.integers(300, size=SIZE**2) * 1.0
    cargo = rng.choice([0, 0, 40, 200, 700], 20).tolist()

    def seen(moved):
        spots, amounts = moved[cells].tolist(), np.empty(SIZE**2)
        amounts[moved] = halite
        ships = [*zip(spots[3:23], cargo, strict=True)]
        players = [(900, spots[:2], dict(ships[:10])), (0, spots[2:3], dict(ships[10:]))]
        rows = unit_rows(game.observe(position(game, players, halite=amounts), [0], [0]))[0]
        context, traits = np.split(rows[:, HEADER:], [choices.CONTEXT], axis=1)
        return context, traits.reshape(len(rows), 6, -1)

    row, column = np.divmod(np.arange(SIZE**2), SIZE)
    plain, turned = seen(row * SIZE + column), seen((column + 3) % SIZE * SIZE + (5 - row) % SIZE)
    np.testing.assert_allclose(plain[0], turned[0], atol=1e-5)
    ships = plain[0][:, SHIP_UNIT] == 1
    clockwise = [HOLD, EAST, SOUTH, WEST, NORTH, CONVERT]
    np.testing.assert_allclose(plain[1][ships], turned[1][ships][:, clockwise], atol=1e-5)


def test_a_ship_sees_danger_prey_and_the_way_home():
    game = game_of()
    state = position(game, [(0, [57], {60: 100}), (0, [0], {62: 0, 49: 400})])
    row = units_of(game, state)[0][SHIP_UNIT, 60]
    traits = row[HEADER + choices.CONTEXT :].reshape(6, -1)[:CONVERT]
    assert np.flatnonzero(traits[:, choices.LIGHTER]).tolist() == [EAST]
    assert np.flatnonzero(traits[:, choices.STILL_PREY]).tolist() == [NORTH]
    assert traits[:, choices.HOMEWARD].tolist() == [0, -1, -1, -1, 1]
    assert row[CLAIMS + CONVERT] == NOT_OFFERED


@pytest.mark.parametrize(("step", "founders"), [(100, [30]), (390, [])])
def test_a_fleet_that_lost_its_last_shipyard_builds_one_away_from_rivals(step, founders):
    game = game_of()
    state = position(game, [(600, [], {0: 10, 30: 90, 103: 200}), (0, [], {104: 0})], step=step)
    rows = units_of(game, state)[0]
    assert [at for (_, at), row in rows.items() if not row[CLAIMS:][:CONVERT].any()] == founders


def test_a_fleet_beyond_the_table_holds_and_is_not_run_into():
    game = game_of(size=13)
    state = position(game, [(0, [], dict.fromkeys(range(140), 0)), (0, [], {168: 0})])
    rows = unit_rows(game.observe(state, [0], [0]))[0]
    assert len(rows) == MOST_UNITS
    assert (
        rows[:, CLAIMS:HEADER].max(where=rows[:, CLAIMS:HEADER] < FIRST_PLACE + 140, initial=0)
        == FIRST_PLACE + MOST_UNITS - 1
    )


def test_each_unit_is_paid_its_own_part_of_the_bank():
    game = game_of(reward_scale=0.5)
    state = position(game, [(2000, [0, 60], {59: 300, 30: 50}), (0, [], {104: 0})])
    found = outcome(game, state, {(0, 59): EAST, (0, 30): CONVERT, (0, 0): SPAWN})
    assert found == {
        (SHIP_UNIT, 59): ((SHIP_UNIT, 60), 150),
        (SHIP_UNIT, 30): ((YARD_UNIT, 30), -225),
        (HULL_UNIT, 0): ((SHIP_UNIT, 0), -250 * (1 + 2 * PAY.crowding)),
        (HULL_UNIT, 60): (None, 0),
        (YARD_UNIT, 0): ((YARD_UNIT, 0), 0),
        (YARD_UNIT, 60): ((YARD_UNIT, 60), 150 * PAY.commission),
    }
    assert state.players["bank"][0, 0] == 2000 + 2 * (150 - 225 - 250)


def test_hunters_share_a_bounty_and_a_sunk_ship_loses_its_worth():
    game = game_of(reward="net_worth")
    fleets = [(0, [], {59: 0, 62: 0, 0: 0, 100: 80}), (0, [], {60: 200, 101: 0})]
    found = outcome(game, position(game, fleets, step=0), {(0, 59): EAST, (1, 101): WEST})
    bounty = PAY.bounty * (200 + 500) / 2
    assert found == {
        (SHIP_UNIT, 59): ((SHIP_UNIT, 60), bounty + PAY.cargo * 200),
        (SHIP_UNIT, 62): ((SHIP_UNIT, 62), bounty),
        (SHIP_UNIT, 0): ((SHIP_UNIT, 0), 0),
        (SHIP_UNIT, 100): (None, -500 - PAY.cargo * 80),
    }


@pytest.mark.parametrize(("left", "share"), [(90, 1), (60, 0.5), (30, 0)])
def test_the_bounty_fades_when_it_is_time_to_bring_cargo_home(left, share):
    game = game_of()
    state = position(game, [(0, [], {59: 0}), (0, [], {60: 200})], step=399 - left)
    found = outcome(game, state, {(0, 59): EAST})
    assert found[SHIP_UNIT, 59][1] == share * PAY.bounty * (200 + 500 * left / PAY.write_off)


def test_a_rival_that_converts_brings_no_bounty():
    game = game_of()
    found = outcome(
        game, position(game, [(0, [], {59: 0}), (900, [], {60: 9})]), {(1, 60): CONVERT}
    )
    assert found == {(SHIP_UNIT, 59): ((SHIP_UNIT, 59), 0)}


def test_a_spawn_that_the_bank_cannot_cover_costs_nothing():
    game = game_of()
    state = position(game, [(600, [0, 60], {30: 0}), (0, [], {61: 0})])
    found = outcome(game, state, {(0, 0): SPAWN, (0, 60): SPAWN})
    assert found[HULL_UNIT, 0] == ((SHIP_UNIT, 0), -500 * (1 + PAY.crowding))
    assert found[HULL_UNIT, 60] == (None, 0)


@pytest.mark.parametrize("reward", ["bank", "net_worth", "rank"])
def test_what_the_units_stand_for_is_their_players_own_reward(reward):
    game = game_of(reward=reward, reward_scale=0.1, episode_steps=40, opponents="hunter")
    worlds, miner = Worlds(game, 2, seed=0), game.full.make_bot("miner", [0])
    total = 0
    while not worlds.over.all():
        before, actions = map_leaves(np.copy, worlds.state), game.full.blank_actions(2)
        miner.act(None, game.full_state(before), actions)
        paid, _ = worlds.step(actions[:, :1])
        earned = game.unit_rewards(
            before, worlds.state, np.arange(2), np.zeros(2, int), actions[:, 0]
        )
        np.testing.assert_allclose(earned.covered, paid[:, 0] * (reward != "rank"), atol=1e-9)
        onward = earned.successors[0][earned.successors[0] != GONE]
        assert len(set(onward)) == len(onward)
        total += np.abs(earned.rewards).sum()
    assert (total > 0) == (reward != "rank")


def test_a_wrapper_changes_features_and_not_headers():
    class Halved(GameWrapper):
        def observation(self, state, worlds, agents, observations):
            observations /= 2
            return observations

    plain, halved = (
        Worlds(game_of(wrappers=w), 1, seed=0).observe()["players"] for w in ([], [Halved])
    )
    assert plain[..., STRIDE].any()
    np.testing.assert_array_equal(plain[..., :HEADER], halved[..., :HEADER])
    np.testing.assert_array_equal(plain[..., HEADER:] / 2, halved[..., HEADER:])


def test_a_hunter_sinks_more_ships_than_a_miner():
    def sunk(name):
        game = make_game("Halite-v0", episode_steps=150)
        state, bots = Worlds(game, 2, seed=0).state, [game.make_bot(name, range(4))]
        count, actions = 0, game.blank_actions(2)
        while not game.over(state).all():
            bots[0].act(None, state, actions)
            for event in (e for events in game.step_with_events(state, actions) for e in events):
                count += event.kind == "collision" and len({p.player for p in event.parties}) > 1
        return count

    assert sunk("hunter") > 2 * sunk("miner") + 5
