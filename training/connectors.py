"""covey's connectors. Neither changes an observation."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.utils import force_list

from covey.core.bots import Experience
from covey.policies.mcts_module import OFFER, MCTSModule


class ShareExperience(ConnectorV2):
    """Holds what seated players learn, as RLlib merges and checkpoints a connector's state."""

    experience: Experience

    def __call__(self, *, batch: Any, **kwargs: Any) -> Any:
        return batch

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        return self.experience.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self.experience.set_state(state)

    def merge_states(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        return self.experience.merge(states)


class HandOverStates(ConnectorV2):
    """Gives each MCTSModule the States that the environment offers under `states=True`.

    They go past the batch, which would turn them into 32-bit tensors. The batch gets their numbers.
    """

    def __call__(self, *, rl_module: Any, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        offers: dict[str, list[tuple[Any, int]]] = defaultdict(list)
        for own in self.single_agent_episode_iterator(episodes):
            # Every agent gets the column: RLlib finds who acts from a batch's first one.
            self.add_batch_item(batch, OFFER, np.int64(len(offers[own.module_id])), own)
            if isinstance(module := rl_module[own.module_id], MCTSModule):
                seat = module.game.agents.index(own.agent_id)
                offers[own.module_id].append((own.get_infos(-1)["state"], seat))
        for policy, offered in offers.items():
            if offered:
                rl_module[policy].offer(offered)
        return batch


class Connectors:
    """An `env_to_module_connector` that puts covey's around the user's own, if any."""

    def __init__(
        self, users: Callable[..., Any] | None, blank: Experience | None, states: bool
    ) -> None:
        self.users: Any = getattr(users, "users", users)
        self.blank, self.states = blank, states
        self.leaves_data_alone: bool = self.users is None

    def __call__(self, env: Any, spaces: Any = None, device: Any = None) -> list[Any]:
        # ShareExperience goes first: RLlib pairs the states that it merges by their place.
        return [
            *([] if self.blank is None else [_share_experience(env, self.blank)]),
            *force_list(self.users and self.users(env, spaces, device)),
            *([HandOverStates()] if self.states else []),
        ]


def _share_experience(env: Any, blank: Experience) -> ShareExperience:
    games = [face.unwrapped.game for face in env.envs] if env is not None else []
    # An evaluation environment may seat another opponent, which has no use for it.
    games = [game for game in games if type(game.experience) is type(blank)]
    connector = ShareExperience()
    connector.experience = games[0].experience if games else copy.deepcopy(blank)
    for game in games:
        game.experience = connector.experience
    return connector
