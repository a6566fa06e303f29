import json

import pytest
from halite_games import play_here, position
from submissions import halite, wanderers, write

from covey.core.state_ops import take_rows
from covey.envs.halite import kaggle, read_replay, write_replay
from covey.evaluation.halite.ship_losses import CAUSES, analyse, losses_in

pytestmark = pytest.mark.xdist_group("halite")

# On a 5x5 board: player 0's units and orders, player 1's, and what player 0 loses.
CASES = {
    "avoidable collision": (
        ({}, {"0-1": [12, 50]}, {}),
        ({}, {"0-2": [11, 0]}, {"0-2": "EAST"}),
        [("ship", "avoidable collision")],
    ),
    "boxed in": (
        ({}, {"0-1": [12, 50]}, {"0-1": "NORTH"}),
        ({}, {"0-2": [6, 50], "0-3": [18, 0], "0-4": [13, 0]}, {"0-2": "EAST"}),
        [("ship", "boxed in")],
    ),
    "a heavier ship does not box in": (
        ({}, {"0-1": [12, 50]}, {"0-1": "NORTH"}),
        ({}, {"0-2": [6, 50], "0-3": [18, 51], "0-4": [13, 0]}, {"0-2": "EAST"}),
        [("ship", "avoidable collision")],
    ),
    "own ship, with a heavier rival there too": (
        ({}, {"0-1": [12, 50], "0-3": [11, 0]}, {"0-3": "EAST"}),
        ({}, {"0-2": [13, 90]}, {"0-2": "WEST"}),
        [("ship", "own ship")],
    ),
    "spawned under": (
        ({"1-1": 12}, {"0-1": [12, 50]}, {"1-1": "SPAWN"}),
        ({}, {"0-2": [0, 0]}, {}),
        [("ship", "own ship")],
    ),
    "raid": (
        ({}, {"0-1": [12, 0]}, {"0-1": "EAST"}),
        ({"1-1": 13}, {}, {}),
        [("ship", "shipyard raid")],
    ),
    "defence": (
        ({"1-1": 12}, {}, {"1-1": "SPAWN"}),
        ({}, {"0-2": [11, 0]}, {"0-2": "EAST"}),
        [("ship", "shipyard raid")],
    ),
    "raided": (
        ({"1-1": 12}, {"0-1": [0, 0]}, {}),
        ({}, {"0-2": [11, 0]}, {"0-2": "EAST"}),
        [("shipyard", "shipyard raid")],
    ),
    "destroyed conversion": (
        ({}, {"0-1": [12, 0]}, {"0-1": "CONVERT"}),
        ({}, {"0-2": [11, 0]}, {"0-2": "EAST"}),
        [("ship", "destroyed conversion")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_loss_has_its_cause(case):
    *players, expected = CASES[case]
    game, state = position(*([1000, yards, ships] for yards, ships, _ in players))
    actions = kaggle.actions_from(game, state, 0, [orders for *_, orders in players])
    (events,) = game.step_with_events(take_rows(state, [0]), actions[None])
    found = losses_in(game.rules, state, 0, events)
    assert [(loss.unit, loss.cause) for loss in found if loss.player == 0] == expected


def test_every_ship_is_accounted_for(tmp_path):
    seen = set()
    for seed in range(18):
        style = ["crowded", "random", "invalid"][seed % 3]
        settings, _, frames = play_here(style, seed, size=5, episode_steps=30, spawn_cost=20)
        write_replay(tmp_path / "game.json", settings, frames)
        for player, account in enumerate(analyse(read_replay(tmp_path / "game.json"))):
            started, spawned, converted, lost = (
                account[key] for key in ("started", "spawned", "converted", "lost")
            )
            _, yards, ships = frames[-1][0]["observation"]["players"][player]
            assert started + spawned - converted - lost == account["left"] == len(ships)
            assert converted - account["shipyards_lost"] == len(yards)
            assert sum(account["causes"].values()) == lost
            seen |= {cause for cause, count in account["causes"].items() if count}
    assert seen == set(CAUSES)


def test_a_bot_changes_nothing_in_its_own_replay_and_another_does(tmp_path, call):
    bots = wanderers(tmp_path, 4)
    halite(*bots, out=tmp_path / "out", options={"size": 7, "episode_steps": 40})

    def guess(player):
        status, out, _ = call("replay", "out", "--player", player, "--seat=bot1.py", "--json")
        (episode,) = json.loads(out)["episodes"]
        assert status == 0
        return episode["players"][1]["losses"], *episode["second_guesses"]

    losses, own = guess(bots[1])
    assert losses and (own["avoided"], own["added"], len(own["kept"])) == ([], [], len(losses))
    assert own["seconds_per_move"]["worst"] > 0
    _, other = guess("idle")
    assert other["avoided"] and len(other["avoided"] + other["kept"]) == len(losses)
    _, broken = guess(write(tmp_path / "broken.py", "def agent(obs): assert obs.step < 3"))
    assert broken["turns"] == 3 and "at step 3, raised AssertionError" in broken["forfeit"]
