import copy
import os
import signal

import numpy as np
import pytest
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from trials import wait_until

from covey.callbacks import OpponentPool
from covey.training import MCTSConfig, configure, start_ray

pytestmark = pytest.mark.faults

CONFIGS = {
    "ppo": lambda: PPOConfig().training(train_batch_size_per_learner=256, num_epochs=1),
    "search": lambda: MCTSConfig().search(simulations=4).env_runners(rollout_fragment_length=16),
}


@pytest.fixture
def ray_running():
    start_ray(log_to_driver=False)
    yield
    ray.shutdown()


def answers(actor):
    try:
        return ray.get(actor.apply.remote(lambda _: os.getpid()))
    except ray.exceptions.RayActorError:
        return None


@pytest.mark.parametrize("when", ["sampling", "unnoticed"])
@pytest.mark.parametrize("name", CONFIGS)
def test_a_killed_runner_comes_back_with_the_weights_and_the_pool(build, name, when):
    config = CONFIGS[name]().env_runners(num_env_runners=1, num_envs_per_env_runner=16)
    config.callbacks([OpponentPool(snapshot_every=1, anchors=[])])
    algorithm = build(configure(config, "Pursuit-v0", arrays=True, attacker=None))
    for _ in range(2):
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    group = algorithm.env_runner_group
    (actor,) = group._worker_manager.actors().values()
    first = answers(actor)

    def die_in_the_next_sample(runner):
        runner.game._step = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)

    if when == "sampling":
        group.foreach_env_runner(die_in_the_next_sample, local_env_runner=False)
    else:  # Ray has restarted it by RLlib's next call
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: answers(actor) not in (None, first))
    wait_until(lambda: algorithm.train()["num_env_steps_sampled_lifetime"] > steps + 600)

    def look(runner):
        pool = runner.stateful_callbacks["pool"]
        return runner.module.get_state(), list(pool.roster.opponents)

    expected = copy.deepcopy(algorithm.learner_group.get_weights())
    if name == "search":  # it samples ahead, and gets the weights with its next request
        algorithm.train()
    ((weights, rivals),) = group.foreach_env_runner(look, local_env_runner=False)
    assert answers(actor) != first and "iteration_2" in rivals
    np.testing.assert_equal(weights, expected)
