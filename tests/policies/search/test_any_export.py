"""Search on top of policies that were trained without it."""

import dataclasses
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from configs import each_observation
from own_games import Corridor, Lifting, Nim
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from toy_game import ID as TOY
from untrained import exported, for_each_group, policy_set, searching

from covey.core.bots import Lineup
from covey.core.game import ACTING
from covey.core.state_ops import take_rows
from covey.core.worlds import Worlds
from covey.envs import make_game, parallel_env
from covey.envs.adapters.rllib import flat_space
from covey.evaluation.matches import Side, episode_seeds, play, play_sides
from covey.policies import PlayerSpec, load_player
from covey.policies.export import read_trained
from covey.policies.networks.q_values import QModule
from covey.policies.search import lookahead
from covey.policies.trained_bots import module_bots
from covey.training.config.frozen import frozen_spec

FORMATS = Path(__file__).parents[2] / "formats"
BATTLE = {"map_size": 20, "max_cycles": 40}
HALITE = {"episode_steps": 120}


def bots(player, game, team=0, **settings):
    return PlayerSpec(player, settings).bots(game, team)


def moves(own, state, seeds=None):
    lineup, rows = Lineup(own), np.arange(len(own[0].game.status(state)))
    memories, actions = lineup.allocate(len(rows)), own[0].game.blank_actions(len(rows))
    lineup.reset(memories, state, rows, (rows if seeds is None else seeds).astype(np.uint64))
    lineup.act(memories, state, actions)
    return actions[:, lineup.agents] * (own[0].game.status(state) == ACTING)[:, lineup.agents, None]


def after(game, steps, player="trained", worlds=6):
    """A State of `game.full` in the middle of play."""
    running, lineup = Worlds(game, worlds, seed=0), Lineup(PlayerSpec(player).bots(game))
    state, rows = game.full_state(running.state), np.arange(worlds)
    lineup.reset(memories := lineup.allocate(worlds), state, rows, rows.astype(np.uint64))
    for _ in range(steps):
        lineup.act(memories, state, actions := game.full.blank_actions(worlds))
        running.step(actions[:, game.seats, : game.units])
    return game.full_state(running.state)


def valueless(policies):
    """With critics that say 0, so that a search has only the rewards to go by."""
    for module in policies.modules.values():
        for weights in module.value.parameters():
            weights.data.zero_()
    return policies


@pytest.mark.parametrize(("id", "options"), [*each_observation(), (TOY, {})])
def test_every_game_and_observation_is_searched_or_refused(toy, id, options):
    game = make_game(id, **options)
    state, policies = after(game, 2, "random", 2), for_each_group(game)
    if game.continuous or options.get("observation") == "raw_tree":
        with pytest.raises(
            ValueError, match=r"^(search needs discrete|an observation holds NaN).*$"
        ):
            moves(bots(policies, game, search=True), state)
        return
    seats = Lineup(own := bots(policies, game, simulations=4)).agents
    allowed = np.take_along_axis(game.full.legal(state)[:, seats], moves(own, state)[..., None], 3)
    assert allowed[game.full.status(state)[:, seats] == ACTING].all()


def test_a_team_beats_its_own_network():
    game, rows = make_game("Battle-v0", **BATTLE), np.arange(40)
    own = Path(__file__).parents[2] / "formats" / "2" / "battle_choices"  # it leaves more to find
    sides = [Side(bots(own, game, search=True), rows), Side(bots(own, game, 1), rows)]
    scores = play_sides(game, sides, episode_seeds(0, len(rows))).scores
    assert (scores[:, 0] > scores[:, -1]).mean() > 0.7


@pytest.mark.parametrize(
    ("id", "options", "steps"), [("Battle-v0", BATTLE, 6), ("Halite-v0", HALITE, 60)]
)
def test_a_team_leaves_its_networks_moves_only_on_evidence(id, options, steps):
    game = make_game(id, **options)
    state = after(game, steps)
    alone = moves(bots("trained", game, temperature=0), state)
    one, many = (moves(bots("trained", game, simulations=n, temperature=0), state) for n in (1, 32))
    np.testing.assert_array_equal(one, alone, "one try has nothing to be compared with")
    assert 0 < (many != alone).sum() < (alone != 0).sum()


def test_a_ship_is_kept_from_a_loss_that_its_policy_does_not_see():
    game = make_game(
        "Halite-v0", observation="choices", reward="net_worth", size=5, episode_steps=9
    )
    policies = valueless(for_each_group(game, temperature=1))
    seeds = episode_seeds(0, 24)
    alone, searched = (
        play(game, bots(policies, game, search=search), seeds).scores for search in (False, True)
    )
    assert searched.mean() > alone.mean()


