import json

import pytest
from PIL import Image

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


def test_results_and_gifs_are_written_once(tmp_path):
    results = evaluate("Pursuit-v0", {}, entrants("cover"), 20, 0, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == json.loads(json.dumps(results))
    assert Image.open(tmp_path / results["players"][0]["gif"]).n_frames > 10
    with pytest.raises(ValueError, match="already in use"):
        evaluate("Pursuit-v0", {}, entrants("cover"), 20, 0, tmp_path)
