"""A learner's networks as they were at some time, as players."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.bots import Bot
from covey.core.game import Game
from covey.policies.export import Trained
from covey.policies.mapping import agents_by_policy
from covey.policies.trained_bots import trained_bots

#: Arrays by name, for each policy.
Snapshot = dict[str, dict[str, Any]]


class Networks:
    """Builds modules like those of an EnvRunner, which share nothing with them."""

    def __init__(self, runner: Any, game: Game[Any]) -> None:
        if runner is None:
            raise ValueError(
                "covey's callbacks need the local runner; keep create_local_env_runner"
            )
        self.game, self._agents = game, agents_by_policy(runner.config, game)
        self._specs = {}
        for policy in self._agents:
            spec = RLModuleSpec.from_module(runner.module[policy])
            fresh = {key: value for key, value in spec.model_config.items() if key != "weights"}
            self._specs[policy] = dataclasses.replace(spec, model_config=fresh)

    def frozen(self, weights: Mapping[str, Mapping[str, Any]]) -> Snapshot:
        """A copy, since on a CPU a module's state is a view of its parameters."""
        snapshot = {p: {k: np.array(v) for k, v in weights[p].items()} for p in self._agents}
        for own in snapshot.values():
            for array in own.values():
                array.flags.writeable = False
        return snapshot

    def trained(self, snapshot: Snapshot | None) -> Trained:
        """None gives untrained networks."""
        modules = {policy: spec.build() for policy, spec in self._specs.items()}
        for policy, weights in (snapshot or {}).items():
            modules[policy].set_state({name: array.copy() for name, array in weights.items()})
        return Trained(self.game, modules, self._agents)

    def bots(
        self, snapshot: Snapshot | None, game: Game[Any], settings: Mapping[str, Any]
    ) -> list[Bot]:
        return trained_bots(self.trained(snapshot), game, settings)
