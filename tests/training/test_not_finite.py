"""NaN from the game is blamed on the game, and only NaN from the weights on the learning rate."""

import gymnasium
import numpy as np
import pytest
import torch
from configs import small_mcts, small_ppo
from learners import runner_and_learner

from covey.envs import GameWrapper, parallel_env
from covey.policies import export_policy, load_player
from covey.training import configure


class Spoiled(gymnasium.Env):
    """Its observation is `bad` at step `at`. Step 4 truncates it, so only the critic reads that."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, bad="0", at=2, reward=1.0):
        self.bad, self.at, self.reward = float(bad), at, reward

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.time += 1
        seen = np.array([self.time, self.bad if self.time == self.at else 0], np.float32)
        return seen, self.reward, False, self.time == 4, {}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        (True, {"bad": "nan"}, "observation.*NaN"),
        (False, {"bad": "nan"}, "observation.*NaN"),
        (True, {"bad": "inf"}, "observation.*infinity"),
        (True, {"bad": "nan", "at": 4}, "observation.*NaN"),
        (False, {"bad": "nan", "at": 4}, "observation.*NaN"),
        (True, {"reward": 1e300}, "reward is NaN, or too large"),
        (False, {"reward": 1e300}, "reward is NaN, or too large"),
    ],
)
def test_training_names_what_the_game_spoiled(build, arrays, options, cause):
    with pytest.raises(ValueError, match=cause):
        build(configure(small_ppo(), Spoiled, arrays=arrays, **options)).train()


@pytest.mark.parametrize("part", ["actor", "critic"])
def test_weights_that_diverged_are_still_blamed_on_the_rate(part):
    runner, learner = runner_and_learner(configure(small_ppo(), Spoiled, arrays=True))
    for module in (*runner.module.values(), *learner.module.values()):
        for name, weights in module.named_parameters():
            if name.startswith(part):
                torch.nn.init.constant_(weights, torch.nan)
    with pytest.raises(ValueError, match="lower the learning rate"):
        learner.update(episodes=runner.sample())


def test_a_player_names_the_observation(build, tmp_path):
    export_policy(build(configure(small_ppo(), Spoiled, arrays=True)), tmp_path)
    player = load_player(tmp_path, env := parallel_env(Spoiled))
    seen, infos = env.reset(seed=0)
    player.reset(seed=0)
    with pytest.raises(ValueError, match=r"observation.*NaN"):
        player.act(
            {name: own | {"observation": np.full(2, np.nan)} for name, own in seen.items()}, infos
        )


class Fogged(GameWrapper):
    hides_nothing = True

    def observation(self, state, worlds, agents, observations):
        return observations * np.nan


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_search_names_the_observation(build):
    with pytest.raises(ValueError, match=r"observation.*NaN"):
        algorithm = build(configure(small_mcts(), "Pursuit-v0", wrappers=[Fogged]))
        for _ in range(3):
            algorithm.train()
