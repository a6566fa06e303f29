"""The search's networks without torch, where they are small and covey's own.

Each is a copy of the weights at one moment, so a search makes its own before it starts.
"""

from typing import Any

import numpy as np
from torch import nn

from covey.core.jit import Array
from covey.policies.networks.compiled import can_compile, compiled
from covey.policies.networks.dense import dense_of, is_untouched, stages_of
from covey.policies.search.networks import NORM_MARGIN, Dynamics, Predictor


class FusedPredictor:
    @classmethod
    def of(cls, predictor: Predictor) -> "FusedPredictor | None":
        """None unless it would compute just what `predictor` does."""
        fits = (
            type(predictor) is Predictor
            and is_untouched(predictor)
            and all(map(can_compile, predictor.networks))
            and all(stages_of(own) for own in (*predictor.values, predictor.context) if own)
        )
        return cls(predictor) if fits else None

    def __init__(self, predictor: Predictor) -> None:
        self._source, self._members = predictor, predictor.members.numpy()
        self._networks = [compiled(network) for network in predictor.networks]
        self._values = [dense_of(head) for head in predictor.values]
        self._context = predictor.context and dense_of(predictor.context)
        self._places = [_as_index(group.agents) for group in predictor.groups]

    def __call__(
        self, views: list[Array], legal: Array, present: Array, movers: Array
    ) -> tuple[Array, Array]:
        """As `Predictor.forward`, but that only the logits of `legal` (n, A, U, K) count."""
        source, (count, agents) = self._source, present.shape
        seen = [np.ascontiguousarray(v.reshape(-1, v[0, 0].size), np.float32) for v in views]
        features = [own.features(rows) for own, rows in zip(self._networks, seen, strict=True)]
        features = self._with_context(features, count)
        logits, values = np.zeros(legal.shape, np.float32), np.empty(present.shape, np.float32)
        for number, group in enumerate(source.groups):
            at = slice(None), self._places[number], slice(group.units), slice(group.choices)
            wanted = legal.any(axis=1) if source.by_mover else legal[at]
            wanted = np.ascontiguousarray(wanted).reshape(len(seen[number]), -1)
            own = self._networks[number].logits(seen[number], features[number], wanted)
            logits[at] = own.reshape(count, -1, group.units, group.choices)
            values[at[:2]] = self._values[number](features[number]).reshape(count, -1)
        if source.by_mover:
            values = np.take_along_axis(values, (np.arange(agents) - movers[:, None]) % agents, 1)
        weights = present.astype(np.float32)
        return logits, (values * weights) @ self._members / np.maximum(weights @ self._members, 1)

    def _with_context(self, features: list[Array], count: int) -> list[Array]:
        if not self._context:
            return features
        pairs = [*zip(features, self._source.modelled, strict=True)]
        known = [own.reshape(count, -1, own.shape[1]) for own, other in pairs if not other]
        total: Any = sum(np.ones(own.shape[1], np.float32) @ own for own in known)
        context = self._context(total / np.float32(sum(own.shape[1] for own in known)))[:, None]
        return [
            (own.reshape(count, -1, own.shape[1]) + context).reshape(own.shape) if other else own
            for own, other in pairs
        ]


def _as_index(agents: tuple[int, ...]) -> Any:
    """A slice where it can be, which numpy takes without a copy."""
    in_a_row = agents == tuple(range(agents[0], agents[-1] + 1))
    return slice(agents[0], agents[-1] + 1) if in_a_row else list(agents)


class FusedDynamics:
    @classmethod
    def of(cls, dynamics: Dynamics, predictor: Predictor) -> "FusedDynamics | None":
        parts: list[nn.Module] = [*dynamics.own, *dynamics.deeds, *dynamics.onward, *dynamics.heads]
        fits = (type(dynamics), type(predictor)) == (Dynamics, Predictor) and is_untouched(dynamics)
        return (
            cls(dynamics, predictor)
            if fits and all(map(stages_of, [*parts, dynamics.shared]))
            else None
        )

    def __init__(self, dynamics: Any, predictor: Predictor) -> None:
        self._groups, self._shape = dynamics.groups, (predictor.units, predictor.choices)
        self._shares = (predictor.members / predictor.members.sum(dim=0)).numpy()
        self._deeds = [layer.weight.detach().numpy().T.copy() for layer in dynamics.deeds]
        self._own, self._onward, self._heads = (
            [*map(dense_of, own)] for own in (dynamics.own, dynamics.onward, dynamics.heads)
        )
        self._shared = dense_of(dynamics.shared)

    def __call__(self, latent: tuple[Array, ...], actions: Array) -> tuple[Any, ...]:
        """As `Dynamics.forward`."""
        count, agents = actions.shape[:2]
        acted = []
        for group, before, own, deeds in zip(
            self._groups, latent, self._own, self._deeds, strict=True
        ):
            chosen = actions[:, group.agents, : group.units] + group.choices * np.arange(
                group.units
            )
            hidden = own(before.reshape(-1, before.shape[2])).reshape(before.shape)
            acted.append(np.maximum(hidden + deeds[chosen].sum(axis=2), 0))
        news = self._shared(np.concatenate([own.mean(axis=1) for own in acted], axis=1))[:, None]
        after, scalars = [], np.empty((2, count, agents), np.float32)
        choices = np.zeros((2, count, agents, *self._shape), np.float32)
        for number, group in enumerate(self._groups):
            flat = latent[number].reshape(-1, news.shape[2])
            flat = flat + self._onward[number]((acted[number] + news).reshape(flat.shape))
            flat -= flat.mean(axis=1, keepdims=True)
            flat /= np.sqrt(
                np.einsum("ij,ij->i", flat, flat)[:, None] / flat.shape[1] + NORM_MARGIN
            )
            after.append(flat.reshape(latent[number].shape))
            out, at = self._heads[number](flat), _as_index(group.agents)
            scalars[:, :, at] = out[:, :2].T.reshape(2, count, -1)
            halves = out[:, 2:].reshape(count, -1, 2, group.units, group.choices)
            choices[:, :, at, : group.units, : group.choices] = np.moveaxis(halves, 2, 0)
        return after, *choices, *(scalars @ self._shares)
