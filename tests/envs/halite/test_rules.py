"""Positions on a 5x5 board, where cell 12 is the centre and 7, 13, 17 and 11 are around it."""

import numpy as np
import pytest
from halite_games import position, turn

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.halite import kaggle
from covey.envs.halite.events import Event, Party
from covey.envs.halite.rules import round_to_thousandths
from covey.envs.halite.state import CONVERT, EAST, HOLD, NORTH, SPAWN, WEST

pytestmark = pytest.mark.xdist_group("halite")

BYSTANDER = (0, {}, {"0-9": [0, 0]})


def test_two_equal_ships_hitting_a_shipyard_both_sink_and_it_stands():
    raiders = (0, {}, {"1-1": [11, 30], "1-2": [13, 30], "1-3": [24, 0]})
    game, state = position(raiders, (500, {"1-4": 12}, {}))
    players, events = turn(game, state, {"1-1": "EAST", "1-2": "WEST"})
    assert players == [[0, {}, {"1-3": [24, 0]}], [500, {"1-4": 12}, {}]]
    sunk = (Party(0, "1-1", True, 30, True), Party(0, "1-2", True, 30, True))
    assert events == [Event("collision", 12, sunk)]


def test_a_ship_spawned_under_a_laden_one_sinks_it_and_banks_its_cargo():
    game, state = position((600, {"1-1": 12}, {}), (0, {}, {"1-2": [11, 250], "1-3": [0, 0]}))
    players, events = turn(game, state, {"1-1": "SPAWN"}, {"1-2": "EAST"})
    assert players == [[350, {"1-1": 12}, {"2-1": [12, 0]}], [0, {}, {"1-3": [0, 0]}]]
    assert [event.kind for event in events] == ["spawn", "collision", "deposit"]


def test_spawns_come_before_conversions_and_older_shipyards_first():
    yards = {"10-1": 3, "9-1": 4}  # as a sorted replay has them
    game, state = position((700, yards, {"0-1": [12, 0]}), BYSTANDER, step=20)
    players, _ = turn(game, state, {"0-1": "CONVERT", "10-1": "SPAWN", "9-1": "SPAWN"})
    assert players[0] == [200, yards, {"0-1": [12, 0], "21-1": [4, 0]}]
    assert np.flatnonzero(state.ignored[0, 0]).tolist() == [3, 12]


def test_cargo_pays_for_its_own_conversion_only_and_a_failed_one_mines():
    ships = {"0-1": [6, 1200], "0-2": [12, 0]}
    game, state = position((0, {}, ships), BYSTANDER, halite={6: 80, 12: 103})
    players, _ = turn(game, state, dict.fromkeys(ships, "CONVERT"))
    assert players[0] == [700, {"2-1": 6}, {"0-2": [12, 25]}]
    assert state.halite[0, [6, 12]].tolist() == [0, 78]


def test_ids_count_across_players():
    game, state = position((900, {"1-1": 1}, {}), (900, {}, {"0-2": [8, 0], "0-3": [9, 0]}))
    players, _ = turn(game, state, {"1-1": "SPAWN"}, {"0-2": "CONVERT"})
    assert (list(players[0][2]), list(players[1][1])) == (["2-1"], ["2-2"])


def test_an_eliminated_players_shipyard_still_sinks_ships():
    raider, others = (0, {}, {"0-1": [11, 9], "0-2": [4, 0]}), (0, {}, {"0-3": [20, 0]})
    game, state = position(raider, (499, {"1-1": 12}, {}), others, BYSTANDER)
    assert kaggle.statuses(state)[1] == "DONE"
    players, events = turn(game, state, {"0-1": "EAST"})
    assert (players[0][2], players[1][1]) == ({"0-2": [4, 0]}, {})
    parties = (Party(0, "0-1", True, 9, True), Party(1, "1-1", False, 0, True))
    assert events == [Event("raid", 12, parties)]


def test_regrowth_rounds_as_python_does():
    grown = [thousandths / 1000 * 1.02 for thousandths in range(0, 500_001, 25)]
    expected = [round(value, 3) for value in grown]
    assert (np.round(grown, 3) != expected).sum() > 1000
    assert [round_to_thousandths(value) for value in grown] == expected


def test_a_bad_value_forfeits_and_an_unknown_id_is_passed_over():
    game, state = position((7, {}, {"0-1": [12, 0]}), BYSTANDER)
    players, _ = turn(game, state, {"0-1": "NORTH", "5-5": "EAST", "0-9": "WEST"})
    assert (players[0][2], players[1][2]) == ({"0-1": [7, 0]}, {"0-9": [0, 0]})
    players, _ = turn(game, state, {"0-1": "north"})
    assert players[0] == [0, {}, {}]
    assert (kaggle.statuses(state), kaggle.rewards(state)) == (["INVALID", "DONE"], [None, 0])


