import copy
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from own_games import Nim
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import Curriculum, Gating, OpponentPool
from covey.core.bots import Bot, built_in_bots
from covey.core.game import ABSENT
from covey.envs import Worlds, make_game
from covey.envs.wrappers.opponent_sampling import OpponentSampling, Rival, Roster
from covey.evaluation.head_to_head import rate
from covey.evaluation.matches import Bounds, episode_seeds
from covey.policies.export import read_checkpoint, write_export
from covey.training import MCTSConfig, configure

HALITE = {"size": 5, "episode_steps": 8}


def ppo(runners=0):
    return (
        PPOConfig()
        .env_runners(num_env_runners=runners, num_envs_per_env_runner=8)
        .training(train_batch_size_per_learner=128, minibatch_size=64, num_epochs=1, lr=0.01)
        .rl_module(model_config={"fcnet_hiddens": [8], "board": {"channels": 2, "dilations": []}})
        .debugging(seed=0)
    )


class Constant(Bot):
    """Always gives one order, and counts its turns in its memory."""

    def __init__(self, game, order):
        super().__init__(game, range(len(game.agents)))
        self.order = order

    def reset(self, memory, state, rows, seeds):
        memory[rows] = 0

    def act(self, memory, state, actions):
        assert (memory == state.counts["step"]).all()
        memory += np.uint64(1)
        actions[...] = self.order


def test_no_seat_changes_its_player_within_an_episode_and_seats_are_shuffled():
    roster, rng = Roster(), np.random.default_rng(0)
    rivals = [Rival(str(order), lambda game, o=order: [Constant(game, o)]) for order in (1, 2, 3)]
    roster.rivals, roster.shares = rivals[:1], np.ones(1)
    game = OpponentSampling(make_game("Halite-v0", size=21, episode_steps=4), roster)
    worlds, seen, seats = Worlds(game, 16, seed=0), [set() for _ in range(16)], Counter()
    for step in range(60):
        # The roster changes at every step, and episodes are out of step with one another.
        roster.rivals, roster.shares = rivals[step % 2 :][:2], np.array([0.5, 0.5])
        worlds.step(game.blank_actions(16))
        learner = worlds.status() != ABSENT
        assert (learner.sum(axis=1) == 1).all()
        for row in range(16):
            orders = worlds.state.moves[row, ~learner[row], 0]
            seen[row].add((learner[row].argmax(), *orders))
        for row in np.flatnonzero(worlds.over | (rng.random(16) < 0.1)):
            ((seat, order, *_),) = seen[row]
            seats[seat, order], seen[row] = seats[seat, order] + 1, set()
            worlds.reset([row])
    assert len(seats) == 4 * 3 and set(roster.results) == {"1", "2", "3"}


def test_a_rival_for_one_side_leaves_the_learner_the_other():
    roster, full = Roster(), make_game("Pursuit-v0", attacker=None)
    roster.rivals, roster.shares = [Rival("cover", lambda g: built_in_bots(g, "cover"))], np.ones(1)
    worlds = Worlds(OpponentSampling(full, roster), 20, seed=0)
    assert ((worlds.status() != ABSENT) == np.equal(full.agents, "attacker")).all()
    while not worlds.over.all():
        worlds.step(full.blank_actions(20))
    assert roster.results["cover"] == [0] * 20


def arrays(snapshot):
    return [array for own in snapshot.values() for array in own.values()]


def equal(first, second):
    return all(map(np.array_equal, arrays(first), arrays(second)))


@pytest.mark.parametrize("path", ["arrays", "stock", "search"])
def test_a_snapshot_never_changes_while_the_learner_does(build, path):
    pool = OpponentPool(opponents=["self", "random"], snapshot_every=1, rate_every=2, seeds=2)
    if path == "search":
        config = MCTSConfig().search(simulations=2).training(train_batch_size_per_learner=8)
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=16, rollout_fragment_length=8)
        configure(config.callbacks(pool), Nim)
    else:
        config = configure(ppo().callbacks(pool), "Halite-v0", arrays=path == "arrays", **HALITE)
    algorithm = build(config)
    pool, in_runner, taken = algorithm.callbacks[0], algorithm.env_runner._callbacks[0], {}
    for iteration in range(4):
        taken[f"iteration_{iteration}"] = copy.deepcopy(pool.weights())
        result = algorithm.train()["pool"]
    assert not equal(taken["iteration_0"], taken["iteration_3"])
    for name, weights in taken.items():
        assert equal(pool.snapshots[name], weights)
        (rival,) = (rival for rival in in_runner.roster.rivals if rival.name == name)
        bot = rival.bots(in_runner.game)[0]
        module = bot.planner.model.predictor if path == "search" else bot.module
        assert equal({"": module.state_dict()}, weights)
    assert result["size"] == 7 and 0 <= result["share"] <= 1 and sorted(pool.ratings) == [0, 2, 4]
    assert result["low"] < result["rating"] < result["high"]
    if path == "search":  # it learns the value of both sides, but only its own moves
        steps = algorithm.replay.steps
        assert not steps.outcome.sum(axis=1).any() and steps.outcome.any()
        taught = steps.policy.any(axis=(1, 2, 3))[steps.left > 0]
        assert 0.4 < taught.mean() < 0.9


