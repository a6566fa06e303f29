"""Exports in folders, archives and lists, which play in processes of their own under limits."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from own_games import Corridor
from submissions import SHORT, write
from untrained import exported, policy_set, searching

from covey.envs import make_game
from covey.envs.adapters.rllib import flat_space
from covey.evaluation import Limits, evaluate, export_process
from covey.policies import PlayerSpec
from covey.policies.onnx_module import OnnxModule
from covey.policies.policy_set import PolicySet

pytestmark = pytest.mark.xdist_group("submitted exports")
QUICK = Limits(turn_seconds=0.1, overage_seconds=0.2, memory_mb=256)


def enter(folder, name, policies):
    return exported(policies, folder).rename(folder / name)


def wasteful(side, products=0):
    """A graph that fills a square of `side`, and multiplies it by itself, for every move."""
    game, node = make_game(Corridor), helper.make_node
    nodes = [node("ConstantOfShape", ["shape"], ["x0"])]
    nodes += [node("MatMul", [f"x{n}", f"x{n}"], [f"x{n + 1}"]) for n in range(products)]
    nodes += [
        node("ReduceSum", [f"x{products}"], ["zero"], keepdims=0),
        node("MatMul", ["observation", "w"], ["plain"]),
        node("Add", ["plain", "zero"], ["logits"]),
    ]
    arrays = {"shape": np.array([side, side]), "w": np.ones((5, 2), np.float32)}
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["rows", 5])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    data, group = model.SerializeToString(), game.groups[0]
    module = OnnxModule(
        observation_space=flat_space(group),
        action_space=group.action_space(),
        model_config={"graph_bytes": len(data), "masks": False},
    )
    module.set_state({"graph": np.frombuffer(data, np.uint8)})
    return PolicySet(game, {"p": module}, {"p": list(game.agents)})


def with_model(folder, **settings):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["policies"]["p"]["model"] |= settings
    del manifest["sha256"]["manifest"]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def reasons(results):
    """Of those players that forfeited every game. The others must have forfeited none."""
    assert all(row["failures"] in (0, row["games"]) for row in results["players"])
    return {
        row["name"]: row["failures"] and row["forfeits"][0]["reason"] for row in results["players"]
    }


def test_each_export_forfeits_at_its_limit_and_the_rest_play_on(tmp_path):
    game = make_game(Corridor)
    enter(tmp_path, "good", policy_set(game))
    enter(tmp_path, "good graph", wasteful(4))
    enter(tmp_path, "endless graph", wasteful(3000, products=10_000))  # hours
    enter(tmp_path, "huge tensor", wasteful(15_000))  # 900 MB
    with_model(enter(tmp_path, "huge network", policy_set(game)), fcnet_hiddens=[8192] * 32)
    (enter(tmp_path, "damaged", policy_set(game)) / "weights.safetensors").write_bytes(b"")
    found = reasons(evaluate(Corridor, [tmp_path, "random"], games=2, limits=QUICK))
    assert "weights.safetensors is damaged" in found.pop("damaged")
    assert found == {
        "endless graph": "ran out of time: no answer within 0.3 s",
        "good": 0,
        "good graph": 0,
        "huge network": "failed to load: used more than 256 MB of memory",
        "huge tensor": "used more than 256 MB of memory",
        "random": 0,
    }


def test_a_search_is_held_to_the_limits_on_every_route(tmp_path):
    policies = searching(make_game("Pursuit-v0"), simulations=1_000_000)
    folder = enter(tmp_path / "players", "greedy", policies)
    packed = shutil.make_archive(tmp_path / "packed", "zip", folder)
    listed = write(tmp_path / "list.yaml", "- players/greedy/manifest.json")
    modest = PlayerSpec(folder, {"simulations": 8}, "modest")
    entrants = [folder.parent, packed, listed, folder, modest]
    results = evaluate("Pursuit-v0", entrants, games=1, limits=Limits(0.1, 0.2, 2**16))
    assert [*reasons(results).values()] == ["ran out of time: no answer within 0.3 s"] * 4 + [0]
    assert [row["failures"] for row in results["baselines"]] == [0] * 6  # each without search


def test_an_export_that_never_loads_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(export_process, "LOAD_SECONDS", 0.2)
    with_model(enter(tmp_path, "huge", policy_set(make_game(Corridor))), fcnet_hiddens=[8192] * 32)
    (reason,) = reasons(evaluate(Corridor, [tmp_path], games=2)).values()
    assert reason == "failed to load: ran out of time: no answer within 0.2 s"


def test_a_network_whose_output_overflows_forfeits(tmp_path):
    policies = policy_set(make_game(Corridor), fcnet_hiddens=[4, 4, 4])
    for weights in policies.modules["p"].parameters():
        torch.nn.init.constant_(weights, 1e30)
    enter(tmp_path, "overflows", policies)
    assert "not finite" in reasons(evaluate(Corridor, [tmp_path], games=2))["overflows"]


def test_what_the_user_got_wrong_is_refused_before_any_game(tmp_path):
    folder = enter(tmp_path, "a", policy_set(make_game("Pursuit-v0")))
    with pytest.raises(ValueError, match="a: was trained on Pursuit"):
        evaluate("Halite-v0", [tmp_path])
    with pytest.raises(ValueError, match="did you mean 'temperature'"):
        evaluate("Pursuit-v0", [(tmp_path, {"temp": 0})])
    (folder / "weights.safetensors").unlink()
    with pytest.raises(ValueError, match="is not a whole export"):
        evaluate("Pursuit-v0", [folder], limits=QUICK)


FLATLAND = {"n_agents": 3, "x_dim": 24, "y_dim": 24, "max_episode_steps": 30}


@pytest.mark.parametrize(
    ("id", "options", "make", "settings"),
    [
        ("Pursuit-v0", {}, searching, {"temperature": 1}),
        ("Halite-v0", SHORT | {"players": 2}, "trained", {"temperature": 1}),
        ("Flatland-v0", FLATLAND, policy_set, {"guard": "reserved"}),
        ("classic/tictactoe_v3", {}, searching, {"temperature": 1}),
    ],
)
def test_it_plays_alone_as_it_does_in_a_batch(tmp_path, id, options, make, settings):
    if make == "trained":
        shipped = Path(__file__).parents[2] / "policies" / "trained" / id
        folder = shutil.copytree(shipped, tmp_path / "a")
    else:
        folder = enter(tmp_path, "a", make(make_game(id, **options)))

    def played(source):
        entrants = {"a": (source, settings), "random": "random"}
        results = evaluate(id, entrants, games=6, options=options)
        return [
            {key: value for key, value in row.items() if key != "seconds_per_move"}
            for row in results["players"] + results["baselines"]
        ]

    assert played(tmp_path) == played(folder)
