import json
import shutil

import networkx as nx
import numpy as np
import pytest
import safetensors.numpy
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from untrained import exported, policy_set, searching

from covey.envs import aec_env, make_game, parallel_env, rllib_env
from covey.envs.registry import GAMES
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec, load_player
from covey.policies.export import read_checkpoint, write_export
from covey.policies.mapping import game_of_config
from covey.policies.players import load_bots
from covey.training import configure


def ppo():
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4)
        .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1, lr=0.01)
    )


def save(algorithm, folder):
    algorithm.train()
    algorithm.save_to_path(folder / "checkpoint")
    write_export(read_checkpoint(folder / "checkpoint"), folder / "policy")


@pytest.fixture(scope="module")
def trained(ray_running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained é")
    algorithm = configure(ppo(), "Pursuit-v0", arrays=True, signals=2).build_algo()
    save(algorithm, folder)
    yield algorithm, folder
    algorithm.stop()


def play(env, player, seed):
    observations, infos = env.reset(seed=seed)
    player.reset(seed=seed)
    taken = []
    while env.agents:
        taken.append(player.act(observations))
        assert all(infos[agent]["action_mask"][action] for agent, action in taken[-1].items())
        observations, _, _, _, infos = env.step(taken[-1])
    return taken


@pytest.mark.parametrize("source", ["policy", "checkpoint"])
def test_it_gives_the_runners_logits_on_an_environment_with_other_observations(trained, source):
    algorithm, folder = trained
    runner = algorithm.env_runner
    runner.sample(num_timesteps=4)
    worlds = runner.sampler.worlds
    (bot,) = load_bots(folder / source, parallel_env("Pursuit-v0").game)
    rows, agents = np.nonzero(np.ones((4, 4)))
    legal = worlds.legal()[rows, agents]
    logits = bot.logits(bot.game.observe(worlds.state.inner, rows, agents), legal)
    table = next(iter(runner.sample(num_timesteps=4)[0].tables.values()))
    np.testing.assert_array_equal(logits[:, 0], table[Columns.ACTION_DIST_INPUTS][:16])


def test_it_plays_legally_and_repeatably(trained):
    env = parallel_env("Pursuit-v0")
    player = load_player(trained[1], env)
    assert [play(env, player, s) for s in range(20)] == [play(env, player, s) for s in range(20)]
    greedy = load_player(trained[1] / "policy", env, temperature=0)
    observations, _ = env.reset(seed=0)
    choices = {str((greedy.reset(seed), greedy.act(observations))) for seed in range(10)}
    assert len(choices) == 1


def test_rllibs_default_model_exports_and_is_masked_when_it_plays(build, tmp_path):
    config = ppo().environment("covey.envs:covey/Pursuit-v0", env_config={"attacker": None})
    save(build(config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *a, **k: "p")), tmp_path)
    env = parallel_env("Pursuit-v0", attacker=None)
    games = [
        [play(env, load_player(tmp_path / source, env), seed) for seed in range(5)]
        for source in ("policy", "checkpoint")
    ]
    assert games[0] == games[1] and len(games[0][0][0]) == 5


def test_an_export_does_not_need_the_scenario_file(tmp_path):
    graph = nx.grid_2d_graph(5, 5)
    nx.write_graphml(graph, tmp_path / "map.graphml")
    env = parallel_env("Pursuit-v0", scenario=tmp_path / "map.graphml")
    config = configure(ppo(), "Pursuit-v0", arrays=True, scenario=tmp_path / "map.graphml")
    (tmp_path / "map.graphml").unlink()
    exported(policy_set(game_of_config(config)), tmp_path)
    assert play(env, load_player(tmp_path / "policy", env), 0)


@pytest.mark.parametrize("face", [parallel_env, rllib_env, aec_env])
def test_a_built_in_player_plays_the_agents_that_it_can(face):
    env = face("Pursuit-v0", attacker=None)
    env.reset(seed=0)
    cover, random = load_player("cover", env), load_player("random", env)
    with pytest.raises(ValueError, match=r"player\.reset"):
        cover.act({})
    cover.reset(seed=0), random.reset(seed=0)
    everyone = dict.fromkeys(env.possible_agents)
    assert list(cover.act(everyone)) == env.possible_agents[:4]
    assert list(random.act(everyone)) == env.possible_agents
    assert list(cover.act({"defender_2": None})) == ["defender_2"]


def edit_manifest(**changes):
    def edit(folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        policy = manifest["policies"]["defenders"]
        for name, value in changes.items():
            (policy if name in policy else manifest)[name] = value
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return edit


def poison(folder):
    edit_manifest(sha256=None)(folder)
    weights = safetensors.numpy.load_file(folder / "weights.safetensors")
    safetensors.numpy.save_file(
        {name: array * np.nan for name, array in weights.items()}, folder / "weights.safetensors"
    )


DAMAGE = {
    "version 4 is not one": edit_manifest(version=4),
    "unknown kind of policy": edit_manifest(kind="os.system"),
    "do not fit": edit_manifest(model={"fcnet_hiddens": [8]}),
    "widths up to": edit_manifest(model={"fcnet_hiddens": [10**9]}),
    "are not those of": edit_manifest(agents=["train_0"]),
    "is damaged": lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"),
    "not finite": poison,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_export_is_refused(trained, tmp_path, message):
    folder = shutil.copytree(trained[1] / "policy", tmp_path / "policy")
    DAMAGE[message](folder)
    env = parallel_env("Pursuit-v0")
    with pytest.raises(ValueError, match=message):
        play(env, load_player(folder, env), 0)


def test_mistakes_are_named(trained, tmp_path):
    env = parallel_env("Pursuit-v0")
    with pytest.raises(ValueError, match="was trained on"):
        load_player(trained[1], parallel_env("Pursuit-v0", scenario="grid7_three"))
    with pytest.raises(ValueError, match="plays none"):
        load_player(trained[1], parallel_env("Pursuit-v0", attacker=None, defenders="cover"))
    with pytest.raises(ValueError, match="did you mean 'cover'"):
        load_player("covr", env)
    with pytest.raises(ValueError, match="did you mean 'temperature'"):
        load_player(trained[1], env, temp=0)
    with pytest.raises(FileNotFoundError, match="not an export"):
        load_player(tmp_path, env)


@pytest.mark.parametrize("make", [policy_set, searching])
def test_a_flatland_policy_plays_other_levels_with_its_own_view(tmp_path, make):
    small = GAMES["Flatland-v0"].small
    view = {"observation": "path", "actions": "routes", "ask": "choices"}
    exported(make(make_game("Flatland-v0", **small | view)), tmp_path)
    entrants = [PlayerSpec(str(tmp_path), name="trained")]
    (row,) = evaluate("Flatland-v0", small | {"n_agents": 6}, entrants, 2, 0)["players"]
    assert row["score"] == pytest.approx(row["normalized_reward"])
    assert 0 < row["score"] <= 1 and 0 <= row["arrived"] <= 1


def test_a_policy_for_one_size_of_map_is_refused_on_another(tmp_path):
    small = GAMES["Flatland-v0"].small
    exported(policy_set(make_game("Flatland-v0", **small | {"observation": "global"})), tmp_path)
    with pytest.raises(ValueError, match="use a map of the size"):
        load_player(tmp_path, parallel_env("Flatland-v0", **small | {"x_dim": 40}))
