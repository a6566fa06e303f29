"""The RLModule for an agent whose units each score their own choices."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from torch import Tensor, nn

from covey.core.choices import CLAIMS, NOT_OFFERED, SLOT, STRIDE, ChoiceLayout
from covey.policies.networks.encoders import build_network, mask_logits
from covey.policies.networks.layers import Layers
from covey.policies.networks.modules import MaskedModule, load_given_weights


def has_unit_table(network: Any) -> bool:
    """Whether a `Group.network` is for a table with a row for each unit."""
    return bool(network.get("choices", {}).get("units"))


class UnitsModule(MaskedModule, ValueFunctionAPI):
    """One actor and one critic for all units.

    Given units' rows (n, width), it has logits and a value for each unit. Given agents' tables, as
    under RLlib's own runner, it has logits for the agent's actions and the sum of the values.
    """

    def setup(self) -> None:
        super().setup()
        space, settings = self.observation_space["observation"], self.model_config
        self.layout = ChoiceLayout(**settings["choices"])
        self.actor = build_network(space, self.layout.choices, settings)
        self.critic = None if settings.get("vf_share_layers") else build_network(space, 0, settings)
        self.value = Layers.of(settings).head(self.actor.width, 1, nn.Linear)
        load_given_weights(self)

    def unit_logits(self, rows: Tensor, legal: Tensor | None = None) -> Tensor:
        """(n, K), not masked. Given `legal`, the other choices' logits may be anything."""
        actor: Any = self.actor
        return actor.logits(rows, actor.features(rows), legal)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        seen, legal = batch[Columns.OBS]["observation"], batch[Columns.OBS]["action_mask"]
        logits = self.unit_logits(seen, legal) if seen.ndim == 2 else self._agent_logits(seen)
        return {Columns.ACTION_DIST_INPUTS: mask_logits(logits, legal)}

    def _agent_logits(self, tables: Tensor) -> Tensor:
        """An action's logit is the sum of those of the choices that make it up."""
        slots, actions = len(self.action_space.nvec), int(self.action_space.nvec[0])
        rows, owners = _unit_rows(tables)
        offered = rows[:, CLAIMS : self.layout.header] != NOT_OFFERED
        logits = mask_logits(self.unit_logits(rows), offered)
        parts = torch.arange(actions, device=rows.device) // rows[:, STRIDE, None].long()
        return (
            logits.new_zeros(len(tables) * slots, actions)
            .index_add(
                0, owners * slots + rows[:, SLOT].long(), logits.gather(1, parts % offered.shape[1])
            )
            .view(len(tables), -1)
        )

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        seen = batch[Columns.OBS]["observation"]
        rows, owners = (seen, None) if seen.ndim == 2 else _unit_rows(seen)
        values = self.value((self.critic or self.actor).features(rows)).squeeze(-1)
        return (
            values if owners is None else values.new_zeros(len(seen)).index_add(0, owners, values)
        )


def _unit_rows(tables: Tensor) -> tuple[Tensor, Tensor]:
    owners, numbers = torch.nonzero(tables[:, :, STRIDE], as_tuple=True)
    return tables[owners, numbers], owners