def test_the_rewards_are_the_exports_and_not_the_hosts():
    game, other = (make_game("Battle-v0", **BATTLE, attack_penalty=own) for own in (-0.1, -50))
    state, shipped = after(game, 6), PlayerSpec("trained").read(game).source
    usual = moves(bots(shipped, game, search=True), state)
    np.testing.assert_array_equal(moves(bots(shipped, other, search=True), state), usual)
    timid = make_game("Battle-v0", **shipped.game.options.given() | {"attack_penalty": -50})
    timid = moves(bots(dataclasses.replace(shipped, game=timid), game, search=True), state)
    blows = game.rules.kinds["moves"][0]
    assert (timid >= blows).sum() < (usual >= blows).sum() / 2


def test_mcts_networks_are_paid_as_they_learned_too():
    then = make_game("Battle-v0", map_size=12, dead_penalty=-3)
    (bot,) = bots(searching(then), make_game("Battle-v0", map_size=12))
    assert bot.planner.game.options.dead_penalty == -3


def test_the_unit_of_rewards_and_values_changes_nothing():
    game = make_game("Halite-v0", **HALITE)
    state, shipped = after(game, 60), PlayerSpec("trained").read(game).source
    usual = moves(bots(shipped, game, search=True), state)
    options = shipped.game.options.given()
    shipped.game = make_game(
        "Halite-v0", **options | {"reward_scale": 64 * options["reward_scale"]}
    )
    assert (moves(bots(shipped, game, search=True), state) != usual).any()
    for weights in shipped.modules["players"].value.parameters():
        weights.data *= 64
    np.testing.assert_array_equal(moves(bots(shipped, game, search=True), state), usual)


def test_a_team_plans_only_from_what_it_could_know():
    game = make_game("Battle-v0", **BATTLE)
    state = after(game, 6)
    other = game.redraw(state, "red", np.arange(6) + 99)
    assert (other.rng != state.rng).all()
    own = bots("trained", game, search=True)
    np.testing.assert_array_equal(moves(own, state), moves(own, other))


def test_a_worlds_moves_do_not_depend_on_its_batch():
    game = make_game("Battle-v0", **BATTLE)
    state, own, last = after(game, 6), bots("trained", game, simulations=200), np.array([5])
    np.testing.assert_array_equal(moves(own, take_rows(state, last), last), moves(own, state)[last])


def test_a_round_is_bounded_in_memory_and_a_move_in_time(monkeypatch):
    game, sizes, outcomes = make_game("Battle-v0", **BATTLE), [], lookahead.outcomes
    state = after(game, 6)
    monkeypatch.setattr(lookahead, "_ROUND_BYTES", 1)
    monkeypatch.setattr(lookahead, "outcomes", lambda *a: sizes.append(len(a[4])) or outcomes(*a))
    moves(bots("trained", game, simulations=24), state)
    assert sizes == [8] * 3 * 6
    began = time.perf_counter()
    moves(bots("trained", game, seconds=0.05, simulations=1_000_000), state)
    assert time.perf_counter() - began < 5


def test_the_named_opponent_is_the_one_that_is_expected():
    game = make_game("Battle-v0", **BATTLE)
    state, rivals = after(game, 6), np.flatnonzero(game.team_of == 1)
    for name in ("idle", "scripted"):
        (bot,) = bots("trained", game, opponent=name)
        bot.opponents.act(state, np.arange(6, dtype=np.uint64), actions := game.blank_actions(6))
        alive = (state.status == ACTING)[:, rivals, None]
        np.testing.assert_array_equal(actions[:, rivals] * alive, moves(bots(name, game, 1), state))
    found = [moves(bots("trained", game, opponent=name), state) for name in ("idle", "scripted")]
    assert (found[0] != found[1]).any()


@pytest.mark.parametrize("make", [for_each_group, searching])
def test_a_tree_draws_other_teams_from_the_named_player(make):
    game = make_game("Pursuit-v0", attacker=None)
    (bot,) = bots(make(game), game, 1, opponent="idle")
    state = after(game, 0, "random", 2)
    found = bot.planner.model.for_search().roots(state)[1]
    prior = torch.softmax(torch.from_numpy(found.logits), 2).numpy()
    idle = bots("idle", game, 0)
    chosen = moves(idle, state).reshape(2, -1, 1)
    assert np.take_along_axis(prior[:, : chosen.shape[1]], chosen, axis=2).min() > 0.99


@pytest.mark.parametrize("kind", ["covey", "rllib", "q"])
def test_one_agent_finds_the_reward_that_its_network_never_saw(kind, tmp_path):
    game = make_game(Corridor)
    policies = {
        "covey": lambda: valueless(policy_set(game)),
        "q": lambda: policy_set(game, QModule),
        "rllib": lambda: policy_set(game, DefaultPPOTorchRLModule, flat_space, conv_filters=None),
    }[kind]()
    path, seeds = exported(policies, tmp_path), episode_seeds(0, 4)
    best = play(game, bots(path, game, simulations=200, gamma=0.9), seeds).scores
    assert (best == play(game, bots(searching(game, simulations=300), game), seeds).scores).all()
    assert (
        best.mean()
        > play(game, bots(path, game, temperature=1), episode_seeds(0, 40)).scores.mean()
    )