def test_masks_allow_what_the_bank_covers():
    own = (500, {"1-1": 12, "1-2": 3}, {"0-1": [12, 0], "0-2": [6, 0]})
    game, state = position(own, (499, {"1-3": 20}, {"0-3": [21, 0], "0-4": [22, 1]}))
    allowed = [[np.flatnonzero(cell).tolist() for cell in seat] for seat in game.legal(state)[0]]
    moves = list(range(CONVERT))
    assert allowed[0][12] == moves + [SPAWN + move for move in moves]
    assert (allowed[0][3], allowed[0][6], allowed[0][21]) == ([0, SPAWN], [*moves, CONVERT], [0])
    assert (allowed[1][20], allowed[1][21], allowed[1][22]) == ([0], moves, [*moves, CONVERT])


def test_safe_moves_let_the_heaviest_go_and_stop_those_behind_the_other():
    ships = {"0-1": [11, 5], "0-2": [13, 9], "0-3": [16, 0]}
    game, state = position((500, {"1-1": 12}, ships), BYSTANDER, safe_moves=True)
    actions = game.blank_actions(1)
    actions[0, 0, [11, 13, 16, 12]] = EAST, WEST, NORTH, SPAWN
    game.step(state, actions)
    assert kaggle.observation(state)["players"][0][::2] == [509, ships | {"0-2": [12, 0]}]
    assert np.flatnonzero(game.infos(state)["ignored"][0, 0]).tolist() == [11, 12, 16]


@pytest.mark.parametrize("safe", [False, True])
def test_only_safe_moves_keep_a_lone_players_ships_apart(safe):
    options = {"players": 1, "size": 4, "spawn_cost": 1, "convert_cost": 2000}
    game, rng = make_game("Halite-v0", safe_moves=safe, **options), np.random.default_rng(0)
    state, kinds = Worlds(game, 8, seed=0).state, set()
    for _ in range(60):
        events = game.step_with_events(state, rng.integers(12, size=(8, 1, 16)))
        kinds |= {event.kind for world in events for event in world}
    assert "spawn" in kinds and ("collision" in kinds) != safe


@pytest.mark.parametrize(
    ("reward", "paid"),
    [
        ("bank", [[0, 40], [0, 0]]),
        ("net_worth", [[25 - 125, -250], [-25 - 250, -500]]),
        ("rank", [[0, 0], [0, 1]]),
    ],
)
def test_rewards(reward, paid):
    """Each step takes a quarter of the units' cost off net worth, and the end takes the rest."""
    first, second = (0, {}, {"0-1": [12, 0]}), (0, {"1-1": 3}, {"0-2": [4, 40]})
    game, state = position(first, second, halite={12: 100}, episode_steps=4, reward=reward)
    actions = game.blank_actions(1)
    actions[0, 1, 4] = WEST
    steps = [game.step(state, actions)[0].tolist() for _ in range(2)]
    assert steps == paid and game.over(state)[0]


def test_each_seat_sees_the_same_position_as_its_own():
    one, other = (900, {"1-1": 3}, {"0-1": [12, 500]}), (40, {}, {"0-2": [0, 0]})
    views = [position(*seats, halite={7: 250}) for seats in ((one, other), (other, one))]
    first, second = (game.observe(state, [0, 0], [0, 1]) for game, state in views)
    assert (first == second[::-1]).all() and (first[0] != first[1]).any()
    assert first[0, [0, 3, 4, 5], [1, 2, 0, 0], [2, 2, 3, 0]].tolist() == [0.5, 0.5, 1, 1]


def test_seats_go_to_built_in_players_and_episodes_can_be_short():
    env = parallel_env("Halite-v0", opponents={"player_2": "miner"}, episode_steps=30)
    env.reset(seed=0)
    assert env.agents == ["player_0", "player_1", "player_3"]
    for _ in range(29):
        _, _, terminated, truncated, infos = env.step({"player_0": np.full(441, HOLD)})
    assert all(terminated.values()) and not any(truncated.values())
    assert infos["player_0"]["score"] == 5000
    assert kaggle.observation(env.game_state.inner)["players"][2][1]


def test_each_episode_draws_its_opponents_from_a_list():
    game = make_game("Halite-v0", size=5, opponents=["idle", "idle", "idle", "miner"])
    worlds = Worlds(game, 200, seed=0)
    for _ in range(2):
        worlds.step(game.blank_actions(200))
    spent = worlds.state.inner.players["bank"][:, 1:] < 5000
    assert (spent == spent[:, :1]).all() and 30 < spent[:, 0].sum() < 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"players": 3}, "1, 2 or 4 players"),
        ({"size": 1}, "'size'.*greater than or equal to 2"),
        ({"spawn_cost": -1}, "'spawn_cost'"),
        ({"collect_rate": 1.5}, "'collect_rate'"),
        ({"regen_rate": float("nan")}, "'regen_rate'"),
        ({"episodeSteps": 50}, "did you mean 'episode_steps'"),
        ({"players": 1, "reward": "rank"}, "no rank"),
        ({"opponents": "minor"}, "did you mean 'miner'"),
        ({"opponents": ["idle", "minor"]}, "did you mean 'miner'"),
        ({"players": 2, "opponents": {"player_3": "idle"}}, "unknown seat"),
    ],
)
def test_an_impossible_setting_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_game("Halite-v0", **options)
