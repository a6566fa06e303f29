"""What an export says of its game and wrappers, and networks that it holds as ONNX graphs."""

import functools
import json
import pickle
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from onnx import TensorProto, helper
from own_games import Corridor, Slippery
from pettingzoo.utils import BaseParallelWrapper
from ray.rllib.core.rl_module.torch import TorchRLModule
from toy_game import Toy
from untrained import exported, policy_set, searching

from covey.core.files import claim_folder
from covey.envs import GameWrapper, make_game, parallel_env, register, registry
from covey.envs.adapters.rllib import flat_space
from covey.envs.pursuit.options import PursuitOptions
from covey.policies import export_policy, load_player
from covey.policies.export import read_export
from covey.policies.onnx_module import OnnxModule
from covey.policies.policy_set import PolicySet
from covey.policies.shipped import shipped_export

FORMATS = Path(__file__).parent.parent / "formats"


def manifest_of(path):
    return json.loads((path / "manifest.json").read_text())


def moves(source, env, **settings):
    player, taken = load_player(source, env, **{"temperature": 0} | settings), []
    for seed in range(3):
        observations, _ = env.reset(seed=seed)
        player.reset(seed=seed)
        while env.agents:
            taken.append(player.act(observations))
            observations = env.step(taken[-1])[0]
    return taken


@pytest.fixture
def other_default(monkeypatch):
    """As if a later covey gave Pursuit three signals."""

    def change():
        monkeypatch.setattr(PursuitOptions.model_fields["signals"], "default", 3)
        PursuitOptions.model_rebuild(force=True)
        assert PursuitOptions().signals == 3

    yield change
    monkeypatch.undo()
    PursuitOptions.model_rebuild(force=True)