def test_in_turns_the_rival_searches_and_a_critic_is_heeded_only_at_its_own_turn():
    game = make_game(Nim, perfect_information=True)
    policies = valueless(policy_set(game))
    assert (play(game, bots(policies, game, simulations=400), episode_seeds(0, 8)).scores > 0).all()

    (bot,) = bots(policies := policy_set(game), game, search=True, gamma=0.81)
    model, state = bot.planner.model, after(game, 0, "random", 1)
    found = model.evaluate(state)
    game.step(state, np.where(found.legal, found.logits, -np.inf).argmax(axis=2))
    assert found.value[0, 1] == pytest.approx(0.9 * model.evaluate(state).value[0, 1])


def test_q_values_are_scaled_back_and_judge_the_whole_team():
    game = make_game(Lifting, perfect_information=True, teams="all")
    policies, state = policy_set(game, QModule), after(game, 1, "random", 1)

    def values():
        return bots(policies, game, search=True)[0].networks.estimate(state, game.legal(state))[1]

    before = values()
    policies.modules["p"].moments[:] = torch.tensor([10, 9.0])
    np.testing.assert_allclose(values(), 3 * before, rtol=1e-5)
    assert (moves(bots(policies, game, simulations=64), state) == 1).all()


@pytest.mark.parametrize("name", ["1/ppo", "1/stock", "1/board", "3/ppo", "3/qmix"])
def test_released_exports_search(name):
    policies = read_trained(FORMATS / name)
    state = after(game := policies.game, 1, "random", 2)
    assert moves(bots(policies, game, simulations=8), state).shape[0] == 2


def test_a_central_critic_is_part_of_the_value():
    game = make_game("Pursuit-v0", scenario="grid7", observation="choices")
    policies = for_each_group(game, central_critic=True, state_shape=game.state_space.shape)
    state = after(game, 1, "random", 2)

    def values():
        networks = bots(policies, game, search=True)[0].networks
        return networks.estimate(state, game.full.legal(state))[1][:, game.seats]

    before = values()
    policies.modules["defenders"].central.head.bias.data += 2
    np.testing.assert_allclose(values(), before + 2, rtol=1e-5)


def test_the_discount_is_the_exports_unless_the_player_names_one(tmp_path):
    game = make_game("Battle-v0", **BATTLE)
    path = exported(dataclasses.replace(old := for_each_group(game), gamma=0.5), tmp_path)
    given = [(path, {}), (path, {"gamma": 0}), (old, {}), ("trained", {})]
    assert [bots(p, game, search=True, **own)[0].gamma for p, own in given] == [0.5, 0, 0.99, 0.9]
    alone = PlayerSpec(path, {"gamma": 0.5, "opponent": "idle"}).loaded(game).without_search()
    assert alone.settings == {"search": False}


def test_the_dispatcher_searches_in_its_own_game():
    env = parallel_env("FlatlandDispatch-v0", n_agents=6, x_dim=24, y_dim=24)
    player = load_player("trained", env, search=True, simulations=8)
    observations, infos = env.reset(seed=0)
    player.reset(seed=0)
    while env.agents:
        observations, *_, infos = env.step(player.act(observations, infos))
    assert env.game.metrics(env.game_state)["normalized_reward"] > 0.9


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ({"use_lstm": True}, {"search": True}, "network with memory"),
        ({"central_critic": True, "state_shape": [3]}, {"search": True}, "global state of another"),
        ({}, {"opponent": "nobody"}, "unknown Battle-v0 player as opponent"),
        ({}, {"root": "puct"}, "'root' is for a tree"),
        ({}, {"search": False, "gamma": 0.5}, "'gamma' is for a player that searches"),
        ({}, {"gamma": 2}, "gamma"),
    ],
)
def test_what_cannot_be_searched_gets_one_line(model, settings, message):
    game = make_game("Battle-v0", map_size=12)
    with pytest.raises(ValueError, match=message) as error:
        bots(for_each_group(game, **model), game, **settings)
    assert "\n" not in str(error.value)


def test_a_graph_without_a_value_and_an_opponent_without_a_seat_are_refused():
    graph = read_trained(FORMATS / "2/onnx")
    with pytest.raises(ValueError, match="search needs a value"):
        bots(graph, graph.game, search=True)
    with pytest.raises(ValueError, match="opponent=random plays none of the other teams"):
        bots("trained", make_game("FlatlandDispatch-v0"), opponent="random")


def test_places_that_cannot_search_with_such_a_policy_say_so():
    game = make_game("Battle-v0", map_size=12, observation="team_choices")
    module = PlayerSpec("trained").read(game).source.modules["army"]
    with pytest.raises(ValueError, match="a copy of the learner cannot search"):
        module_bots(module, game, [0], {"search": True})
    with pytest.raises(ValueError, match="a frozen seat cannot search"):
        frozen_spec(game, "blue", ("trained", {"search": True}), masks=True)
