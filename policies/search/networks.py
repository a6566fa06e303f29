"""The networks that guide a search: a predictor for true rules, and a model that learns them.

Both work on all A agents of a full game. Tensors are (n, agents, ...), and lists run over groups.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from covey.core.game import Game
from covey.policies.networks.encoders import build_network
from covey.policies.networks.layers import Layers, LayerStyle, quiet_linear

NORM_MARGIN = 1e-5


class Prediction(NamedTuple):
    logits: Tensor  # (n, A, U, K)
    value: Tensor  # (n, T)


class Predictor(nn.Module):
    """A prior for each agent, shared within its group, and a value for each team.

    A team's value is the mean of its agents' estimates. The prior of a `modelled` group is a model
    of an opponent. It also gets what the others see, so it can tell how it is met.

    With `by_mover`, for one group that takes turns, it is given only the view of the agent to move,
    and estimates every agent's value from that.
    """

    def __init__(
        self,
        game: Game[Any],
        modelled: Collection[str],
        settings: Mapping[str, Any],
        by_mover: bool = False,
    ) -> None:
        super().__init__()
        self.by_mover = by_mover
        self.groups, self.units, self.choices = game.groups, game.units, game.choices
        self.networks = nn.ModuleList(
            build_network(g.observation_space, g.units * g.choices, {**settings, **g.network})
            for g in game.groups
        )
        self.width: int = self.networks[0].width  # type: ignore[assignment]
        estimates = len(game.agents) if by_mover else 1
        self.values = nn.ModuleList(
            Layers.of(settings).head(self.width, estimates) for _ in game.groups
        )
        self.modelled = [group.name in modelled for group in game.groups]
        self.context = nn.Linear(self.width, self.width) if any(self.modelled) else None
        order = np.argsort([agent for group in game.groups for agent in group.agents])
        self._order = None if (np.diff(order) > 0).all() else order.tolist()
        members = torch.from_numpy(game.team_of[:, None] == np.arange(len(game.teams)))
        self.members: Tensor  # (A, T)
        self.register_buffer("members", members.float(), persistent=False)

    def by_agent(self, by_group: list[Tensor]) -> Tensor:
        joined = torch.cat(by_group, dim=1)
        return joined if self._order is None else joined[:, self._order]

    def as_choices(self, by_group: list[Tensor]) -> Tensor:
        """Each group's flat outputs as (n, A, U, K)."""
        shaped = []
        for group, flat in zip(self.groups, by_group, strict=True):
            own = flat.reshape(-1, len(group.agents), group.units, group.choices)
            padding = (0, self.choices - group.choices, 0, self.units - group.units)
            shaped.append(functional.pad(own, padding) if any(padding) else own)
        return self.by_agent(shaped)

    def team_mean(self, by_agent: Tensor, present: Tensor) -> Tensor:
        """(n, A) to (n, T), over the agents that are `present`. 0 for a team with none."""
        return (by_agent * present) @ self.members / (present @ self.members).clamp(min=1)

    def features(self, views: list[Tensor]) -> list[Tensor]:
        networks: Any = self.networks
        found = [
            network.features(view.flatten(0, 1)).unflatten(0, view.shape[:2])
            for network, view in zip(networks, views, strict=True)
        ]
        if self.context is None:
            return found
        known = [own for own, other in zip(found, self.modelled, strict=True) if not other]
        context = self.context(torch.cat(known, dim=1).mean(dim=1, keepdim=True))
        return [f + context if other else f for f, other in zip(found, self.modelled, strict=True)]

    def predict(self, views: list[Tensor], features: list[Tensor], present: Tensor) -> Prediction:
        networks: Any = self.networks
        logits = [
            network.logits(view.flatten(0, 1), own.flatten(0, 1))
            for network, view, own in zip(networks, views, features, strict=True)
        ]
        values = [head(own)[..., 0] for head, own in zip(self.values, features, strict=True)]
        return Prediction(self.as_choices(logits), self.team_mean(self.by_agent(values), present))

    def forward(self, views: list[Tensor], present: Tensor, movers: Tensor) -> Prediction:
        features = self.features(views)
        if not self.by_mover:
            return self.predict(views, features, present)
        network: Any = self.networks[0]
        own, (count, agents) = features[0][:, 0], present.shape
        logits = network.logits(views[0][:, 0], own).view(count, 1, self.units, self.choices)
        # The estimates start with the mover's own, so what is learned holds for every seat.
        places = (torch.arange(agents, device=movers.device) - movers[:, None]) % agents
        values = self.values[0](own).gather(1, places)
        return Prediction(logits.expand(-1, agents, -1, -1), self.team_mean(values, present))


class Imagined(NamedTuple):
    latent: list[Tensor]
    logits: Tensor  # (n, A, U, K)
    legality: Tensor  # (n, A, U, K) logits
    value: Tensor  # (n, T)
    reward: Tensor  # (n, T)


class Dynamics(nn.Module):
    """MuZero's learned rules: a latent vector for each agent, moved by its own action and, through
    their mean, by everyone's."""

    def __init__(self, game: Game[Any], width: int) -> None:
        super().__init__()
        groups = self.groups = game.groups
        actions = [group.units * group.choices for group in groups]
        self.glances = nn.ModuleList(
            nn.Linear(math.prod(group.observation_space.shape), width) for group in groups
        )
        self.deeds = nn.ModuleList(nn.Linear(count, width, bias=False) for count in actions)
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in groups)
        self.shared = nn.Linear(width * len(groups), width, bias=False)
        self.onward = nn.ModuleList(
            nn.Sequential(LayerStyle().mlp(width, [width]), nn.Linear(width, width)) for _ in groups
        )
        self.heads = nn.ModuleList(quiet_linear(width, 2 * count + 2) for count in actions)

    def represent(self, views: list[Tensor], features: list[Tensor]) -> list[Tensor]:
        return [
            _normalized(own + glance(view.flatten(2).float()))
            for own, glance, view in zip(features, self.glances, views, strict=True)
        ]

    def forward(self, predictor: Predictor, latent: list[Tensor], actions: Tensor) -> Imagined:
        """`actions` is (n, A, U)."""
        acted = []
        for number, group in enumerate(self.groups):
            chosen = functional.one_hot(actions[:, group.agents, : group.units], group.choices)
            deed = self.deeds[number](chosen.flatten(2).float())
            acted.append(functional.relu(self.own[number](latent[number]) + deed))
        news = self.shared(torch.cat([own.mean(dim=1, keepdim=True) for own in acted], dim=2))
        after = [
            _normalized(before + onward(own + news))
            for before, onward, own in zip(latent, self.onward, acted, strict=True)
        ]
        outputs = [head(own) for head, own in zip(self.heads, after, strict=True)]
        logits, legality = zip(*(out[..., 2:].chunk(2, dim=2) for out in outputs), strict=True)
        scalars = predictor.by_agent([out[..., :2] for out in outputs])
        value, reward = (scalars.transpose(1, 2) @ predictor.members).unbind(dim=1)
        sizes = predictor.members.sum(dim=0)
        return Imagined(
            after,
            predictor.as_choices(list(logits)),
            predictor.as_choices(list(legality)),
            value / sizes,
            reward / sizes,
        )


def _normalized(latent: Tensor) -> Tensor:
    """Keeps a latent in one range however deep the search goes."""
    return functional.layer_norm(latent, latent.shape[-1:], eps=NORM_MARGIN)