def test_an_export_keeps_the_defaults_that_it_was_trained_under(tmp_path, other_default):
    game = make_game("Battle-v0", map_size=12)
    options = manifest_of(exported(policy_set(game), tmp_path))["options"]
    assert options == game.options.model_dump() and options["minimap_mode"] is False
    old = shutil.copytree(FORMATS / "1" / "ppo", tmp_path / "old")
    manifest = manifest_of(old)
    del manifest["options"]["signals"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    other_default()
    assert read_export(old).game.options.signals == 1


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


def test_another_game_of_equal_shapes_is_refused_unless_asked_for(tmp_path):
    path = exported(policy_set(make_game(Corridor)), tmp_path)
    assert load_player(path, gymnasium.wrappers.TimeLimit(Corridor(), 3)).agents == ["agent"]
    with pytest.raises(ValueError, match=r"own_games\.Corridor, but this is own_games\.Slippery"):
        load_player(path, Slippery())
    assert load_player(path, Slippery(), any_game=True).agents == ["agent"]
    with pytest.raises(ValueError, match="observes arrays of shape"):
        load_player(path, lake(), any_game=True)
    path = exported(policy_set(make_game("FrozenLake-v1")), tmp_path)
    assert load_player(path, lake(is_slippery=True, render_mode="ansi", max_episode_steps=5)).agents
    with pytest.raises(ValueError, match=r"is_slippery=True, but this game has False.*any_game"):
        load_player(path, lake(is_slippery=False))


@pytest.mark.parametrize(
    ("id", "plays"),
    [
        ("Corridor", True),
        ("a.b:Corridor", True),
        ("<lambda>", True),
        ("Maze-v0", False),
        ("a:Maze", False),
    ],
)
def test_version_1_goes_by_the_name_that_it_has(tmp_path, id, plays):
    manifest = manifest_of(path := exported(policy_set(make_game(Corridor)), tmp_path))
    del manifest["outline"]["origin"], manifest["built_in"], manifest["sha256"]
    (path / "manifest.json").write_text(json.dumps(manifest | {"version": 1, "game": id}))
    if not plays:
        with pytest.raises(ValueError, match=f"was trained on {id}, but this is Corridor"):
            load_player(path, Corridor())
    assert load_player(path, Corridor(), any_game=not plays).agents == ["agent"]


def test_a_registered_game_exports_without_its_code(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register("Exported-v0", Toy)
    env = parallel_env("Exported-v0")
    policies = searching(env.game)
    manifest = manifest_of(path := exported(policies, tmp_path))
    assert manifest["game"] == "Exported-v0" and "toy_game" not in json.dumps(manifest)
    assert manifest["options"] == env.game.options.model_dump()
    np.testing.assert_equal(moves(path, env), moves(policies, env))


class Scaled(GameWrapper):
    hides_nothing = True

    def __init__(self, game, factor=-9):
        super().__init__(game)
        self.factor = factor

    def observation(self, state, worlds, agents, observations):
        return observations * self.factor


class Doubled(GameWrapper):
    hides_nothing = True

    def observation_space(self, group):
        return gymnasium.spaces.Box(-np.inf, np.inf, (2 * group.observation_space.low.size,))

    def observation(self, state, worlds, agents, observations):
        return np.tile(observations.reshape(len(agents), -1), 2)


class Shaped(GameWrapper):
    def rewards(self, state, rewards):
        return rewards - 1


class Shifted(GameWrapper):
    """Like a normaliser, it holds what it learned."""

    shift = np.zeros(1)

    def observation(self, state, worlds, agents, observations):
        return observations + self.shift

    def get_state(self):
        return {"shift": self.shift, "count": [np.int64(3), "text"]}

    def set_state(self, state):
        self.shift = state["shift"]


@pytest.mark.parametrize("make", [policy_set, searching])
@pytest.mark.parametrize(
    ("wrapper", "name"), [(Scaled, r"Scaled\(factor=-9\)"), (Doubled, "Doubled")]
)
def test_a_policy_plays_behind_its_wrapper_or_names_it(tmp_path, make, wrapper, name):
    env = parallel_env("Pursuit-v0", wrappers=[Shaped, wrapper])
    policies = make(env.game)
    path = export_policy(exported(policies, tmp_path), tmp_path / "again")
    for played in (env, parallel_env("Pursuit-v0", wrappers=[wrapper])):
        assert moves(path, played) == moves(policies, played)
    for source in (path, policies):
        for wrappers in ([], [functools.partial(Scaled, factor=2)]):
            with pytest.raises(ValueError, match=f"behind the wrapper {name}, which this game"):
                load_player(source, parallel_env("Pursuit-v0", wrappers=wrappers))
    with pytest.raises(ValueError, match="already in use"):
        export_policy(path, tmp_path / "policy")


def test_a_wrapper_of_rewards_is_not_needed_to_play(tmp_path):
    plain, shaped = parallel_env("Pursuit-v0"), parallel_env("Pursuit-v0", wrappers=[Shaped])
    path = exported(policy_set(shaped.game), tmp_path)
    assert moves(path, plain) == moves(path, shaped) == moves(policy_set(plain.game), plain)
    other = policy_set(make_game("Pursuit-v0", signals=2))
    assert moves(other, plain) == moves(other, shaped)


def test_an_export_brings_what_its_wrapper_learned(tmp_path):
    trained, fresh = (parallel_env("Pursuit-v0", wrappers=[Shifted]) for _ in "ab")
    policies = policy_set(trained.game)
    unshifted = moves(policies, trained)
    shape = trained.game.groups[0].observation_space.shape
    trained.game.full.shift = 9 * np.random.default_rng(0).normal(size=shape)
    assert moves(exported(policies, tmp_path), fresh) == moves(policies, trained) != unshifted
    assert not fresh.game.full.shift.any()


def test_an_ordinary_environments_wrappers_are_named_too(tmp_path):
    class Passing(BaseParallelWrapper):
        pass

    def wrapped():
        return Passing(parallel_env("Pursuit-v0"))

    path = exported(policy_set(make_game(wrapped)), tmp_path)
    assert moves(path, wrapped())
    with pytest.raises(ValueError, match="behind the wrapper Passing"):
        load_player(path, parallel_env("Pursuit-v0"))


class Attention(TorchRLModule):
    def setup(self):
        self.embed = torch.nn.Linear(self.observation_space["observation"].low.size, 32)
        self.attend = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.choose = torch.nn.Linear(8, self.action_space.n)

    def _forward(self, batch, **kwargs):
        seen, mask = batch["obs"]["observation"], batch["obs"]["action_mask"]
        tokens = self.embed(seen.flatten(1)).reshape(len(seen), 4, 8)
        logits = self.choose(self.attend(tokens).mean(dim=1))
        return {"action_dist_inputs": logits.masked_fill(mask == 0, -torch.inf)}


def test_a_users_network_plays_as_it_did_without_its_class(tmp_path):
    env = parallel_env("Pursuit-v0")
    policies = policy_set(env.game, Attention)
    policies.modules["p"].eval()
    path = exported(policies, tmp_path)
    read = pickle.loads(pickle.dumps(read_export(path)))
    assert type(read.modules["p"]) is OnnxModule
    assert b"test_exports" not in (path / "weights.safetensors").read_bytes()
    assert moves(read, env, temperature=1) == moves(policies, env, temperature=1)


@pytest.mark.parametrize(
    ("name", "wrappers", "expected"),
    [("wrapped", [Shifted], [0, 2, 2, 1, 0, 1]), ("onnx", [], [0, 1, 2, 0, 0, 1])],
)
def test_a_stored_version_2_export_plays_as_it_did(name, wrappers, expected):
    env = parallel_env("Pursuit-v0", wrappers=wrappers, scenario=FORMATS / "1" / "scenario.json")
    played = moves(FORMATS / "2" / name, env, temperature=1)
    assert [step["defender_0"] for step in played] == expected


def test_a_stored_version_2_export_of_an_ordinary_environment_plays_as_it_did():
    played = moves(FORMATS / "2" / "ordinary", parallel_env(Corridor), temperature=1, search=False)
    assert [step["agent"] for step in played[:10]] == [1, 1, 1, 0, 0, 0, 1, 0, 1, 0]


class Flat(TorchRLModule):
    def setup(self):
        self.choose = torch.nn.Linear(self.observation_space.shape[0], self.action_space.n)

    def _forward(self, batch, **kwargs):
        return self.model_config["outputs"](self.choose(batch["obs"]))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda x: {"action_dist_inputs": x if x.sum() > 0 else -x}, "torch cannot trace it"),
        (lambda x: {"action_dist_inputs": x - x.mean(dim=0)}, "more than the observation"),
        (lambda x: {"actions": x.argmax(dim=1)}, "gives no logits"),
    ],
)
def test_a_network_that_a_graph_cannot_repeat_is_refused(tmp_path, outputs, message):
    policies = policy_set(make_game(Corridor), Flat, flat_space, outputs=outputs)
    with pytest.raises(ValueError, match=f"a Flat, cannot be exported: .*{message}") as refusal:
        exported(policies, tmp_path)
    assert "\n" not in str(refusal.value) and not (tmp_path / "policy").exists()


