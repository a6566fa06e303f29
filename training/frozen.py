"""Trained policies as modules that play in someone else's training, and do not learn."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.game import Game
from covey.core.options import unknown
from covey.policies.compatibility import viewed_as
from covey.policies.mcts_module import MCTSModule
from covey.policies.networks.modules import GameModule, Weights
from covey.policies.spec import PlayerSpec
from covey.policies.trained_bots import playing_style

#: An export or checkpoint, alone or with a player's settings.
Frozen = str | os.PathLike[str] | tuple[str | os.PathLike[str], Mapping[str, Any]]


def frozen_spec(game: Game[Any], group_name: str, frozen: Frozen, masks: bool) -> RLModuleSpec:
    groups = {group.name: group for group in game.groups}
    if group_name not in groups:
        raise unknown("group of agents", group_name, groups)
    source, settings = frozen if isinstance(frozen, tuple) else (frozen, {})
    trained, group = PlayerSpec(Path(source), settings).loaded(game).source, groups[group_name]
    agents = {game.agents[agent] for agent in group.agents}
    able = [trained.modules[p] for p, plays in trained.agents.items() if agents <= set(plays)]
    if not able:
        raise ValueError(f"{source}: has no policy that plays {group_name}; choose another")
    module = able[0]
    model_config = {**module.model_config, "weights": Weights(module.get_state())}
    if isinstance(module, MCTSModule):
        search, temperature = playing_style(module, settings)
        style = {"search": search and dict(search), "temperature": temperature}
        model_config["mcts"] = model_config["mcts"] | style
        model_config["game"] = (game.source, viewed_as(trained.game, game).options.given())
    elif settings or not masks or not isinstance(module, GameModule):
        raise ValueError(
            f"{source}: without search, only a policy that configure chose can be frozen, with "
            "no settings and with masks=True"
        )
    elif module.observation_space["observation"].shape != group.observation_space.shape:
        raise ValueError(f"{source}: was trained on other observations; use its options")
    return RLModuleSpec(type(module), model_config=model_config)
