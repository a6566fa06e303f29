import pickle

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import Curriculum, Gating, OpponentPool
from covey.envs import Worlds, make_game
from covey.envs.flatland import save_level
from covey.evaluation.head_to_head import duel
from covey.evaluation.matches import play
from covey.policies.mapping import game_of_config
from covey.training import MCTSConfig, configure

FLATLAND = {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 20}
TASKS = [{"n_agents": trains} for trains in (1, 2, 4)]


def ppo():
    config = PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=4).debugging(seed=0)
    return config.training(train_batch_size_per_learner=80, minibatch_size=80, num_epochs=1)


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
    results = [algorithm.train() for _ in range(3)]
    assert [result["curriculum"]["stage"] for result in results] == [1, 1, 1]
    first, last = (r["env_runners"]["num_agent_steps_sampled_lifetime"] for r in results[::2])
    assert [agent for agent, steps in first.items() if steps] == ["train_0"]
    assert sorted(agent for agent, steps in last.items() if steps) == ["train_0", "train_1"]
    assert algorithm.env_runner.game.shares == pytest.approx([1 / 12, 11 / 12, 0])
    assert "learners" in results[-1]
    with pytest.raises(ValueError, match="not the configured game; set evaluation_interval"):
        algorithm.evaluate()


def test_search_learns_seated_opponents_of_all_tasks(build):
    tasks = [{"attacker": "random"}, {"attacker": [25, 25]}]
    config = MCTSConfig().search(simulations=2).training(train_batch_size_per_learner=16)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=8, rollout_fragment_length=10)
    config.callbacks(Curriculum(tasks=tasks, goal=0, every=1, episodes=2)).debugging(seed=0)
    algorithm = build(configure(config, "Pursuit-v0"))
    for _ in range(3):
        algorithm.train()
    steps = algorithm.loop.replay.steps
    assert set(steps.state.task[steps.left > 0]) == {0, 1}
    attacker = algorithm.loop.replay.game.agents.index("attacker")
    taught = steps.policy[steps.left > 0, attacker, 0]
    assert (taught.argmax(axis=1) == steps.actions[steps.left > 0, attacker, 0]).all()
    assert (taught.sum(axis=1) == 1).all() and taught[:, 1:].any()

    # Validation plays the task as it is, and not on the seeds that a runner would draw.
    curriculum = algorithm.callbacks[0]
    algorithm.config = algorithm.config.copy(copy_frozen=False).self_play(opening_moves=3)
    assert curriculum.bounds().opening_moves == 0
    curriculum.attach(algorithm.env_runner.sync)
    assert curriculum.new_seeds(1) != np.random.default_rng(0).integers(2**63)


def test_a_team_that_does_not_learn_is_not_judged_in_the_learners_place(build, monkeypatch):
    def config(*callbacks):
        own = ppo().callbacks(list(callbacks)).multi_agent(policies_to_train=["attacker"])
        return configure(own, "Pursuit-v0", arrays=True, attacker=None)

    with pytest.raises(ValueError, match="'defenders' does not learn"):
        config(OpponentPool())
    callbacks = [Curriculum(tasks=[{}], goal=0, every=1, episodes=9), Gating(seeds=5)]
    curriculum, gate = build(config(*callbacks)).callbacks[:2]
    validated, duelled = [], []
    monkeypatch.setattr(
        "covey.callbacks.curriculum.play",
        lambda g, bots, *a: validated.extend(bots) or play(g, bots, *a),
    )
    monkeypatch.setattr(
        "covey.callbacks.gating.duel", lambda g, *a: duelled.extend(a[:2]) or duel(g, *a)
    )
    curriculum.after_iteration({})
    assert [curriculum.game.agents[a] for bot in validated for a in bot.agents] == ["attacker"]
    gate.challenge(gate.weights())
    defenders = [bots[0].module.get_state() for bots in duelled]
    np.testing.assert_equal(*defenders)


def test_a_task_keeps_an_option_that_the_configured_game_once_shared():
    curriculum = Curriculum(tasks=[{"episode_steps": 8}], goal=0)
    for steps in (8, 20):
        config = configure(ppo().callbacks(curriculum), "Halite-v0", size=5, episode_steps=steps)
    assert curriculum.wrap(game_of_config(config)).tasks[0].options.episode_steps == 8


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
