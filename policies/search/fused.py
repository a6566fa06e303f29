"""The search's networks without torch, where they are small and covey's own.

Each is a copy of the weights at one moment, so a search makes its own before it starts.
"""

from typing import Any

import numpy as np
from torch import nn

from covey.core.jit import Array, unlocked_kernel
from covey.policies.networks.compiled import can_compile, compiled
from covey.policies.networks.dense import Dense, dense_of, is_untouched, stages_of
from covey.policies.search.networks import NORM_MARGIN, Dynamics, Predictor
from covey.policies.search.tree import index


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
        self._agents = [np.array(group.agents) for group in predictor.groups]

    def __call__(
        self, views: list[Array], legal: Array, rows: Array, present: Array, movers: Array
    ) -> tuple[Array, Array]:
        """As `Predictor.forward` for `rows` of `legal` (W, A, U, K), and 0 for the others.

        Only the logits of legal choices count.
        """
        source, count = self._source, len(rows)
        seen = [np.ascontiguousarray(v.reshape(-1, v[0, 0].size), np.float32) for v in views]
        features = [
            np.ascontiguousarray(network.features(own))
            for network, own in zip(self._networks, seen, strict=True)
        ]
        if self._context:
            self._add_context(self._context, features, count)
        logits, values = np.zeros(legal.shape, np.float32), np.empty(present.shape, np.float32)
        for number, group in enumerate(source.groups):
            network, own, agents = self._networks[number], features[number], self._agents[number]
            shape = count, len(own) // count, group.units, group.choices
            wanted = _wanted(legal, rows, agents, np.zeros(shape, np.bool_))
            found = network.logits(seen[number], own, wanted.reshape(len(own), -1))
            estimates = self._values[number].padded(own)
            found = np.ascontiguousarray(found).reshape(shape)
            _spread(found, estimates, rows, agents, movers, logits, values)
        return logits, _team_values(values, present, rows, self._members, len(legal))

    def _add_context(self, context: Dense, features: list[Array], count: int) -> None:
        pairs = [
            (own.reshape(count, -1, own.shape[1]), modelled)
            for own, modelled in zip(features, self._source.modelled, strict=True)
        ]
        known = [own for own, modelled in pairs if not modelled]
        added = context.padded(_mean(known[0] if len(known) == 1 else np.hstack(known)))
        for own, modelled in pairs:
            if modelled:
                _add_to_each(own, added)


# numpy is slow along short axes, and keeps other threads waiting meanwhile.


@unlocked_kernel
def _mean(features: Array) -> Array:
    """Of (n, agents, width), over the agents."""
    count, agents, width = features.shape
    mean, share = np.zeros((count, width), np.float32), np.float32(1 / agents)
    for row in range(index(count)):
        for agent in range(index(agents)):
            for unit in range(index(width)):
                mean[row, unit] += share * features[row, agent, unit]
    return mean


@unlocked_kernel
def _add_to_each(features: Array, added: Array) -> None:
    for row in range(index(len(features))):
        for agent in range(index(features.shape[1])):
            for unit in range(index(features.shape[2])):
                features[row, agent, unit] += added[row, unit]


@unlocked_kernel
def _wanted(legal: Array, rows: Array, agents: Array, out: Array) -> Array:
    """The open choices for each of a group's views (n, views, U, K). One view may serve all."""
    for i in range(index(len(rows))):
        for place in range(len(agents)):
            row, agent = index(rows[i]), index(agents[place])
            view = index(min(place, out.shape[1] - 1))
            for unit in range(index(out.shape[2])):
                for k in range(index(out.shape[3])):
                    out[i, view, unit, k] |= legal[row, agent, unit, k]
    return out


@unlocked_kernel
def _spread(
    found: Array,
    estimates: Array,
    rows: Array,
    agents: Array,
    movers: Array,
    logits: Array,
    values: Array,
) -> None:
    """Give each agent of a group what the network made of its view, or of the mover's."""
    views = found.shape[1]
    for i in range(len(rows)):
        for place in range(len(agents)):
            row, agent, view = index(rows[i]), index(agents[place]), min(place, views - 1)
            turn = 0 if views == len(agents) else (agents[place] - movers[i]) % len(agents)
            values[i, agent] = estimates[index(i * views + view), index(turn)]
            for unit in range(index(found.shape[2])):
                for k in range(index(found.shape[3])):
                    logits[row, agent, unit, k] = found[index(i), index(view), unit, k]


@unlocked_kernel
def _team_values(values: Array, present: Array, rows: Array, members: Array, count: int) -> Array:
    means = np.zeros((count, members.shape[1]), np.float32)
    for i in range(index(len(rows))):
        for team in range(index(members.shape[1])):
            total = size = np.float32(0)
            for agent in range(index(len(members))):
                weight = members[agent, team] * np.float32(present[i, agent])
                total, size = total + weight * values[i, agent], size + weight
            means[index(rows[i]), team] = total / max(size, np.float32(1))
    return means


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
