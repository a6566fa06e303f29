"""Each folder of formats/ holds files as one release wrote them. They are never made again.

A new version of a format gets a new sample beside the old.
"""

import codecs
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tree
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms import Algorithm

from covey.core.bots import Lineup
from covey.envs import Worlds, make_game, parallel_env
from covey.envs.flatland import load_level
from covey.envs.halite import kaggle, read_replay
from covey.evaluation.levels import find_levels
from covey.evaluation.player_lists import expand
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec, load_player
from covey.policies.export import read_trained
from covey.training.comparison.results import compare
from covey.training.comparison.scores import Games
from covey.training.runs.folder import Request, open_run

SAMPLES = Path(__file__).parent / "formats" / "1"
PURSUIT = {"scenario": "scenario.json"}


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


def scenario(path):
    game = make_game("Pursuit-v0", scenario=path)
    return game.agents, game.full.board.horizon, game.full.board.degree.tolist()


def table(path):
    game = make_game("Swarm-v0", scenario=path)
    return [(group.name, len(group.agents), group.choices) for group in game.groups]


def level(path):
    return json.loads(json.dumps(load_level(path).to_data()))


def replay(path):
    found = read_replay(path)
    return found.difference, kaggle.rewards(found.states, len(found.actions))


def players(path):
    found = expand(PlayerSpec(path), ["chase"])
    return [(e.name, Path(e.source).name, e.settings) for e, _ in found]


def manifest(path):
    shutil.copy(SAMPLES / "ppo" / "weights.safetensors", path.parent)
    return read_trained(path.parent).agents


def record(path):
    (path.parent / ".." / "checkpoints" / "ppo").mkdir(parents=True, exist_ok=True)
    return open_run(path.parent, Request("pursuit_ppo", {}), resume=True).options


#: For each text file: its reader, and what that must find.
TEXTS = {
    "scenario.json": (scenario, (("defender_0",), 3, [2, 4, 3, 3, 3])),
    "table.yaml": (table, [("wolf", 2, 21), ("sheep", 3, 5)]),
    "level.json": (level, json.loads((SAMPLES / "level.json").read_text())),
    "replay.json": (replay, (None, [5000, 5000])),
    "players.yaml": (players, [("chase", "chase", {}), ("learned", "ppo", {"temperature": 0})]),
    "ppo/manifest.json": (manifest, {"defenders": ["defender_0"]}),
    "run/run.json": (record, PURSUIT),
}
SAVED = {
    "as written": lambda text: text.encode(),
    "BOM and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n \n".encode(),
}


def place(folder, name):
    """In a folder with a space and an accent, and in capitals where the user names the file."""
    path = folder / "mes données" / (name if "/" in name else name.upper())
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_a_text_file_opens_however_it_was_saved(tmp_path, name, saved):
    (read, expected), path = TEXTS[name], place(tmp_path, name)
    path.write_bytes(SAVED[saved]((SAMPLES / name).read_text(encoding="utf-8")))
    assert read(path) == expected


JUNK = [b"", b"-", b"0", b"9" * 12, b"1e999", b"null", b"[]", b"{}", b'"', b"\xff", b"\n", b"*a"]


@pytest.mark.parametrize("name", TEXTS)
@given(at=st.floats(0, 1), cut=st.integers(0, 12), junk=st.sampled_from(JUNK))
def test_a_damaged_text_file_opens_or_gets_one_line(tmp_path_factory, name, at, cut, junk):
    data, path = (SAMPLES / name).read_bytes(), place(tmp_path_factory.mktemp("damaged"), name)
    start = int(at * len(data))
    path.write_bytes(data[:start] + junk + data[start + cut :])
    try:
        TEXTS[name][0](path)
    except (ValueError, FileNotFoundError) as error:
        assert "\n" not in str(error) and "mes données" in str(error)


def first_moves(source, id, options, **settings):
    env = parallel_env(id, **options)
    observations, _ = env.reset(seed=0)
    player, moves = load_player(source, env, temperature=0, **settings), []
    player.reset(seed=0)
    while env.agents and len(moves) < 6:
        actions = player.act(observations)
        moves += [int(np.sum(action)) for action in actions.values()]
        observations = env.step(actions)[0]
    return moves


