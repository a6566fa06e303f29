"""FlatlandMeta-v0, and trained players that carry their guard with them."""

import numpy as np
import pytest
from flatland_levels import E, W, line, train
from flatland_stress import play_through
from ray.rllib.algorithms.ppo import PPOConfig

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.flatland.meta import observations as seen
from covey.policies.export import read_checkpoint, write_export
from covey.policies.players import load_bots
from covey.training import configure
from covey.training.algorithms.ppo.paired_seed_runner import REPEATS, PairedSeedRunner, shared_noise

pytestmark = pytest.mark.xdist_group("flatland")

ID = "FlatlandMeta-v0"
HEAD_ON = line(
    train([0, 1, E], [0, 10], latest_arrival=11), train([0, 10, W], [0, 1], latest_arrival=11)
)


def rewards_for(actions, **options):
    env = parallel_env(ID, level=HEAD_ON, **options)
    env.reset(seed=0)
    _, rewards, terminated, *_ = env.step(actions)
    assert all(terminated.values()) and not env.agents
    return list(rewards.values())


@pytest.mark.parametrize("guard", ["reserved", "timed", "timeless", "planner"])
def test_the_lower_priority_waits_and_pays_for_it(guard):
    first, second = rewards_for({"train_0": [0.9], "train_1": [0.1]}, guard=guard)
    assert first == 0 > second
    assert rewards_for({"train_0": [0.5], "train_1": [0.5]}, guard=guard) == [first, second]
    first, second = rewards_for({"train_1": [0.1]}, guard=guard)
    assert first < 0 == second


@pytest.mark.parametrize("guard", ["reserved", "timed", "timeless"])
def test_a_step_is_the_guarded_episode_and_pays_returns_over_steps_times_trains(guard):
    options, scores = {"preset": "Test_02", "guard": guard}, np.random.default_rng(0).random(20)
    robust = make_game("FlatlandRobust-v0", priorizer=scores, **options)
    expected = play_through(robust, load_bots("shortest_path", robust), range(3))
    worlds = Worlds(make_game(ID, **options), 3, seeds=range(3))
    rewards, ended = worlds.step(np.tile(scores, (3, 1)))
    assert len(ended) == 3 and worlds.state.trains.tobytes() == expected.trains.tobytes()
    steps = np.array([[level.horizon] for level in expected.levels])
    assert rewards.any() and rewards == pytest.approx(expected.trains["score"] / (steps * 20))


def test_a_team_reward_is_the_sum():
    actions = {"train_0": [1.0]}
    assert rewards_for(actions, team_reward=True) == [sum(rewards_for(actions))] * 2


def test_the_observation_counts_starts_and_conflicts():
    trains = [
        train([0, 5, E], [0, 10], max_speed="1/2", latest_arrival=20),
        train([0, 5, E], [0, 7]),
        train([0, 5, W], [0, 1]),
        train([0, 9, W], [0, 6]),
        train([0, 9, W], [0, 6], earliest_departure=40),
    ]
    view = parallel_env(ID, level=line(*trains)).reset(seed=0)[0]["train_0"]
    timing = view[[seen.DISTANCE, seen.SPEED, seen.SLACK]]
    assert timing == pytest.approx([5 / 55, 1 / 2, 10 / 50])
    assert 5 * view[[seen.SAME_START, seen.SAME_START_HEADING]] == pytest.approx([2, 1])
    assert 5 * view[[seen.OPPOSING, seen.OPPOSING_IN_TIME]] == pytest.approx([3, 2])


@pytest.mark.parametrize(
    ("options", "priority", "message"),
    [
        ({}, np.nan, "from 0 to 1"),
        ({}, 1.5, "from 0 to 1"),
        ({"guard": "plan"}, 0, "unknown guard.*planner"),
        ({"priorizer": "slack"}, 0, "leave it out"),
        ({"guard": "planner", "max_active": 3}, 0, "no cap"),
    ],
)
def test_mistakes_are_named(options, priority, message):
    with pytest.raises(ValueError, match=message):
        rewards_for({"train_0": [priority]}, **options)


def small_ppo(**runners):
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, **runners)
        .training(train_batch_size_per_learner=16, minibatch_size=16, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [8]})
    )


@pytest.mark.parametrize(
    ("id", "form"),
    [
        ("FlatlandRobust-v0", {"observation": "traffic", "actions": "routes", "ask": "choices"}),
        (ID, {}),
        (ID, {"guard": "planner"}),
    ],
)
def test_an_export_plays_plain_flatland_as_it_plays_its_own_game(build, tmp_path, id, form):
    build(configure(small_ppo(), id, arrays=True, **form)).save(str(tmp_path / "saved"))
    write_export(read_checkpoint(tmp_path / "saved"), tmp_path / "policy")
    games = make_game(id, preset="Test_02", **form), make_game("Flatland-v0", preset="Test_02")
    own, plain = (play_through(g, load_bots(tmp_path / "policy", g), range(2)) for g in games)
    assert own.trains.tobytes() == plain.trains.tobytes()
    metrics = games[1].metrics(plain)
    assert metrics["arrived"].all() and not metrics["deadlocks"].any()


def test_same_start_worlds_share_an_episode_and_are_paid_by_how_they_compare(ray_running):
    starts = 8  # on about one level in ten, every order of the trains is paid the same
    config = small_ppo(env_runner_cls=PairedSeedRunner, num_envs_per_env_runner=starts * REPEATS)
    configure(config, ID, arrays=True, preset="Test_02", team_reward=True)
    (table,) = PairedSeedRunner(config).sample(num_timesteps=starts * REPEATS)[0].tables.values()
    views = table["obs"]["observation"].reshape(starts, REPEATS, -1)
    assert (views == views[:, :1]).all() and (views[0] != views[1]).any()
    rewards = table["rewards"].reshape(starts, -1)
    assert rewards.any() and rewards.mean(axis=1) == pytest.approx([0] * starts, abs=1e-5)


def test_shared_noise_is_standard_normal_and_alike_for_agents_that_see_alike():
    views = np.tile([[0.0, 1], [0.01, 1], [1, 0], [0.5, 0.2]], (2000, 1))
    noise = shared_noise(views, np.arange(2000).repeat(4), np.random.default_rng(0)).reshape(-1, 4)
    assert noise.mean(axis=0) == pytest.approx([0] * 4, abs=0.08)
    assert noise.std(axis=0) == pytest.approx([1] * 4, abs=0.08)
    assert np.corrcoef(noise.T)[0, 1] > 0.99 and np.corrcoef(noise.T)[0, 2] < 0
