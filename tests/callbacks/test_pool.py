import copy
from pathlib import Path

import numpy as np
import pytest
from own_games import Nim
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import OpponentPool
from covey.core.bots import built_in_bots
from covey.envs import make_game
from covey.evaluation.head_to_head import rate
from covey.evaluation.matches import Bounds, episode_seeds
from covey.policies.export import read_checkpoint, write_export
from covey.training import MCTSConfig, configure

HALITE = {"size": 5, "episode_steps": 8}


def ppo():
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .training(train_batch_size_per_learner=64, minibatch_size=64, num_epochs=1, lr=0.01)
        .rl_module(model_config={"fcnet_hiddens": [8], "board": {"channels": 2, "dilations": []}})
        .debugging(seed=0)
    )


def arrays(snapshot):
    return [array for own in snapshot.values() for array in own.values()]


def equal(first, second):
    return all(map(np.array_equal, arrays(first), arrays(second)))


@pytest.mark.parametrize(
    "path", ["arrays", "stock", pytest.param("search", marks=pytest.mark.slow)]
)
def test_a_snapshot_never_changes_while_the_learner_does(build, path):
    pool = OpponentPool(opponents=["self", "random"], snapshot_every=1, rate_every=2, seeds=2)
    if path == "search":
        config = MCTSConfig().search(simulations=2).training(train_batch_size_per_learner=8)
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=16, rollout_fragment_length=8)
        configure(config.callbacks(pool), Nim, perfect_information=True)
    else:
        config = configure(ppo().callbacks(pool), "Halite-v0", arrays=path == "arrays", **HALITE)
    algorithm = build(config)
    pool, runner, taken = algorithm.callbacks[0], algorithm.env_runner, {}
    for iteration in range(4):
        taken[f"iteration_{iteration}"] = copy.deepcopy(pool.weights())
        result = algorithm.train()["pool"]
    assert not equal(taken["iteration_0"], taken["iteration_3"])
    for name, weights in taken.items():
        assert equal(pool.snapshots[name], weights)
        bot = runner.game.roster.seating(name, runner.game.game).lineup.bots[0]
        module = bot.planner.model.predictor if path == "search" else bot.module
        assert equal({"": module.state_dict()}, weights)
    assert result["size"] == 7 and 0 <= result["share"] <= 1 and sorted(pool.ratings) == [0, 2, 4]
    assert result["low"] < result["rating"] < result["high"]
    if path == "search":  # it learns the value of both sides, but only its own moves
        steps = algorithm.loop.replay.steps
        assert not steps.outcome.sum(axis=1).any() and steps.outcome.any()
        taught = steps.policy.any(axis=(1, 2, 3))[steps.left > 0]
        assert 0.4 < taught.mean() < 0.9


def stands_still(observations, infos):
    return {agent: np.zeros(25, np.int64) for agent in observations}


def test_those_who_still_win_are_drawn_more_and_a_resume_heeds_new_settings(build, tmp_path):
    halite = {"arrays": True, **HALITE}
    pool = OpponentPool(snapshot_every=1, anchors=["idle"], seeds=2)
    first = build(configure(ppo().training(lr=0.0).callbacks(pool), "Halite-v0", **halite))
    for _ in range(2):
        first.train()
    first.callbacks[0].count([("iteration_1", 1)] * 200)
    checkpoint = first.save_to_path(tmp_path / "checkpoint")
    write_export(read_checkpoint(tmp_path / "checkpoint"), tmp_path / "old")

    pool = OpponentPool(
        opponents=[stands_still, tmp_path / "old"], draw="hardest", snapshots=2, seeds=2
    )
    config = configure(ppo().training(lr=0.0).callbacks(pool), "Halite-v0", **halite)
    (tmp_path / "old").rename(tmp_path / "gone")  # it was read when the config was made
    algorithm = build(config)
    algorithm.restore_from_path(checkpoint)
    pool = algorithm.callbacks[0]
    assert list(pool.snapshots) == ["iteration_0", "iteration_2"]  # the most beaten one went
    for _ in range(5):
        result = algorithm.train()["pool"]
    assert list(result["at_start"]["ahead_of"]) == ["start", "random"]
    shares = pool.shares()
    assert max(shares, key=shares.get) == "stands_still"  # an untrained network only spends
    assert algorithm.env_runner.game.roster.shares == shares and len(shares) == 4


def test_ratings_put_players_in_order_on_the_first_anchors_scale():
    game, seeds = make_game("Halite-v0", size=7, episode_steps=30), episode_seeds(0, 12)
    idle, random = (built_in_bots(game, name) for name in ("idle", "random"))
    rating, low, _, shares = rate(game, idle, [random, idle], seeds, Bounds())
    assert rating > low > 0 and shares[0] > 0.65 and abs(shares[1] - 0.5) < 0.1
    _, low, high, _ = rate(game, idle, [idle, random], seeds, Bounds())
    assert low < 0 < high


def test_the_share_weighs_each_game_alike_and_keeps_iterations_whole():
    pool = OpponentPool(opponents=["miner"] * 9 + ["idle"], snapshots=0, anchors=[])
    pool.weights = dict
    pool.start()
    pool.count([("miner", 1)] * 150)
    pool.count([("miner", 0)] * 600 + [("idle", 1)] * 100 + [("miner", 1)] * 300)
    assert pool.get_state()["overall"] == [(400, 1000)]
    assert pool.get_state()["recent"] == {"miner": [(300, 900)], "idle": [(100, 100)]}


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"snapshots": 0}, {}, "would be empty; name some opponents"),
        ({"opponents": ["minr"]}, {}, "did you mean 'miner'"),
        ({"opponents": ["runs/none"]}, {}, "no such export"),
        ({"anchors": ["self"]}, {}, "must not change"),
        ({"opponents": [lambda seen: {}, lambda seen: {}]}, {}, "named '<lambda>'; give one as"),
        ({"opponents": [Path("miner")]}, {}, "no such export"),
        ({"draw": "hard"}, {}, "'uniform', 'hardest' or 'nash'"),
        ({}, {"opponents": "miner"}, "needs two teams"),
    ],
)
def test_mistakes_fail_before_training(settings, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        configure(ppo().callbacks(OpponentPool(**settings)), "Halite-v0", **options)