HALITE = {"size": 5, "players": 2, "episode_steps": 8}
TRAINED = {
    "ppo": ("Pursuit-v0", PURSUIT, [2, 2]),
    "stock": ("Pursuit-v0", PURSUIT, [0, 0]),
    "muzero": ("Pursuit-v0", PURSUIT, [1, 2]),
    "board": ("Halite-v0", HALITE, [4, 4, 4, 4, 4, 4]),
    "own_game": ("classic/tictactoe_v3", {}, [5, 0, 0, 2, 4, 0]),
    "checkpoints/ppo": ("Pursuit-v0", PURSUIT, [2, 2]),
    "checkpoints/pool": ("Pursuit-v0", PURSUIT | {"attacker": None}, [2, 0, 0, 0, 0, 0]),
}


@pytest.mark.parametrize("name", TRAINED)
def test_a_stored_policy_plays_as_it_did(samples, name):
    id, options, moves = TRAINED[name]
    assert first_moves(name, id, options) == moves


@pytest.mark.parametrize(
    ("name", "id", "script", "steps", "sums"),
    [
        ("halite_choices", "Halite-v0", "hunter", 90, (335.08065797971585, 56710.83008208487)),
        ("battle_choices", "Battle-v0", "scripted", 12, (80.79435970425669, 25909.773343642242)),
    ],
)
def test_a_released_player_sees_what_it_saw_and_wins(name, id, script, steps, sums):
    game = make_game(id, observation="choices")
    worlds, actions = Worlds(game, 1, seeds=[0]), game.blank_actions(1)
    lineup = Lineup([game.make_bot(script, group.agents) for group in game.groups])
    memory = lineup.start(worlds.state, seed=0)
    for _ in range(steps):
        lineup.act(memory, worlds.state, actions)
        worlds.step(actions)
    seen = np.concatenate([own.ravel() for own in worlds.observe().values()], dtype=float)
    assert (seen @ np.cos(np.arange(len(seen))), abs(seen).sum()) == pytest.approx(sums, rel=1e-4)

    rivals = [script] * (len(game.teams) - 1)
    found = evaluate(id, {}, [SAMPLES.with_name("2") / name, *rivals], games=len(game.teams))
    assert found["players"][0]["score"] > max(row["score"] for row in found["players"][1:])


def test_a_stored_export_with_digests_plays_as_it_did(samples):
    assert first_moves(SAMPLES.with_name("3") / "ppo", "Pursuit-v0", PURSUIT) == [2, 2]


def test_a_stored_q_network_plays_as_it_did(samples):
    assert first_moves(SAMPLES.with_name("3") / "qmix", "Pursuit-v0", PURSUIT) == [0, 1]


@pytest.mark.parametrize("name", ["ppo", "muzero", "checkpoints/ppo"])
def test_a_stored_policy_for_one_map_says_so_on_another(samples, name):
    alike = json.loads(Path("scenario.json").read_text()) | {"defender_starts": [3]}
    for scenario in (alike, "grid7", [alike, "grid7"]):
        with pytest.raises(ValueError, match="was trained on"):
            load_player(name, parallel_env("Pursuit-v0", scenario=scenario))


@pytest.mark.parametrize("name", ["ppo", "pool"])
def test_a_stored_checkpoint_trains_on(ray_running, name):
    algorithm = Algorithm.from_checkpoint(str(SAMPLES / "checkpoints" / name))
    try:
        assert name == "ppo" or algorithm.loop.replay.size > 0
        assert algorithm.train()["training_iteration"] == 2
    finally:
        algorithm.stop()


@pytest.mark.parametrize("release", ["1", "2"])
def test_a_stored_imitation_trains_on(ray_running, tmp_path, release):
    shutil.unpack_archive(SAMPLES.with_name(release) / "imitation_checkpoint.zip", tmp_path)
    algorithm = Algorithm.from_checkpoint(str(tmp_path))
    try:
        assert release == "1" or algorithm.loop.pools["players"].size == 8
        before = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"))
        result = [algorithm.train() for _ in range(3)][-1]
        assert result["num_env_steps_sampled_lifetime"] == before + 3 * 4 * 7
    finally:
        algorithm.stop()


