import numpy as np
import pytest
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig

from covey.training import configure

REPLAY = {"type": "MultiAgentEpisodeReplayBuffer", "capacity": 1000}
CONFIGS = {
    "APPO": APPOConfig,
    "IMPALA": IMPALAConfig,
    "DQN": lambda: DQNConfig().training(
        replay_buffer_config=REPLAY, num_steps_sampled_before_learning_starts=20
    ),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_stock_algorithm_changes_its_weights(build, name):
    config = CONFIGS[name]().env_runners(num_env_runners=0, rollout_fragment_length=16)
    config.training(train_batch_size_per_learner=32).learners(num_learners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=64)
    algorithm = build(configure(config, "Pursuit-v0"))

    def weights():
        own = algorithm.learner_group.get_weights()["defenders"]
        return np.concatenate([np.ravel(array) for array in own.values()])

    before = weights()
    for _ in range(100):  # APPO and IMPALA learn in a thread of their own
        algorithm.train()
        if (weights() != before).any():
            break
    assert np.isfinite(weights()).all() and (weights() != before).any()
