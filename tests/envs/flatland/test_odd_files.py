"""Files of flatland-rl with a train that faces across its track, or that were saved in play."""

import json
import pickle
from pathlib import Path

import pytest
from flatland_levels import E, N, W, line, train
from flatland_parity import VIEWS, ask_oracle, assert_equal, play_here
from flatland_stress import play_through

from covey.envs import Worlds, make_game
from covey.envs.flatland import load_level, save_level
from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.pickles import Call
from covey.policies.players import load_bots

pytestmark = pytest.mark.xdist_group("flatland")

SAMPLE = Path(__file__).parents[2] / "formats" / "3" / "level.json"


def test_a_stored_level_with_a_train_across_its_track_opens_whole():
    level = load_level(SAMPLE)
    assert pickle.loads(pickle.dumps(level)).to_data() == json.loads(SAMPLE.read_text())


def test_that_train_is_played_as_in_flatland_rl(tmp_path):
    save_level(load_level(SAMPLE), path := tmp_path / "level.pkl")
    assert load_level(path).to_data()["trains"] == load_level(SAMPLE).to_data()["trains"]
    jobs, ours = zip(
        *(play_here(path, p, views=[*VIEWS]) for p in ("noisy", "planned")), strict=True
    )
    for own, theirs in zip(ours, ask_oracle(jobs), strict=True):
        assert_equal(own, theirs, "across")


@pytest.mark.parametrize("guard", [None, "booked", "reserved", "timed", "timeless"])
def test_the_other_trains_arrive(guard):
    game = make_game("Flatland-v0", level=SAMPLE, malfunctions="none")
    for name in ["shortest_path"] if guard else ["planner", "trained"]:
        bots = load_bots(name, game, **({"guard": guard} if guard else {}))
        metrics = game.metrics(play_through(game, bots, [0]))
        assert metrics["cancelled"] == 1 and metrics["arrived"] == 2 / 3


@pytest.mark.parametrize("observation", ["schedule", "traffic"])
def test_it_is_observed_within_the_space(observation):
    game = make_game("FlatlandMeta-v0", level=SAMPLE, observation=observation)
    seen = game.observe(Worlds(game, 1, seed=0).state, [0, 0, 0], [0, 1, 2])
    assert all(own in game.groups[0].observation_space for own in seen)


def test_faces_across_must_be_true_of_the_train():
    for start in ([0, 1, W], [3, 1, N]):
        with pytest.raises(ValueError, match="leave out faces_across"):
            load_level(line(train(start, [0, 6], faces_across=True)))


def test_a_level_saved_in_play_is_refused_though_it_has_no_step_count(tmp_path):
    paths = [tmp_path / f"{steps}.pkl" for steps in (0, 1, 40)]
    ask_oracle([("save_in_play", {"path": path, "steps": int(path.stem)}) for path in paths])
    status = Call("flatland.envs.agent_utils", "RailAgentStatus", (1,))
    fields = (0, 1), E, E, (0, 6), True, {"speed": 1}, {}, 0, status, (0, 2), None, None
    agents = [Call("flatland.envs.agent_utils", "Agent", fields)]
    (old := tmp_path / "2020.pkl").write_bytes(pickles.dumps(line() | {"agents": agents}))
    assert load_level(paths[0]).trains
    for path in (*paths[1:], old):
        with pytest.raises(ValueError, match="mid-episode"):
            load_level(path)
