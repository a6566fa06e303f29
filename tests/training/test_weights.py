"""`model_config["weights"]` that names an export."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from configs import runner_of, small_mcts, small_ppo
from ray import tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from recall_game import Recall
from untrained import exported, for_each_group, policy_set

from covey.core.bots import Lineup
from covey.core.worlds import Worlds
from covey.envs import make_game
from covey.policies import PlayerSpec, export_policy
from covey.policies.export import read_trained
from covey.policies.mapping import agents_by_policy, game_of_config
from covey.policies.networks.q_values import QModule
from covey.policies.policy_set import PolicySet
from covey.policies.search.models import team_rewards
from covey.training import MCTSConfig, configure

FORMATS = Path(__file__).parents[1] / "formats"


def ppo(**model):
    return small_ppo().rl_module(model_config=model)


def as_player(config):
    """The networks that training would start with."""
    runner, game = runner_of(config), game_of_config(config)
    return PolicySet(game, dict(runner.module.items()), agents_by_policy(config, game))


def moves(player, game, steps=12):
    worlds, lineup = Worlds(game, 2, seed=0), Lineup(PlayerSpec.of(player).bots(game))
    state, memories, played = game.full_state(worlds.state), lineup.allocate(2), []
    lineup.reset(memories, state, np.arange(2), np.arange(2, dtype=np.uint64))
    for _ in range(steps):
        lineup.act(memories, state, actions := game.full.blank_actions(2))
        worlds.step(actions[:, game.seats])
        played.append(actions)
    return np.array(played)


def same_weights(first, second):
    np.testing.assert_equal(first.get_state(), second.get_state())


SHIPPED = {
    "Battle-v0": ("Battle-v0", {"map_size": 12}),
    "Halite-v0": ("Halite-v0", {}),
    "Flatland-v0": ("FlatlandDispatch-v0", {"preset": "Test_02"}),
    "Pursuit-v0": ("Pursuit-v0", {"scenario": "grid7_open"}),
}


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("name", SHIPPED)
def test_training_starts_as_the_shipped_player_plays(ray_running, name, early):
    (id, options), model = SHIPPED[name], {"weights": "trained"}
    config = MCTSConfig().playing(search=False) if id == "Pursuit-v0" else PPOConfig()
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=1)
    if early:
        configure(config.rl_module(model_config=model), id, arrays=True, **options)
    else:
        configure(config, id, **options).rl_module(model_config=model)
    start, shipped = as_player(config), PlayerSpec("trained").read(make_game(name)).source
    played = moves(start, start.game)
    np.testing.assert_equal(played, moves(shipped, start.game))
    assert len(np.unique(played)) > 2 and model == {"weights": "trained"}


@pytest.mark.parametrize("arrays", [True, False])
def test_no_trial_or_checkpoint_needs_the_file(ray_running, tmp_path, monkeypatch, arrays):
    monkeypatch.chdir(tmp_path)
    first = policy_set(make_game("CartPole-v1"), fcnet_hiddens=[5, 7], fcnet_activation="tanh")
    exported(first, tmp_path / "run")
    config = configure(small_ppo(lr=0.0), "CartPole-v1", arrays=arrays)
    config.rl_module(model_config={"weights": "run"})
    shutil.rmtree("run")
    ending = {"stop": {"training_iteration": 1}, "checkpoint_at_end": True, "verbose": 0}
    trials = tune.run("PPO", config=config, storage_path=str(tmp_path), **ending).trials
    algorithm = Algorithm.from_checkpoint(trials[0].checkpoint.path)
    try:
        (module,) = read_trained(export_policy(algorithm, "again")).modules.values()
    finally:
        algorithm.stop()
    same_weights(module, first.modules["p"])
    assert module.model_config["fcnet_activation"] == "tanh"


def test_each_policy_gets_the_one_that_played_its_agents(ray_running, tmp_path, toy):
    first = as_player(configure(small_ppo(), toy))
    swapped = {"ants": "bees", "bees": "ants"}  # so that names would mislead
    both = PolicySet(
        first.game,
        {swapped[policy]: own for policy, own in first.modules.items()},
        {swapped[policy]: own for policy, own in first.agents.items()},
    )
    start = as_player(configure(ppo(weights=exported(both, tmp_path)), toy))
    for policy in swapped:
        same_weights(start.modules[policy], first.modules[policy])

    ants = PolicySet(first.game, {"p": first.modules["ants"]}, {"p": first.agents["ants"]})
    start = as_player(configure(ppo(weights=exported(ants, tmp_path / "ants")), toy))
    same_weights(start.modules["ants"], first.modules["ants"])
    assert start.modules["bees"].model_config["weights"] is None


def test_a_memory_and_a_central_critic_come_along(ray_running, tmp_path):
    model = {"use_lstm": True, "lstm_cell_size": 6, "max_seq_len": 7, "central_critic": True}
    first = as_player(configure(ppo(**model), Recall))
    path = exported(first, tmp_path)
    config = configure(ppo(weights=path, max_seq_len=5), Recall, arrays=True)
    same_weights(module := as_player(config).modules["pupils"], first.modules["pupils"])
    assert module.model_config["max_seq_len"] == 5
    alone = as_player(configure(ppo(weights=path, central_critic=False), Recall)).modules["pupils"]
    assert alone.central is None
    torch.testing.assert_close(alone.actor.state_dict(), module.actor.state_dict())


def test_an_export_of_the_first_release_trains_on(ray_running):
    options, path = {"scenario": str(FORMATS / "1/scenario.json")}, FORMATS / "1/ppo"
    config = configure(ppo(weights=path), "Pursuit-v0", **options)
    assert b"GameModule" not in pickle.dumps(config.model_config)
    same_weights(as_player(config).modules["defenders"], read_trained(path).modules["defenders"])


def test_rewards_are_the_exports_unless_they_are_named():
    def paid(config):
        config.validate()
        options = game_of_config(config).options
        return options.reward, options.reward_scale, options.opponents

    assert paid(configure(ppo(weights="trained"), "Halite-v0")) == ("net_worth", 0.005, None)
    early = configure(ppo(weights="trained"), "Halite-v0", reward_scale=1)
    late = configure(ppo(weights="trained"), "Halite-v0").environment(
        env_config={"reward_scale": 1}
    )
    assert paid(early) == paid(late) == ("net_worth", 1, None)
    config = configure(MCTSConfig().rl_module(model_config={"weights": "trained"}), "Pursuit-v0")
    assert config.env_config["attacker"] == "random"


def test_a_key_that_repeats_the_exports_shape_is_taken():
    model = {"fcnet_hiddens": (96, 48), "fcnet_activation": "relu", "temperature": 1}
    configure(ppo(weights="trained", **model), "Halite-v0").validate()


@pytest.mark.parametrize(
    ("model", "id", "options", "message"),
    [
        ({"fcnet_hiddens": [8]}, "Halite-v0", {}, r"other layers than model_config fcnet_hiddens"),
        ({"fcnet_activation": "tanh"}, "Halite-v0", {}, "other layers"),
        ({"fcnet_bias_initializer": "zeros_"}, "Halite-v0", {}, "nothing to initialize"),
        ({}, "Halite-v0", {"observation": "planes"}, "give configure observation='plans'"),
        ({}, "Halite-v0", {"masks": False}, "with covey's network"),
        ({}, "Flatland-v0", {}, "learned FlatlandDispatch-v0; give configure that"),
        ({}, "Pursuit-v0", {}, "is a MCTSModule.*the algorithm that made it"),
        ({}, "Gather-v0", {}, "has no 'trained'"),
        ({"weights": 3}, "Halite-v0", {}, "give 'trained' or an export's path"),
        ({"weights": "nowhere"}, "Halite-v0", {}, "nowhere: not an export"),
        ({"weights": FORMATS / "2/onnx"}, "Pursuit-v0", {}, "ONNX graph"),
        ({"weights": FORMATS / "1/stock"}, "Pursuit-v0", {}, "RLlib's own model"),
        ({"weights": FORMATS / "1/ppo"}, "Pursuit-v0", {}, "was trained on"),
        ({"weights": FORMATS / "1/board"}, "Pursuit-v0", {}, "learned Halite-v0"),
    ],
)
def test_what_cannot_go_on_gets_one_line(model, id, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message) as error:
        configure(ppo(**{"weights": "trained"} | model), id, **options)
    assert "\n" not in str(error.value) and "any_game" not in str(error.value)


def test_a_search_of_another_kind_is_refused():
    config = MCTSConfig().search(model="learned").rl_module(model_config={"weights": "trained"})
    with pytest.raises(ValueError, match="do not fit the network"):
        configure(config, "Pursuit-v0").validate()


@pytest.mark.parametrize(
    ("source", "id", "options"),
    [
        ("trained", "Battle-v0", {"map_size": 12}),
        ("trained", "FlatlandDispatch-v0", {"preset": "Test_02"}),
        *((FORMATS / name, None, {}) for name in ("1/ppo", "1/stock", "1/board")),
    ],
)
def test_search_starts_with_the_actor_and_the_critic_of_any_export(
    ray_running, tmp_path, source, id, options
):
    then = read_trained(source).game if id is None else make_game(id, **options)
    config = MCTSConfig().playing(search=False).rl_module(model_config={"weights": source})
    start = as_player(configure(config, then.id, **then.options.given()))
    game, start = start.game, read_trained(exported(start, tmp_path))
    greedy = PlayerSpec(source, {"temperature": 0})
    np.testing.assert_equal(moves(start, game), moves(greedy, game))

    state, teams = game.full_state(Worlds(game, 2, seed=0).state), np.arange(len(game.teams))
    ours, theirs = (PlayerSpec(p, {"search": True}).bots(game)[0] for p in (start, source))
    networks = getattr(theirs, "networks", None) or theirs.planner.model.networks
    values = team_rewards(game.full, state, networks.estimate(state, game.full.legal(state))[1])
    found = ours.planner.model.evaluate(state).value
    np.testing.assert_allclose(found[:, teams], values[:, teams], rtol=1e-4)


def test_search_trains_the_networks_that_it_started_with(build, tmp_path):
    game = make_game("Pursuit-v0")
    path = exported(policies := for_each_group(game, QModule), tmp_path)
    config = small_mcts().rl_module(model_config={"weights": path}).training(gamma=0.75)
    algorithm, key = build(configure(config, "Pursuit-v0")), "value.weight"
    before = policies.modules["defenders"].get_state()[key]

    def now():
        return algorithm.env_runner.module["mcts"].get_state()[f"predictor.networks.0.module.{key}"]

    np.testing.assert_equal(now(), before)
    for _ in range(3):
        algorithm.train()
    assert (now() != before).any()
    assert read_trained(export_policy(algorithm, tmp_path / "new")).gamma == 0.75


@pytest.mark.parametrize(
    ("config", "id", "message"),
    [
        (MCTSConfig(), "Halite-v0", "no network for a table of units"),
        (MCTSConfig().search(model="learned"), "Battle-v0", "needs search's own network"),
    ],
)
def test_what_search_cannot_start_from_gets_one_line(config, id, message):
    with pytest.raises(ValueError, match=message):
        configure(config.rl_module(model_config={"weights": "trained"}), id).validate()
