"""The RLModule that `configure` gives to PPO."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from covey.policies.networks.distributions import UnitCategorical
from covey.policies.networks.encoders import build_network, mask_logits
from covey.policies.networks.layers import Layers


def count_logits(action_space: spaces.Space[Any]) -> int:
    if isinstance(action_space, spaces.Discrete):
        return int(action_space.n)
    if isinstance(action_space, spaces.MultiDiscrete):
        return int(np.sum(action_space.nvec))
    if isinstance(action_space, spaces.Box):
        return 2 * action_space.shape[0]  # means, and then the logarithms of deviations
    raise ValueError(f"covey's networks cannot choose from {action_space}")


@dataclass(frozen=True, repr=False, eq=False)
class Weights:
    """For `model_config["weights"]`. Not a dict, which Tune would walk and log in every result."""

    arrays: dict[str, Any]


def load_given_weights(module: TorchRLModule) -> None:
    """Weights in the config reach every runner, wherever it is, with no file."""
    if weights := module.model_config.get("weights"):
        require_same_layers(module, weights.arrays)
        module.set_state(weights.arrays)


def require_same_layers(module: TorchRLModule, weights: Mapping[str, Any]) -> None:
    """RLlib would load the layers that match, and leave the others as they are."""
    if odd := module.state_dict().keys() ^ weights.keys():
        raise ValueError(
            f"the weights are of another network (they differ in {min(odd)!r}); use the "
            "model_config that really shaped them"
        )


class MaskedModule(TorchRLModule):
    """For the observations of `masks=True`: dicts of "observation" and "action_mask"."""

    def setup(self) -> None:
        if not isinstance(self.observation_space, spaces.Dict):
            raise ValueError(f"{type(self).__name__} needs masks; set masks=True in env_config")
        if self.model_config.get("use_lstm"):
            raise ValueError(f"{type(self).__name__} has no memory; leave use_lstm off")
        if isinstance(self.action_space, spaces.MultiDiscrete):
            choices = int(self.action_space.nvec[0])
            self.action_dist_cls = UnitCategorical.get_partial_dist_cls(choices=choices)

    def set_state(self, state: dict[str, Any]) -> None:
        require_same_layers(self, state)
        super().set_state(state)


class GameModule(MaskedModule, ValueFunctionAPI):
    """An actor and a critic that never choose an illegal action.

    docs/training.md lists the keys of its `model_config`. A `temperature` there is the default
    with which its export plays.
    """

    def setup(self) -> None:
        super().setup()
        space, settings = self.observation_space["observation"], self.model_config
        self.actor = build_network(space, count_logits(self.action_space), settings)
        self.critic = None if settings.get("vf_share_layers") else build_network(space, 0, settings)
        self.value = Layers.of(settings).head(self.actor.width, 1, nn.Linear)
        load_given_weights(self)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTION_DIST_INPUTS: self._act(batch)[0]}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        logits, features = self._act(batch)
        shared = {Columns.EMBEDDINGS: features} if self.critic is None else {}
        return {Columns.ACTION_DIST_INPUTS: logits, **shared}

    def _act(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        seen = batch[Columns.OBS]
        features = self.actor.features(seen["observation"])
        logits = self.actor.logits(seen["observation"], features)
        if isinstance(self.action_space, spaces.Box):
            # A mean beyond the range would be clipped whatever the noise, and learn no more.
            means, spreads = logits.tanh().chunk(2, dim=1)
            return torch.cat([means, 2 * spreads - 1], dim=1), features
        return mask_logits(logits, seen["action_mask"]), features

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        if embeddings is None:
            embeddings = (self.critic or self.actor).features(batch[Columns.OBS]["observation"])
        return self.value(embeddings).squeeze(-1)
