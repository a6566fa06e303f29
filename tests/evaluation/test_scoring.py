import json

import numpy as np
import pytest
from PIL import Image
from submissions import SHORT

from covey.evaluation.levels import find_levels
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec


def entrants(*names):
    return [PlayerSpec(name) for name in names]


@pytest.mark.parametrize("attacker", ["random", "adaptive"])
def test_a_repeated_player_gets_the_same_episodes(attacker):
    names = entrants("chase", "random", "chase")
    results = evaluate("Pursuit-v0", {"attacker": attacker}, names, 350, 0)
    first, second, third = (player["score"] for player in results["players"])
    assert first == third > second
    assert [row["name"] for row in results["baselines"]] == ["idle"]


def test_a_player_is_scored_for_its_own_side():
    options = {"attacker": None, "defenders": "cover"}
    (row,) = evaluate("Pursuit-v0", options, entrants("random"), 50, 0)["players"]
    assert (row["team"], row["score"]) == ("attacker", 0)
    (row,) = evaluate("Pursuit-v0", {"attacker": None}, entrants("cover"), 50, 0)["players"]
    assert (row["team"], row["score"]) == ("defenders", 1)


def test_a_baseline_is_not_taken_for_a_player_of_its_name(tmp_path):
    evaluate("Pursuit-v0", {}, [PlayerSpec("cover", name="idle")], 1, 0, tmp_path)
    assert (tmp_path / "games.csv").read_text().count(",idle (baseline),") == 1


def test_a_range_with_one_end_bounds_that_end():
    (row,) = evaluate("Halite-v0", SHORT, ["random"], 8, score_range=(-13, np.inf))["players"]
    assert -13 <= row["interval"][0] < row["score"] < row["interval"][1] < np.inf


def test_results_and_gifs_are_written_once(tmp_path):
    results = evaluate("Pursuit-v0", {}, entrants("cover"), 20, 0, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == json.loads(json.dumps(results))
    assert Image.open(tmp_path / results["players"][0]["gif"]).n_frames > 10
    with pytest.raises(ValueError, match="already in use"):
        evaluate("Pursuit-v0", {}, entrants("cover"), 20, 0, tmp_path)


#: How the first release knew each game in a stored evaluation.
DIGESTS = {
    "Pursuit-v0": "9210d7715436",
    "Flatland-v0": "254911fb9788",
    "FlatlandRobust-v0": "72e699f46d44",
    "FlatlandMeta-v0": "37e4090a4ef3",
    "Halite-v0": "f967b5d2d2fb",
    "AdversarialPursuit-v0": "ffda8d38e4b2",
    "Battle-v0": "f065475956c3",
    "Battlefield-v0": "1be7a2be669f",
    "CombinedArms-v0": "15bc7038889e",
    "Gather-v0": "25a533da7617",
    "TigerDeer-v0": "b7a21bd8d8d3",
    "Swarm-v0": "6abe152b63f6",
    "classic/connect_four_v3": "a0f87dc25cce",
    "CartPole-v1": "e32ba22e08f8",
}


def test_every_game_is_still_known_to_stored_evaluations():
    """If this fails for a new option, add it to `_LATER_OPTIONS` in evaluation/levels.py."""
    assert {id: find_levels(id, {}, None)[0].digest[:12] for id in DIGESTS} == DIGESTS
