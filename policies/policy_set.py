"""Trained modules in memory, with what they were trained on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.policies.compatibility import viewed_as
from covey.policies.manifest import MadeBy
from covey.policies.observing import ObservingBot
from covey.policies.trained_bots import module_bots, needs_state


@dataclass
class PolicySet:
    """Modules by policy id, with the agents of `game` that each plays: a PlayerSource."""

    game: Game[Any]
    modules: dict[str, Any]
    agents: dict[str, list[str]]
    made_by: MadeBy | None = None

    kind: ClassVar[str] = "trained"

    def identity(self) -> str:
        summed = hashlib.sha256()
        for module in self.modules.values():
            for _, weights in sorted(module.get_state().items()):
                summed.update(np.asarray(weights).tobytes())
        return summed.hexdigest()

    def searches(self, settings: Mapping[str, Any]) -> bool:
        search = settings.get("search")
        return any(map(needs_state, self.modules.values())) if search is None else bool(search)

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        viewed, then = viewed_as(self.game, game), self.game
        bots: list[Bot] = []
        # In another form of the game, one agent may decide for all of these.
        seated = game if viewed.agents == game.full.agents else viewed
        for policy, module in self.modules.items():
            names = set(self.agents[policy])
            # A policy that played a whole group does so here too, however many agents that has.
            whole = {g.name for g in then.groups if {then.agents[a] for a in g.agents} <= names}
            seats = [
                int(seated.seats[agent])
                for group in seated.groups
                for agent in group.agents
                if group.name in whole or seated.agents[agent] in names
            ]
            bots += module_bots(module, viewed, seats, settings)
        if not bots or viewed is game.full:
            return bots
        for bot in bots:
            if isinstance(bot, ObservingBot):
                bot.takes_handed = False
        return game.full.adopt(bots)
