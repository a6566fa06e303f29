"""Sharing what seated players learn (the adaptive attacker's statistics) across runners."""

import copy
from collections.abc import Callable
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.utils import force_list

from covey.envs.bots import Experience


class ShareExperience(ConnectorV2):
    """Changes no data. RLlib merges, broadcasts and checkpoints a connector's state."""

    experience: Experience

    def __call__(self, *, batch: Any, **kwargs: Any) -> Any:
        return batch

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        return self.experience.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self.experience.set_state(state)

    def merge_states(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        return self.experience.merge(states)


class WithSharedExperience:
    """An `env_to_module_connector` that puts `ShareExperience` before the user's own, if any."""

    def __init__(self, blank: Experience, users: Callable[..., Any] | None) -> None:
        self.blank = blank
        self.users: Any = getattr(users, "users", users)
        self.leaves_data_alone: bool = self.users is None

    def __call__(self, env: Any, spaces: Any = None, device: Any = None) -> list[Any]:
        games = [face.unwrapped.game for face in env.envs] if env is not None else []
        # An evaluation environment may seat another attacker, with nothing to share.
        games = [game for game in games if game.experience is not None]
        connector = ShareExperience()
        connector.experience = games[0].experience if games else copy.deepcopy(self.blank)
        for game in games:
            game.experience = connector.experience
        # First, because RLlib pairs the states that it merges with connectors by position.
        return [connector, *force_list(self.users and self.users(env, spaces, device))]
