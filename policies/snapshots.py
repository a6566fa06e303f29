"""A learner's networks as they were at some time, as players."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.bots import Bot
from covey.core.game import Game
from covey.policies.mapping import agents_by_policy
from covey.policies.policy_set import PolicySet
from covey.policies.spec import PlayerSpec
from covey.policies.trained_bots import module_bots

#: Arrays by name, for each policy.
PolicyWeights = dict[str, dict[str, Any]]


def learns(config: Any, policy: str) -> bool:
    trained = config.policies_to_train
    return trained is None or (trained(policy, None) if callable(trained) else policy in trained)


def learning_teams(config: Any, game: Game[Any]) -> list[int]:
    """The teams of `game` that have an agent whose policy is trained."""
    agents = [
        a for p, own in agents_by_policy(config, game).items() if learns(config, p) for a in own
    ]
    return np.unique(game.team_of[np.isin(game.agents, agents)]).tolist()


class _LearnersCopy(PolicySet):
    """It observes and acts as each game says, as the learner does in each task of a curriculum."""

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        bots: list[Bot] = []
        for policy, module in self.modules.items():
            seats = game.seats[np.isin(game.agents, self.agents[policy])]
            bots += module_bots(module, game.full, seats.tolist(), settings)
        return bots


class Snapshots:
    """Builds modules like those of an EnvRunner, which share nothing with them."""

    def __init__(self, runner: Any, game: Game[Any]) -> None:
        self._game, self._agents = game, agents_by_policy(runner.config, game)
        self._specs = {}
        for policy in self._agents:
            spec = RLModuleSpec.from_module(runner.module[policy])
            fresh = {key: value for key, value in spec.model_config.items() if key != "weights"}
            self._specs[policy] = dataclasses.replace(spec, model_config=fresh)

    def frozen(self, weights: Mapping[str, Mapping[str, Any]]) -> PolicyWeights:
        """A copy, since on a CPU a module's state is a view of its parameters."""
        copy = {p: {k: np.array(v) for k, v in weights[p].items()} for p in self._agents}
        for own in copy.values():
            for array in own.values():
                array.flags.writeable = False
        return copy

    def player(
        self, weights: PolicyWeights, settings: Mapping[str, Any], name: str = "the learner"
    ) -> PlayerSpec:
        """A policy that `weights` lacks is untrained."""
        copy = _LearnersCopy(self._game, self._modules(weights), self._agents)
        return PlayerSpec(copy, settings, name)

    def export(self, weights: PolicyWeights) -> PolicySet:
        """As an export plays, which takes its way of observing into a game with other options."""
        return PolicySet(self._game, self._modules(weights), self._agents)

    def untrained(self) -> PolicyWeights:
        return {policy: module.get_state() for policy, module in self._modules({}).items()}

    def _modules(self, weights: PolicyWeights) -> dict[str, Any]:
        modules = {policy: spec.build().eval() for policy, spec in self._specs.items()}
        for policy, own in weights.items():
            modules[policy].set_state({key: array.copy() for key, array in own.items()})
        return modules