def test_those_who_still_win_are_drawn_more_and_the_most_beaten_snapshot_goes(build, tmp_path):
    first = build(configure(ppo(), "Halite-v0", arrays=True, **HALITE))
    write_export(read_checkpoint(tmp_path / first.save_to_path(tmp_path / "c")), tmp_path / "old")
    pool = OpponentPool(
        opponents=["idle", tmp_path / "old"], draw="hardest", snapshots=2, anchors=[]
    )
    config = configure(ppo().callbacks(pool), "Halite-v0", arrays=True, **HALITE)
    (tmp_path / "old").rename(tmp_path / "gone")  # it was read when the config was made
    algorithm = build(config.training(lr=0.0))
    for _ in range(10):
        algorithm.train()
    pool, roster = algorithm.callbacks[0], algorithm.env_runner._callbacks[0].roster
    shares = pool.shares()
    assert max(shares, key=shares.get) == "idle"  # an untrained network only spends its bank
    assert roster.shares.tolist() == list(shares.values()) and len(shares) == 4
    pool._recent["iteration_10"] = [1.0] * 50
    algorithm._iteration = 20
    pool._keep(pool.weights())
    assert list(pool.snapshots) == ["iteration_0", "iteration_20"]


def test_ratings_put_players_in_order_on_the_first_anchors_scale():
    game, seeds = make_game("Halite-v0", size=7, episode_steps=30), episode_seeds(0, 12)
    idle, random = (built_in_bots(game, name) for name in ("idle", "random"))
    rating, margin, shares = rate(game, idle, [random, idle], seeds, Bounds())
    assert rating > margin > 0 and shares[0] > 0.65 and abs(shares[1] - 0.5) < 0.1
    rating, margin, _ = rate(game, idle, [idle, random], seeds, Bounds())
    assert abs(rating) < margin


RESTORE = """
import pickle, sys
from covey.training import start_ray
from ray.rllib.algorithms import Algorithm
start_ray(log_to_driver=False)
algorithm = Algorithm.from_checkpoint(sys.argv[1])
states = [callback.get_state() for callback in algorithm.callbacks[:3]]
def known(runner):
    pool, _, curriculum = runner._callbacks[:3]
    return [rival.name for rival in pool.roster.rivals], curriculum._shares.tolist()
known = algorithm.env_runner_group.foreach_env_runner(known, local_env_runner=sys.argv[2] == "0")
result = algorithm.train()
pickle.dump((states, known, result["curriculum"]), open(sys.argv[1] + ".pkl", "wb"))
"""


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_new_process_restores_pool_ratings_best_network_and_curriculum(build, tmp_path, runners):
    tasks = [{"episode_steps": steps} for steps in (4, 5, 6, 7, 8)]
    callbacks = [
        OpponentPool(opponents=["idle"], snapshot_every=1, rate_every=1, seeds=2),
        Gating(every=1, seeds=8),
        Curriculum(tasks=tasks, goal=-1000, every=1, episodes=2),
    ]
    algorithm = build(
        configure(ppo(runners).callbacks(callbacks), "Halite-v0", arrays=True, **HALITE)
    )
    pool, gate, curriculum = algorithm.callbacks[:3]
    algorithm.train()
    gate.best = gate.weights()
    algorithm.train()
    path = algorithm.save_to_path(tmp_path / "checkpoint")
    subprocess.run([sys.executable, "-c", RESTORE, path, str(runners)], check=True)
    states, known, later = pickle.loads((tmp_path / "checkpoint.pkl").read_bytes())
    np.testing.assert_equal(states, [c.get_state() for c in (pool, gate, curriculum)])
    assert (len(pool.ratings), curriculum.stage, later["stage"]) == (3, 2, 3)
    names = ["idle", "iteration_0", "iteration_1", "iteration_2"]
    assert known == [(names, curriculum.shares().tolist())]


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"snapshots": 0}, {}, "would be empty; name some opponents"),
        ({"opponents": ["minr"]}, {}, "did you mean 'miner'"),
        ({"opponents": ["runs/none"]}, {}, "no such export"),
        ({"anchors": ["self"]}, {}, "must not change"),
        ({"draw": "hard"}, {}, "'uniform' or 'hardest'"),
        ({}, {"opponents": "miner"}, "needs two teams"),
    ],
)
def test_mistakes_fail_before_training(settings, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        configure(ppo().callbacks(OpponentPool(**settings)), "Halite-v0", **options)
