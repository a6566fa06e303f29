import pickle

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import Curriculum
from covey.core.game import ABSENT
from covey.core.state_ops import take_rows
from covey.envs import Worlds, make_game
from covey.envs.flatland import save_level
from covey.envs.wrappers.task_sampling import TaskSampling
from covey.policies.mapping import game_of_config
from covey.training import MCTSConfig, configure

FLATLAND = {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 20}
TASKS = [{"n_agents": trains} for trains in (1, 2, 4)]


def ppo():
    config = PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=4).debugging(seed=0)
    return config.training(train_batch_size_per_learner=80, minibatch_size=80, num_epochs=1)


@pytest.mark.parametrize(
    ("id", "options", "tasks"),
    [
        ("Flatland-v0", FLATLAND, TASKS),
        ("Pursuit-v0", {}, [{"attacker": "random"}, {"attacker": [25, 25]}]),
    ],
)
def test_each_episode_is_exactly_one_of_its_tasks(id, options, tasks):
    games, rng = [make_game(id, **options | task) for task in tasks], np.random.default_rng(0)
    mixed = TaskSampling(make_game(id, **options), games, np.full(len(tasks), 1 / len(tasks)))
    worlds = Worlds(mixed, 12, seed=0)
    worlds.step(mixed.blank_actions(12))
    worlds.reset(seeds=range(12))  # in mid-episode, as a cap on moves does
    alone = [Worlds(games[task], 1, seeds=[seed]) for seed, task in enumerate(worlds.state.task)]
    assert len(set(worlds.state.task)) == len(tasks)
    while not worlds.over.all():
        actions = rng.integers(mixed.choices, size=(12, len(mixed.agents)))
        (rewards, _), (seen,) = worlds.step(actions), worlds.observe().values()
        for row, own in enumerate(alone):
            count = len(own.game.agents)
            assert (own.step(actions[row : row + 1, :count])[0] == rewards[row, :count]).all()
            assert (own.status() == worlds.status()[row, :count]).all()
            assert (own.legal() == worlds.legal()[row, :count]).all()
            assert (next(iter(own.observe().values())) == seen[row, :count]).all()
            assert (worlds.status()[row, count:] == ABSENT).all()
    for row, own in enumerate(alone):
        assert mixed.metrics(take_rows(worlds.state, np.array([row]))) == own.game.metrics(
            own.state
        )


@pytest.mark.parametrize("path", ["arrays", "stock", "search"])
def test_it_advances_on_success_and_stays_on_failure(build, path):
    """No train gets home in 20 steps, so a goal of 0 is met and one of 1 is not."""
    curriculum = Curriculum(tasks=TASKS, measure="arrived", goal=[0, 1, 0], every=1, episodes=2)
    config = ppo()
    if path == "search":
        config = MCTSConfig().search(simulations=2).training(train_batch_size_per_learner=16)
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=4, rollout_fragment_length=20)
    configure(config.callbacks(curriculum), "Flatland-v0", arrays=path == "arrays", **FLATLAND)
    algorithm = build(config)
    results = [algorithm.train() for _ in range(4)]
    assert [result["curriculum"]["stage"] for result in results] == [1, 1, 1, 1]
    first, last = (r["env_runners"]["num_agent_steps_sampled_lifetime"] for r in results[::3])
    assert [agent for agent, steps in first.items() if steps] == ["train_0"]
    assert sorted(agent for agent, steps in last.items() if steps) == ["train_0", "train_1"]
    assert algorithm.env_runner._callbacks[0]._shares == pytest.approx([1 / 12, 11 / 12, 0])
    assert "learners" in results[-1]


def test_search_learns_seated_opponents_of_all_tasks(build):
    tasks = [{"attacker": "random"}, {"attacker": [25, 25]}]
    config = MCTSConfig().search(simulations=2).training(train_batch_size_per_learner=16)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=8, rollout_fragment_length=10)
    algorithm = build(
        configure(config.callbacks(Curriculum(tasks=tasks, goal=0, every=1)), "Pursuit-v0")
    )
    for _ in range(3):
        algorithm.train()
    steps = algorithm.replay.steps
    assert set(steps.state.task[steps.left > 0]) == {0, 1}
    attacker = algorithm.replay.game.agents.index("attacker")
    taught = steps.policy[steps.left > 0, attacker, 0]
    assert (taught.argmax(axis=1) == steps.actions[steps.left > 0, attacker, 0]).all()
    assert (taught.sum(axis=1) == 1).all() and taught[:, 1:].any()


def test_a_task_keeps_its_changes_to_a_level_whose_file_is_gone(tmp_path):
    level = Worlds(make_game("Flatland-v0", **FLATLAND), 1, seed=0).state.levels[0]
    save_level(level, path := tmp_path / "level.json")
    curriculum = Curriculum(tasks=[{"max_episode_steps": 7}, {"level": path}], goal=1)
    config = configure(ppo().callbacks(curriculum), "Flatland-v0", level=path)
    path.unlink()
    games = pickle.loads(pickle.dumps(curriculum))._games(game_of_config(config))
    assert [game.supply.horizon for game in games] == [7, 20]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": []}, "at least 1"),
        ({"tasks": [{}, {"n_agent": 2}]}, "task 1, .*did you mean 'n_agents'"),
        ({"tasks": [{"n_agents": 0}]}, "task 0, .*greater than"),
        ({"tasks": [{"n_agents": 5}]}, "configure the task with the most agents"),
        ({"tasks": [{"observation": "path"}]}, "observations or actions differ"),
        ({"measure": "arived"}, "did you mean 'arrived'"),
        ({"goal": [1, 1]}, "3 tasks have 2 goals"),
    ],
)
def test_mistakes_fail_before_training(settings, message):
    with pytest.raises(ValueError, match=message):
        curriculum = Curriculum(**{"tasks": TASKS, "goal": 1} | settings)
        configure(ppo().callbacks(curriculum), "Flatland-v0", **FLATLAND)
