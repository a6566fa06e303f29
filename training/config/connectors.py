"""Connectors that bring states to a search and to a central critic, under RLlib's own runner.

They change no observation.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.utils import force_list

from covey.policies.mcts_module import OFFER
from covey.policies.networks.central_critic import GLOBAL_STATE, SharedState
from covey.policies.networks.modules import has_central_critic
from covey.policies.trained_bots import needs_state


class HandOverStates(ConnectorV2):
    """Gives each MCTSModule the States that the environment offers under `states=True`.

    They go past the batch, which would turn them into 32-bit tensors. The batch gets their numbers.
    """

    def __call__(self, *, rl_module: Any, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        offers: dict[str, list[tuple[Any, int]]] = defaultdict(list)
        for own in self.single_agent_episode_iterator(episodes):
            # Every agent gets the column: RLlib finds who acts from a batch's first one.
            self.add_batch_item(batch, OFFER, np.int64(len(offers[own.module_id])), own)
            if needs_state(module := rl_module[own.module_id]):
                seat = module.game.agents.index(own.agent_id)
                offers[own.module_id].append((own.get_infos(-1)["state"], seat))
        for policy, offered in offers.items():
            if offered:
                rl_module[policy].offer(offered)
        return batch


class Connectors:
    """An `env_to_module_connector` that puts covey's after the user's own, if any."""

    def __init__(self, users: Callable[..., Any] | None, states: bool) -> None:
        self.users: Any = getattr(users, "users", users)
        self.states = states
        self.leaves_data_alone: bool = self.users is None

    def __call__(self, env: Any, spaces: Any = None, device: Any = None) -> list[Any]:
        own = force_list(self.users and self.users(env, spaces, device))
        return [*own, HandOverStates()] if self.states else own


class AddGlobalStates(ConnectorV2):
    """Gives each step of a central critic the state that its info has under `global_state=True`."""

    def __call__(self, *, rl_module: Any, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        for own in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            if len(own) and has_central_critic(rl_module[own.module_id].unwrapped()):
                # PPO has added a step for the last observation, whose value bootstraps.
                infos = own.get_infos(slice(0, len(own)))
                states = np.array([SharedState(info[GLOBAL_STATE]) for info in infos], object)
                self.add_n_batch_items(batch, GLOBAL_STATE, states, len(own), own)
        return batch


class LearnerConnectors:
    """A `learner_connector` that puts covey's after the user's own, if any."""

    def __init__(self, users: Callable[..., Any] | None) -> None:
        self.users: Any = getattr(users, "users", users)
        self.leaves_data_alone: bool = self.users is None

    def __call__(self, observation_space: Any, action_space: Any) -> list[Any]:
        own = force_list(self.users and self.users(observation_space, action_space))
        return [*own, AddGlobalStates()]