def graph_of(*nodes, tensors=()):
    seen = helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["rows", 5])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [seen], [logits], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def outside_weights():
    weights = onnx.numpy_helper.from_array(np.zeros((5, 2), np.float32), "w")
    onnx.external_data_helper.set_external_data(weights, "beside.bin")
    return graph_of(helper.make_node("MatMul", ["observation", "w"], ["logits"]), tensors=[weights])


HUGE = onnx.numpy_helper.from_array(np.array([2**15, 2**15]), "shape")  # 4 GB
GRAPHS = {
    "names another file": outside_weights(),
    "not a standard operator": graph_of(helper.make_node("Run", [], ["logits"], domain="mine")),
    "loop or a branch": graph_of(helper.make_node("Loop", [], ["logits"], body=graph_of().graph)),
    "it fails with": graph_of(
        helper.make_node("MatMul", ["observation", "observation"], ["logits"])
    ),
    "more than 2,048 MB": graph_of(
        helper.make_node("ConstantOfShape", ["shape"], ["logits"]), tensors=[HUGE]
    ),
    "logits of shape": graph_of(helper.make_node("Identity", ["observation"], ["logits"])),
    "it is damaged": None,
}


@pytest.mark.parametrize("message", GRAPHS)
def test_a_graph_that_is_more_than_arithmetic_is_refused(tmp_path, message):
    data = GRAPHS[message].SerializeToString() if GRAPHS[message] else b"\xff\xff"
    manifest = manifest_of(path := exported(policy_set(make_game(Corridor)), tmp_path))
    del manifest["sha256"]
    manifest["policies"]["p"] |= {
        "kind": "onnx",
        "model": {"graph_bytes": len(data), "masks": False},
    }
    (path / "manifest.json").write_text(json.dumps(manifest))
    safetensors.numpy.save_file(
        {"0/graph": np.frombuffer(data, np.uint8)}, path / "weights.safetensors"
    )
    with pytest.raises(ValueError, match=message):
        player = load_player(path, Corridor())
        player.reset()
        player.act(0)


