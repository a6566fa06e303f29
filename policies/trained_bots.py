"""Trained modules as bots in a given game, with a player's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.options import Options, validate
from covey.envs.registry import make_game
from covey.policies.export import Trained, read_trained
from covey.policies.mcts_module import MCTSModule
from covey.policies.network_bot import NetworkBot
from covey.policies.search.settings import SearchSettings


class PlayerSettings(Options):
    """None keeps what the policy was exported with."""

    temperature: float | None = Field(None, ge=0)
    search: bool | None = None
    simulations: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)
    root: str | None = None
    c_init: float | None = None
    prior_temperature: float | None = None
    reuse_subtree: bool | None = None


def read_for(path: Path, game: Game[Any]) -> Trained:
    trained = read_trained(path)
    if trained.game.fingerprint != game.fingerprint:
        raise ValueError(
            f"{path}: was trained on {trained.game.fingerprint}, but this is "
            f"{game.fingerprint}; use the options that it was trained with"
        )
    return trained


def playing_style(module: Any, settings: Mapping[str, Any]) -> tuple[SearchSettings | None, float]:
    """The search, if any, and the temperature with which `module` plays under `settings`."""
    changes = validate(PlayerSettings, settings, "player setting").model_dump(exclude_none=True)
    searches = isinstance(module, MCTSModule)
    usual = module.settings.temperature if searches else module.model_config.get("temperature", 1)
    temperature = changes.pop("temperature", usual)
    if not changes.pop("search", searches):
        if changes:
            raise ValueError(f"the setting {next(iter(changes))!r} is for a player that searches")
        return None, temperature
    if not searches:
        raise ValueError("search=True needs a policy that was trained by MCTSConfig")
    return (module.search or SearchSettings()).changed(**changes), temperature


def viewed_as(trained: Trained, game: Game[Any]) -> Game[Any]:
    """The full `game`, with the observations and any wrapper that `trained` had in training."""
    viewed, then = game.full, trained.game.full
    if view := {name: getattr(then.options, name) for name in then.view_options}:
        known = type(then.options).model_fields
        shared = {name: value for name, value in viewed.options.given().items() if name in known}
        viewed = make_game(then.source, **(shared | view)).full
    shapes = {group.name: group.observation_space.shape for group in viewed.groups}
    for group in trained.game.groups:
        if (shape := shapes.get(group.name)) not in (None, group.observation_space.shape):
            raise ValueError(
                f"the player observes arrays of shape {group.observation_space.shape}, but here "
                f"they have shape {shape}; use a map of the size that it was trained on"
            )
    return viewed


def trained_bots(trained: Trained, game: Game[Any], settings: Mapping[str, Any]) -> list[Bot]:
    viewed = viewed_as(trained, game)
    bots: list[Bot] = []
    for policy, module in trained.modules.items():
        search, temperature = playing_style(module, settings)
        names, then = set(trained.agents[policy]), trained.game
        whole = {g.name for g in then.groups if {then.agents[a] for a in g.agents} <= names}
        # A policy that played a whole group does so here too, however many agents that has.
        by_group = [
            [int(game.seats[a]) for a in g.agents if g.name in whole or game.agents[a] in names]
            for g in game.groups
        ]
        if isinstance(module, MCTSModule):
            seats = [seat for own in by_group for seat in own]
            bots += module.in_game(viewed).bots(seats, search, temperature)
        else:
            bots += [NetworkBot(viewed, own, module, temperature) for own in by_group if own]
    return game.full.adopt(bots) if bots else []
