"""What wrappers and callbacks hold: merged, sent to runners, and kept in checkpoints."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from covey.callbacks import Curriculum, Gating, OpponentPool
from covey.envs import GameWrapper
from covey.envs.wrappers.task_sampling import tasks_of
from covey.envs.wrappers.wrapper_states import get_wrapper_states
from covey.training import configure
from covey.training.sampling.game_runner import GameEnvRunner

HALITE = {"size": 5, "episode_steps": 8}
FIRST_FORMAT = Path(__file__).parent / "first_format"
SECOND_FORMAT = Path(__file__).parent.parent / "formats" / "2"


class Unmerged(GameWrapper):
    steps = 0

    def rewards(self, state, rewards):
        self.steps += len(rewards)
        return rewards

    def get_state(self):
        return {"steps": self.steps}

    def set_state(self, state):
        self.steps = state["steps"]


class Counting(Unmerged):
    def merge_states(self, states):
        return {"steps": self.steps + sum(state["steps"] - self.steps for state in states)}


def ppo(runners=0):
    return (
        PPOConfig()
        .env_runners(num_env_runners=runners, num_envs_per_env_runner=4)
        .training(train_batch_size_per_learner=32, minibatch_size=32, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [8], "board": {"channels": 2, "dilations": []}})
        .debugging(seed=0)
    )


def known(runner):
    counts = [get_wrapper_states(task)["Counting"]["steps"] for task in tasks_of(runner.game)]
    return (
        counts,
        list(runner.stateful_callbacks["pool"].roster.shares),
        runner.game.shares.tolist(),
    )


def everywhere(algorithm, call):
    remote = algorithm.config.num_env_runners
    return algorithm.env_runner_group.foreach_env_runner(call, local_env_runner=not remote)


def restart(runner):
    runner.game = runner._round = runner.sampler = None
    runner.make_env()


@pytest.mark.parametrize(
    ("arrays", "runners"),
    [
        (True, 0),
        pytest.param(False, 0, marks=pytest.mark.slow),
        pytest.param(True, 2, marks=pytest.mark.slow),
    ],
)
def test_wrappers_and_callbacks_go_on_after_a_resume_and_a_restart(
    build, tmp_path, arrays, runners
):
    tasks = [{"episode_steps": steps} for steps in (3, 4, 5, 6, 7)]
    callbacks = [
        OpponentPool(opponents=["idle"], snapshot_every=1, rate_every=2, seeds=2),
        Gating(every=2, seeds=5),
        Curriculum(tasks=tasks, goal=-1000, every=1, episodes=2),
    ]
    config = ppo(runners).callbacks(callbacks).env_runners(num_cpus_per_env_runner=0.5)
    config.environment(disable_env_checking=True)
    config.evaluation(evaluation_interval=2, evaluation_duration=1)
    algorithm = build(configure(config, "Halite-v0", arrays=arrays, wrappers=[Counting], **HALITE))
    pool, gate, curriculum = algorithm.callbacks[:3]
    algorithm.train()
    gate.best = gate.weights()
    steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    names = ["idle", "iteration_0", "iteration_1", "iteration_2"]
    # Contests, validation and evaluation count for nothing.
    expected = [([steps] * 5, names, curriculum.shares().tolist())] * max(runners, 1)
    assert everywhere(algorithm, known) == expected
    assert (
        steps < get_wrapper_states(algorithm.eval_env_runner.game)["Counting"]["steps"] < steps + 40
    )
    assert (list(pool.ratings), curriculum.stage) == ([0, 2], 2)

    saved = [callback.save() for callback in (pool, gate, curriculum)]
    checkpoint = algorithm.save_to_path(tmp_path)
    algorithm.stop()
    resumed = Algorithm.from_checkpoint(checkpoint)
    try:
        np.testing.assert_equal([callback.save() for callback in resumed.callbacks[:3]], saved)
        assert everywhere(resumed, known) == expected
        everywhere(resumed, restart)
        assert everywhere(resumed, known) != expected
        resumed.env_runner.sync.merge_once()
        assert everywhere(resumed, known) == expected
        result = resumed.train()
        assert result["curriculum"]["stage"] == 3
        assert everywhere(resumed, known)[0][0] == [result["num_env_steps_sampled_lifetime"]] * 5
    finally:
        resumed.stop()


def test_a_wrapper_that_cannot_merge_is_refused_where_it_would_have_to():
    configure(ppo(runners=1), "Halite-v0", wrappers=[Unmerged], **HALITE)
    for config in (ppo(runners=2), ppo().callbacks(Curriculum(tasks=[{}, {}], goal=0))):
        with pytest.raises(ValueError, match=r"Unmerged has get_state.*add merge_states"):
            configure(config, "Halite-v0", wrappers=[Unmerged], **HALITE)


def test_a_users_own_runner_class_is_kept():
    class Mine(MultiAgentEnvRunner):
        pass

    runner = configure(PPOConfig().env_runners(env_runner_cls=Mine), "Pursuit-v0").env_runner_cls
    assert issubclass(runner, Mine) and issubclass(runner, GameEnvRunner)


@pytest.fixture
def resume(ray_running, tmp_path):
    algorithms = []

    def resume_(archive):
        shutil.unpack_archive(archive, tmp_path)
        algorithms.append(Algorithm.from_checkpoint(str(tmp_path)))
        return algorithms[-1], lambda file: pickle.loads((tmp_path / file).read_bytes())

    yield resume_
    for algorithm in algorithms:
        algorithm.stop()


def test_the_first_format_gives_back_the_attacker_and_the_gate_under_rllibs_runner(resume):
    algorithm, stored = resume(FIRST_FORMAT / "adaptive.zip")
    record = stored("env_runner/env_to_module_connector/ShareExperience/state.pkl")["recent"]
    assert record and algorithm.env_runner.game.experience.get_state()["recent"] == record
    assert algorithm.callbacks[0].get_state()["figures"] == stored("gating/state.pkl")["figures"]
    episodes = algorithm.train()["env_runners"]["num_episodes"]
    held = algorithm.get_state()["env_runner"]["covey"]["game"]["experience"]
    assert len(held["recent"]) == len(record) + episodes


def test_the_first_format_gives_back_the_positions_of_each_task(resume):
    algorithm, stored = resume(FIRST_FORMAT / "curriculum.zip")
    old, replay = (
        stored("algorithm_state.pkl")["mcts"]["replay"]["steps"].state,
        algorithm.loop.replay,
    )
    parts = list(replay.game.parts(replay.steps.state, np.arange(replay.size)))
    assert len(parts) == 2 and replay.size == len(old.task)
    for task, rows, part in parts:
        np.testing.assert_equal(list(part), [array[rows] for array in old.parts[task.number]])
    assert algorithm.train()["curriculum"]["stage"] == 1


def test_the_second_format_trains_on(resume):
    algorithm, stored = resume(SECOND_FORMAT / "callbacks_checkpoint.zip")
    pool, gate, curriculum = algorithm.callbacks[:3]
    best = stored("env_runner/state.pkl")["covey"]["callbacks"]["gating"]["best"]
    np.testing.assert_equal(gate.best, best)
    assert (
        best and len(pool.snapshots) == 2 and curriculum.stage == 2 and algorithm.loop.replay.size
    )
    assert algorithm.train()["curriculum"]["stage"] == 3
