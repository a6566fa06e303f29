"""Both sides of an equilibrium as players, and any player in a seat."""

import json
import pickle
from pathlib import Path

import pytest

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.pursuit.solving import double_oracle
from covey.envs.unused import stored_options
from covey.evaluation import evaluate
from covey.policies import load_player

pytestmark = pytest.mark.xdist_group("pursuit")
SAMPLES = Path(__file__).parents[2] / "formats" / "3" / "pursuit"
#: The defender must choose an exit before it can tell which one the attacker makes for.
FORK = SAMPLES / "scenario.json"


def score(player, games=2000, **options):
    found = evaluate("Pursuit-v0", [player], options={"scenario": FORK} | options, games=games)
    return found["players"][0]["score"]


def nash_conv(players, **options):
    options = {"attacker": None} | options
    found = evaluate("Pursuit-v0", players, options=options, games=3000, worst_case=True)
    return [pair["nash_conv"] for pair in found["nash_conv"]]


@pytest.mark.parametrize(
    "options",
    [
        {"scenario": str(FORK)},
        {"scenario": "grid7_open"},
        {"scenario": "grid7_three", "attacker_sees": True},
    ],
)
def test_what_solve_writes_is_an_equilibrium(call, tmp_path, options):
    more = ["--set", "attacker_sees=true"] * (len(options) > 1)
    status, out, err = call("solve", options["scenario"], *more, "--out", "both", "--json")
    assert status == 0, err
    players = [tmp_path / path for path in json.loads(out)["players"].values()]
    assert nash_conv(players, **options) == [pytest.approx(0, abs=0.05)]
    status, _, err = call("solve", options["scenario"], "--out", "both")
    assert status == 2 and "choose another --out" in err


def test_nash_conv_is_what_both_sides_could_gain(call):
    # `idle` stops no walk, and the stored attacker gets past any plan half the time.
    command = ["evaluate", "Pursuit-v0", "idle", SAMPLES / "attacker.json", "--worst-case"]
    more = ["--set", f"scenario={FORK}", "--set", "attacker=None", "--games", 3000, "--workers", 1]
    status, out, err = call(*command, *more)
    assert status == 0, err
    assert float(out.split("attacker.json: ")[-1][:5]) == pytest.approx(0.5, abs=0.04)


def test_stored_strategies_play_as_they_did():
    assert double_oracle.solve(make_game("Pursuit-v0", scenario=FORK).full, 60)[:2] == (0.5, 0.5)
    for walk in (["start", "west"], ["start", "start", "east"]):
        assert score(SAMPLES / "defenders.json", attacker=walk) == pytest.approx(0.5, abs=0.04)
    assert score("cover", attacker=SAMPLES / "attacker.json") == pytest.approx(0.5, abs=0.04)


def test_the_attacker_takes_a_mix_of_walks():
    mix = [
        {"probability": 0.8, "walk": ["start"]},
        {"probability": 0.2, "walk": ["start", "west"]},
    ]
    assert score("idle", attacker=mix) == pytest.approx(0.8, abs=0.03)


def first_action(observations, infos):
    return dict.fromkeys(observations, 0)


def test_any_player_takes_a_seat():
    assert score("idle", 20, attacker="idle") == 1
    assert score("idle", 20, attacker=first_action) == 0
    seats = {"attacker": None, "defenders": SAMPLES / "defenders.json"}
    assert score("random", **seats) == pytest.approx(0.5, abs=0.04)
    assert score("random", 50, scenario="grid7", attacker=None, defenders="trained") == 0


def test_a_seated_export_travels_in_the_options_and_is_only_named_in_stored_ones():
    export, scenario = SAMPLES.with_name("ppo"), SAMPLES.parents[1] / "1" / "scenario.json"
    game = make_game("Pursuit-v0", scenario=scenario, attacker=None, defenders=str(export))
    again = make_game("Pursuit-v0", **pickle.loads(pickle.dumps(game.options.given())))
    assert again.agents == ("attacker",) and Worlds(again, 2, 0).step([[0], [0]])
    stored = game.options.model_dump(mode="json")
    assert stored["defenders"].keys() == {"player", "sha256"}
    with stored_options():
        assert len(make_game("Pursuit-v0", **stored).agents) == 2
        with pytest.raises(ValueError, match="unknown defenders"):  # a manifest opens no other file
            make_game("Pursuit-v0", **stored | {"defenders": str(export)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attacker": [{"probability": 0.5, "walk": [25]}]}, "add up to 0.5"),
        ({"attacker": [{"probability": 1, "route": [25]}]}, "unknown in the mix|'route'"),
        ({"attacker": [{"probability": 1, "walk": [25, 1]}]}, "no edge does"),
        ({"attacker": "trained"}, "plays none of these agents"),
        ({"attacker": None, "defenders": "covr"}, "did you mean 'cover'"),
        ({"attacker": None, "defenders": 3}, "num_defenders"),
        ({"attacker": SAMPLES / "attacker.json"}, "use the scenario and the options that were"),
    ],
)
def test_a_wrong_seat_gets_one_line(options, message):
    with pytest.raises(ValueError, match=message) as error:
        make_game("Pursuit-v0", **options)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "reply",
    [
        {"after": [], "actions": [9]},
        {"after": [], "actions": [0, 0]},
        {"after": [], "actions": [-1]},
        {"after": [0], "actions": [0]},
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, reply):
    content = json.loads((SAMPLES / "defenders.json").read_text())
    content["plans"][0]["replies"] = [reply]
    (path := tmp_path / "damaged.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"does not fit the game|greater than or equal"):
        load_player(path, parallel_env("Pursuit-v0", scenario=FORK))