def test_a_stored_replay_of_observations_trains_on(ray_running, tmp_path):
    shutil.unpack_archive(SAMPLES.with_name("3") / "observed_replay_checkpoint.zip", tmp_path)
    algorithm = Algorithm.from_checkpoint(str(tmp_path))
    try:
        assert algorithm.loop.replay.size == 41 and algorithm.loop.replay.steps.state.views[0].any()
        assert algorithm.train()["training_iteration"] == 2
    finally:
        algorithm.stop()


@pytest.mark.parametrize("cut", ["gating/state.pkl", "learner_group/learner/rl_module/mcts"])
def test_a_checkpoint_that_was_cut_off_is_refused(samples, cut):
    Path("checkpoints/pool", cut).rename("elsewhere")
    with pytest.raises(ValueError, match="the checkpoint is damaged"):
        read_trained(Path("checkpoints/pool"))


def test_a_stored_level_with_effects_plays_as_it_did():
    path = SAMPLES.with_name("2") / "level.json"
    assert load_level(path).to_data() == json.loads(path.read_text())
    env = parallel_env("Flatland-v0", level=path, malfunctions="file")
    env.reset()
    for step in range(40):
        env.step(dict.fromkeys(env.agents, 2 if step % 3 else 4))
    assert env.game_state.trains[["malfunctions", "score"]][0].tolist() == [(2, -11.0)]


def test_a_stored_run_over_seeds_and_maps_is_compared_as_it_was():
    (run,) = compare([SAMPLES.with_name("2") / "seeds"], Games(100, 0, {}))["runs"]
    assert run["trials"] == [{"seed": 0, "score": 0.55}, {"seed": 1, "score": 0.53}]
    assert run["steps"] == run["curves"]["steps"]["x"][-1] == 1536


@pytest.mark.parametrize(("version", "run"), [("1", "seeds"), ("2", "curves.csv")])
def test_a_comparison_still_has_all_that_a_stored_one_had(version, run):
    stored = json.loads((SAMPLES.with_name(version) / "compare.json").read_text())
    now = compare([SAMPLES.with_name("2") / run], Games(100, 0, {}))
    then, now = (dict(tree.flatten_with_path(own)) for own in (stored, now))
    kept = [path for path in then if "notes" not in path]
    assert [now[path] for path in kept] == pytest.approx([then[path] for path in kept])


def test_stored_states_go_on(samples):
    for id, (options, state, whole) in pickle.loads(Path("states.pkl").read_bytes()).items():
        env = parallel_env(id, **options)
        env.set_state(state)
        np.testing.assert_allclose(env.state(), whole, atol=1e-6)
        assert env.step({agent: env.action_space(agent).sample() for agent in env.agents})[1]


def test_a_stored_evaluation_is_reported_again_with_no_game_played(samples):
    stored, done = json.loads(Path("evaluation/results.json").read_text()), []
    entrants, more = [PlayerSpec("players.yaml")], {"progress": lambda n, _: done.append(n)}
    again = evaluate("Pursuit-v0", PURSUIT, entrants, 6, 0, Path("evaluation"), resume=True, **more)
    assert done == [stored["games"]] and stored.keys() <= again.keys()
    for before, now in zip(stored["players"], again["players"], strict=True):
        assert before.keys() <= now.keys() and before["score"] == now["score"]


#: As the second release stored them, under each game's default options.
DIGESTS = {
    "Pursuit-v0": "9210d7715436",
    "Flatland-v0": "254911fb9788",
    "FlatlandRobust-v0": "72e699f46d44",
    "FlatlandRobust-v1": "d31806b60a35",
    "FlatlandMeta-v0": "37e4090a4ef3",
    "FlatlandDispatch-v0": "d3e15769b153",
    "Halite-v0": "f967b5d2d2fb",
    "AdversarialPursuit-v0": "ffda8d38e4b2",
    "Battle-v0": "f065475956c3",
    "Battlefield-v0": "1be7a2be669f",
    "CombinedArms-v0": "15bc7038889e",
    "Gather-v0": "25a533da7617",
    "TigerDeer-v0": "b7a21bd8d8d3",
    "Swarm-v0": "6abe152b63f6",
}


@pytest.mark.parametrize("id", DIGESTS)
def test_a_new_option_leaves_stored_evaluations_of_the_game_resumable(id):
    assert find_levels(id, {}, None)[0].digest.startswith(DIGESTS[id])
