"""Trained modules in memory, with what they were trained on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.options import validate
from covey.envs.adapters.rllib import masked_space
from covey.policies.compatibility import require_shapes, viewed_as
from covey.policies.manifest import MadeBy
from covey.policies.mcts_module import require_search
from covey.policies.networks.modules import GameModule, has_central_critic
from covey.policies.networks.q_values import QModule
from covey.policies.observing import ObservingBot
from covey.policies.search.actor_critic import ActorCritic, Seats
from covey.policies.search.beam import as_beams, tree_settings
from covey.policies.search.exports import searching_bots
from covey.policies.trained_bots import PlayerSettings, module_bots, needs_state, playing_style


@dataclass
class PolicySet:
    """Modules by policy id, with the agents of `game` that each plays: a PlayerSource."""

    game: Game[Any]
    modules: dict[str, Any]
    agents: dict[str, list[str]]
    made_by: MadeBy | None = None
    #: The discount with which the values were learned, if it is known.
    gamma: float | None = None

    kind: ClassVar[str] = "trained"

    def identity(self) -> str:
        summed = hashlib.sha256()
        for module in self.modules.values():
            for _, weights in sorted(module.get_state().items()):
                summed.update(np.asarray(weights).tobytes())
        return summed.hexdigest()

    def searches(self, settings: Mapping[str, Any]) -> bool:
        given = {name: own for name, own in settings.items() if name in PlayerSettings.model_fields}
        styles = (playing_style(own, tree_settings(given)) for own in self.modules.values())
        return any(search is not None for search, _ in styles)

    def fitted(self, game: Game[Any]) -> dict[str, Any]:
        """The modules, for as many choices as `game` has if they score each choice by itself."""
        then, modules, fixed = self.game, dict(self.modules), set(range(len(self.game.groups)))
        here = {group.name: group for group in game.groups}
        if then.any_level:  # a side that it only met, as an exploiter does, need not fit
            played = (then.agents.index(agent) for own in self.agents.values() for agent in own)
            fixed = {int(then.group_of[agent]) for agent in played}
        for policy, module in self.modules.items() if then.any_level else ():
            own = {int(then.group_of[then.agents.index(agent)]) for agent in self.agents[policy]}
            group = here.get(then.groups[min(own)].name)
            if group and "choices" in group.network and "choices" in then.groups[min(own)].network:
                if type(module) in (GameModule, QModule) and "choices" in module.model_config:
                    modules[policy] = module.for_group(masked_space(group), group)
                if needs_state(module) or modules[policy] is not module:
                    fixed -= own
        require_shapes((then.groups[number] for number in fixed), game.groups)
        return modules

    def agents_of(self, policy: str, game: Game[Any]) -> list[int]:
        """A policy that played a whole group does so in `game`, however many agents that has."""
        then, names = self.game, set(self.agents[policy])
        whole = {g.name for g in then.groups if {then.agents[a] for a in g.agents} <= names}
        return [
            agent
            for group in game.groups
            for agent in group.agents
            if group.name in whole or game.agents[agent] in names
        ]

    def bots(self, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
        asked, settings = settings, tree_settings(settings)
        plain = [policy for policy, module in self.modules.items() if not needs_state(module)]
        searching = [p for p in plain if playing_style(self.modules[p], settings)[0] is not None]
        viewed = viewed_as(self.game, game, rewards=self.searches(settings))
        modules = self.fitted(viewed)
        bots: list[Bot] = []
        # In another form of the game, one agent may decide for all of these.
        seated = game if viewed.agents == game.full.agents else viewed
        seats = {p: seated.seats[self.agents_of(p, seated)].tolist() for p in modules}
        for policy in (policy for policy in modules if policy not in searching):
            bots += module_bots(modules[policy], viewed, seats[policy], settings)
        if agents := sorted(seat for policy in searching for seat in seats[policy]):
            bots += self._searching({p: modules[p] for p in searching}, viewed, agents, settings)
        bots = as_beams(bots, asked, by_default=bool(searching))
        if not bots or viewed is game.full:
            return bots
        for bot in bots:
            if isinstance(bot, ObservingBot):
                bot.takes_handed = False
        return game.full.adopt(bots)

    def _searching(
        self,
        modules: Mapping[str, Any],
        game: Game[Any],
        agents: list[int],
        settings: Mapping[str, Any],
    ) -> list[Bot]:
        """`agents` of the full `game`, by a search in which all `modules` take part."""
        require_search(game, learned=False)
        seats = []
        for policy, module in modules.items():
            if has_central_critic(self.modules[policy]):  # which `fitted` may have left out
                module = _with_critic_of(module, self.modules[policy])
            own = np.array(self.agents_of(policy, game), np.int64)
            groups = game.group_of[own]
            seats += [Seats(module, own[groups == group]) for group in np.unique(groups)]
        search = playing_style(module, settings)[0]
        assert search is not None
        given = validate(PlayerSettings, settings, "player setting").model_dump(exclude_none=True)
        stored = {} if self.gamma is None else {"gamma": self.gamma}
        networks = ActorCritic(game.planning_game or game, seats, self.game)
        return searching_bots(networks, agents, search, stored | given)


def _with_critic_of(module: Any, original: Any) -> Any:
    """A `module` that was fitted to another game, with the central critic of its `original`."""
    module.central = original.central
    module.model_config = module.model_config | {"central_critic": True}
    return module
