"""The reference engines as RLlib environments, for stock PPO to train on.

flatland-rl and kaggle-environments pin packages that Ray refuses, yet run well enough on Ray's.
So their virtual environment goes last on the path.
"""

from common import ROOT  # isort: skip

import sys
from typing import Any

import numpy as np
from gymnasium import spaces
from magent2.environments import battle_v4
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from covey.core.game import ACTING
from covey.envs import make_game
from covey.envs.adapters.rllib import masked_space
from covey.envs.halite import kaggle

sys.path += map(str, ROOT.glob(".venv-reference/lib/python*/site-packages"))


def flatland(options: dict[str, Any]) -> MultiAgentEnv:
    """flatland-rl's own wrapper, with its normalised trees of depth 2."""
    from flatland.env_generation.env_generator import env_generator
    from flatland.envs.predictions import ShortestPathPredictorForRailEnv
    from flatland.ml.observations.flatten_tree_observation_for_rail_env import (
        FlattenedNormalizedTreeObsForRailEnv,
    )
    from flatland.ml.ray.ray_multi_agent_rail_env import RayMultiAgentWrapper

    trees = FlattenedNormalizedTreeObsForRailEnv(
        max_depth=2, predictor=ShortestPathPredictorForRailEnv(30)
    )
    return RayMultiAgentWrapper(env_generator(**options, obs_builder_object=trees)[0])


class KaggleHalite(MultiAgentEnv):
    """Kaggle's engine steps. covey's compiled code makes the planes, which favours this side."""

    def __init__(self, options: dict[str, Any]) -> None:
        from kaggle_environments import make

        super().__init__()
        self.game = make_game("Halite-v0")
        self.agents = self.possible_agents = list(self.game.agents)
        (group,) = self.game.groups
        self.observation_spaces = dict.fromkeys(self.agents, masked_space(group))
        self.action_spaces = dict.fromkeys(self.agents, group.action_space())
        self.engine = make("halite")

    def _look(self, seats: Any) -> dict[str, Any]:
        self.state = kaggle.state_from(self.game, self.engine.state[0].observation)
        views, legal = self.game.observe(self.state, 0 * seats, seats), self.game.legal(self.state)
        return {
            self.game.agents[seat]: {
                "observation": view,
                "action_mask": legal[0, seat].ravel().astype(np.int8),
            }
            for seat, view in zip(seats, views, strict=True)
        }

    def reset(self, **settings: Any) -> Any:
        self.engine.configuration.randomSeed = int(np.random.default_rng().integers(2**31))
        self.engine.reset(len(self.possible_agents))
        return self._look(np.arange(len(self.possible_agents))), {}

    def step(self, actions: dict[str, Any]) -> Any:
        seats = np.flatnonzero(self.state.status[0] == ACTING)
        joint, before = self.game.blank_actions(1)[0], self.state.players["bank"][0].copy()
        joint[seats] = [actions[self.game.agents[seat]] for seat in seats]
        self.engine.step(kaggle.actions_to(self.state, 0, joint))
        seen = self._look(seats)
        gains, playing = self.state.players["bank"][0] - before, self.state.status[0] == ACTING
        rewards = {name: gains[seat] for name, seat in zip(seen, seats, strict=True)}
        ended = {name: not playing[seat] for name, seat in zip(seen, seats, strict=True)}
        return seen, rewards, ended | {"__all__": not playing.any()}, {}, {}


class FlatBattle(ParallelPettingZooEnv):
    """RLlib's default model refuses a 13×13 image."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(battle_v4.parallel_env(**options))
        self.agents = self.possible_agents = self.par_env.possible_agents
        self.observation_spaces = {
            a: spaces.flatten_space(s) for a, s in self.par_env.observation_spaces.items()
        }
        self.action_spaces = self.par_env.action_spaces
        self.observation_space = spaces.Dict(self.observation_spaces)

    def reset(self, **options: Any) -> Any:
        observations, infos = super().reset(**options)
        return {agent: view.ravel() for agent, view in observations.items()}, infos

    def step(self, actions: Any) -> Any:
        observations, *rest = super().step(actions)
        return {agent: view.ravel() for agent, view in observations.items()}, *rest
