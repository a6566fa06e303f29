import numpy as np
import pytest
import torch
from playing import random_legal

from covey.core.bots import Lineup
from covey.core.game import ACTING
from covey.core.state_ops import map_leaves
from covey.envs import Worlds, make_game
from covey.evaluation.matches import episode_seeds, play
from covey.policies import MCTSModule
from covey.policies.search.models import open_choices
from covey.policies.search.settings import SearchSettings


def untrained(game, **settings):
    torch.manual_seed(0)
    config = {"game": (game.id, game.options.given()), "fcnet_hiddens": [16]}
    return MCTSModule(
        observation_space=game.groups[0].observation_space,
        action_space=game.groups[0].action_space(),
        model_config=config | {"mcts": {"teams": list(game.teams), **settings}},
    )


def decide(bots, state):
    lineup, rows = Lineup(bots), np.arange(len(bots[0].game.status(state)))
    memories, game = lineup.allocate(len(rows)), bots[0].game
    lineup.reset(memories, state, rows, rows.astype(np.uint64))
    actions = np.zeros((len(rows), len(game.agents), game.units), np.int64)
    lineup.act(memories, state, actions)
    return actions, memories


@pytest.mark.parametrize("root", ["puct", "gumbel"])
@pytest.mark.parametrize("id", ["Pursuit-v0", "Toy-v0"])
def test_no_illegal_action_at_any_depth(toy, id, root):
    game = make_game(id)
    settings = SearchSettings(simulations=300, root=root, reuse_subtree=True, c_init=0.2)
    bots = untrained(game).bots(game.seats.tolist(), settings, 1.0, explore=True)
    _, memories = decide(bots, game.full_state(Worlds(game, 3, seed=0).state))
    for _, (tree, positions) in memories:
        rows, nodes = np.nonzero(np.arange(tree.parent.shape[1]) < tree.size[:, None])
        rows, nodes = rows[nodes > 0], nodes[nodes > 0]
        at = rows, tree.parent[rows, nodes].astype(int)
        assert at[1].any(), "the trees must be deeper than one move"
        legal = open_choices(game.full, map_leaves(lambda array, at=at: array[at], positions))
        chosen = tree.part("choice")[rows, nodes].astype(int).reshape(*legal.shape[:3], 1)
        assert np.take_along_axis(legal, chosen, axis=3).all()


@pytest.mark.parametrize("model", ["rules", "learned"])
def test_search_cannot_see_the_attackers_route(model):
    routes = ([25, 24, 16, 10, 3, 4], [25, 24, 30, 29])
    choices = []
    for route in routes:
        game = make_game("Pursuit-v0", attacker=route)
        worlds = Worlds(game, 16, seed=0)
        worlds.step(random_legal(game, worlds.state, np.random.default_rng(0)))
        bots = untrained(game, model=model).bots(game.seats.tolist(), SearchSettings(), 1.0)
        choices.append(decide(bots, game.full_state(worlds.state))[0])
    np.testing.assert_array_equal(*choices)
    assert len(np.unique(choices[0], axis=0)) > 4


@pytest.mark.parametrize("search", [SearchSettings(), None])
def test_a_searching_attacker_cannot_see_the_defenders(search):
    game = make_game("Pursuit-v0", attacker=None, signals=4)
    worlds, rng = Worlds(game, 32, seed=0), np.random.default_rng(0)
    for _ in range(2):
        worlds.step(random_legal(game, worlds.state, rng))
    other = game.redraw(worlds.state, "attacker", np.arange(32))
    assert (other.defenders != worlds.state.defenders).any()
    bots = untrained(game).bots([4], search, 1.0)
    np.testing.assert_array_equal(decide(bots, worlds.state)[0], decide(bots, other)[0])


@pytest.mark.parametrize("model", ["rules", "learned"])
def test_threads_change_no_decision(model):
    game = make_game("Pursuit-v0", scenario="random_maps", num_maps=6)
    module, state = untrained(game, model=model), game.full_state(Worlds(game, 9, seed=0).state)
    alone, spread = (
        decide(module.bots(game.seats.tolist(), SearchSettings(threads=count), 1.0, True), state)
        for count in (1, 4)
    )
    np.testing.assert_equal(alone, spread)
    assert len(np.unique(alone[0], axis=0)) > 4


def test_search_beats_its_own_untrained_network():
    game = make_game("Pursuit-v0")
    (bot,) = untrained(game).bots(game.seats.tolist(), SearchSettings(simulations=64), 0.0)
    searched, alone = (play(game, [b], episode_seeds(0, 300)) for b in (bot, bot.without_search()))
    assert searched.scores.mean() > alone.scores.mean() + 0.15


def test_a_kept_subtree_is_that_of_the_position_reached():
    game = make_game("Pursuit-v0", defender_starts=[27])
    settings = SearchSettings(simulations=200, reuse_subtree=True)
    (bot,) = untrained(game).bots([0], settings, 0.0)
    worlds = Worlds(game, 8, seed=0)
    state = game.full_state(worlds.state)
    actions, (memory,) = decide([bot], state)
    worlds.step(actions[:, :1])
    bot.act(memory, state, actions)
    tree, positions = memory[1]
    assert (worlds.status() == ACTING).all() and (tree.passes[:, 0] > 200).all()
    np.testing.assert_array_equal(positions.trail[:, 0], state.trail)
    np.testing.assert_array_equal(positions.defenders[:, 0], state.defenders)