def zero_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


@pytest.mark.parametrize("id", ["new", "Battle-v0", "Halite-v0", "Pursuit-v0"])
def test_an_export_with_half_its_weights_zeroed_is_refused(tmp_path, id):
    if id == "new":
        folder = exported(policy_set(make_game(Corridor), fcnet_hiddens=[64]), tmp_path)
    else:
        folder = shutil.copytree(shipped_export(make_game(id)), tmp_path / "copy")
    assert read_export(folder).modules
    zero_half(folder / "weights.safetensors")
    with pytest.raises(ValueError, match=r"weights\.safetensors is damaged \(its SHA-256"):
        read_export(folder)


def test_a_manifest_is_checked_as_data_and_not_as_text(tmp_path):
    folder = exported(policy_set(make_game("Pursuit-v0"), temperature=0.5), tmp_path)
    path, manifest = folder / "manifest.json", manifest_of(folder)
    path.write_text(json.dumps(manifest, indent=4, sort_keys=True), "utf-16", newline="\r\n")
    assert read_export(folder).modules["p"].model_config["temperature"] == 0.5
    manifest["policies"]["p"]["model"]["temperature"] = 8.5
    path.write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged.*delete the key 'manifest'"):
        read_export(folder)
    del manifest["sha256"]["manifest"]
    path.write_text(json.dumps(manifest))
    assert read_export(folder).modules["p"].model_config["temperature"] == 8.5


def test_policies_that_change_places_in_a_manifest_do_not_swap_weights(tmp_path):
    game = make_game("Pursuit-v0")
    modules = {name: policy_set(game).modules["p"] for name in "ba"}
    agents = {"b": list(game.agents[:1]), "a": list(game.agents[1:])}
    manifest = manifest_of(folder := exported(PolicySet(game, modules, agents), tmp_path))
    (folder / "manifest.json").write_text(json.dumps(manifest, sort_keys=True))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        read_export(folder)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_neither_read_nor_written(tmp_path, value):
    old = shutil.copytree(FORMATS / "1" / "ppo", tmp_path / "old")
    arrays = safetensors.numpy.load_file(old / "weights.safetensors")
    arrays[max(arrays)].flat[-1] = value
    safetensors.numpy.save_file(arrays, old / "weights.safetensors")
    with pytest.raises(ValueError, match="has weights that are not finite"):
        read_export(old)
    policies = policy_set(make_game(Corridor))
    torch.nn.init.constant_(next(policies.modules["p"].parameters()), value)
    with pytest.raises(ValueError, match="has weights that are not finite"):
        exported(policies, tmp_path)
    assert not (tmp_path / "policy").exists()


def test_an_export_claims_its_folder(tmp_path):
    source, out = FORMATS / "1" / "ppo", tmp_path / "out"
    with claim_folder(out, ""), pytest.raises(ValueError, match="in use by a running command"):
        export_policy(source, out)
    with pytest.raises(FileNotFoundError):
        export_policy(tmp_path / "gone", out)
    assert not out.exists()
    assert read_export(export_policy(source, out)).identity() == read_export(source).identity()
    assert sorted(path.name for path in out.iterdir()) == ["manifest.json", "weights.safetensors"]
