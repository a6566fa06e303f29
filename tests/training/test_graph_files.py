"""Options that say how to read a graph's file reach every trial, and stored runs need none."""

import pickle
import shutil
from pathlib import Path

from ray import cloudpickle, tune

from covey.envs import make_game
from covey.policies.checkpoints import read_checkpoint
from covey.training.config.env_options import as_data, example_game
from covey.training.runs.folder import read_record
from covey.training.runs.run import _as_trained

FIRST = Path(__file__).parents[1] / "formats" / "1"
ROADS = "id,x,y,weight\n1,1,2,5\n2,2,3,7\n3,3,4,1\n4,4,5,2\n5,2,5,1\n"
PLACES = {"attacker_start": 1, "defender_starts": [4], "exits": [3, 5], "horizon": 3}


def test_a_search_over_files_keeps_the_options_that_read_them(tmp_path):
    (path := tmp_path / "roads.csv").write_text(ROADS)
    options = {"columns": [1, 2], "weight": None, **PLACES}
    kept = as_data({"game": "Pursuit-v0", "scenario": tune.grid_search([path]), **options})
    expected = make_game("Pursuit-v0", scenario=path, **options)
    assert example_game(kept).fingerprint == expected.fingerprint


def test_a_resumed_run_plays_the_graph_that_it_stored():
    options = _as_trained(FIRST / "run", read_record(FIRST / "run"))
    expected = make_game("Pursuit-v0", scenario=FIRST / "scenario.json")
    assert make_game("Pursuit-v0", **options).fingerprint == expected.fingerprint


def test_a_checkpoint_that_names_a_weighted_list_opens(tmp_path):
    folder = shutil.copytree(FIRST / "checkpoints" / "ppo", tmp_path / "ppo")
    expected = read_checkpoint(folder).game.fingerprint
    (path := tmp_path / "roads.csv").write_text(ROADS)
    stored = pickle.loads((file := folder / "class_and_ctor_args.pkl").read_bytes())
    config = stored["ctor_args_and_kwargs"][0][0]
    (config if isinstance(config, dict) else vars(config))["env_config"] |= {
        "scenario": str(path),
        **PLACES,
    }
    file.write_bytes(cloudpickle.dumps(stored))
    assert read_checkpoint(folder).game.fingerprint == expected
