"""Any trained module as bots, with a player's settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.options import Options, validate
from covey.policies.network_bot import NetworkBot, PriorBot, usual_temperature
from covey.policies.networks.units import UnitsModule
from covey.policies.search.settings import MODEL_SETTINGS, SearchSettings
from covey.policies.units_bot import UnitsBot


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
    win_reward: float | None = None
    leaves: int | None = None
    threads: int | None = None
    #: The discount by which a search adds up rewards and values.
    gamma: float | None = Field(None, ge=0, le=1)
    #: The built-in player by which a search expects other teams to play.
    opponent: str | None = Field(None, min_length=1)
    #: Play a game other than the one that it learned, if the shapes fit.
    any_game: bool = False


def needs_state(module: Any) -> bool:
    """Whether a module, or its class, acts on a game's State and not on observations.

    Such a module gives runners `choose` and `offer`, and players `in_game`, `bots` and `prior`.
    """
    return getattr(module, "needs_state", False)


def searches_by_default(module: Any) -> bool:
    return needs_state(module) and module.settings.plays_by_search


def playing_style(module: Any, settings: Mapping[str, Any]) -> tuple[SearchSettings | None, float]:
    """The search, if any, and the temperature with which `module` plays under `settings`."""
    given = validate(PlayerSettings, settings, "player setting")
    changes = given.model_dump(exclude_none=True, exclude={"any_game", "temperature", "search"})
    searches = given.search or (given.search is None and (changes or searches_by_default(module)))
    if changes and not searches:
        raise ValueError(f"the setting {next(iter(changes))!r} is for a player that searches")
    if needs_state(module):
        usual, search = module.settings.temperature, module.search or SearchSettings()
    else:
        usual, search = usual_temperature(module), SearchSettings()
    changes = {name: value for name, value in changes.items() if name not in MODEL_SETTINGS}
    temperature = usual if given.temperature is None else given.temperature
    return search.changed(**changes) if searches else None, temperature


def temperature_without_search(module: Any, settings: Mapping[str, Any], where: str) -> float:
    """For a place `where` a policy that was trained without search cannot have it."""
    search, temperature = playing_style(module, settings)
    if search is not None:
        raise ValueError(f"{where} cannot search with this policy; leave out search's settings")
    return temperature


def module_bots(
    module: Any, game: Game[Any], seats: Sequence[int], settings: Mapping[str, Any]
) -> list[Bot]:
    """`module` in `seats` of the full `game`. Make them again once its weights have changed."""
    search, temperature = playing_style(module, settings)
    if not len(seats):
        return []
    if needs_state(module):
        module = module.in_game(game)
    else:
        temperature_without_search(module, settings, "a copy of the learner")
    if search is not None:
        module.require_search()
        model = {name: settings.get(name) for name in MODEL_SETTINGS}
        return module.bots(seats, search, temperature, **model)
    kind: Any = PriorBot if needs_state(module) else NetworkBot
    kind, groups = UnitsBot if isinstance(module, UnitsModule) else kind, game.group_of[list(seats)]
    return [
        kind(game, np.array(seats)[groups == group].tolist(), module, temperature)
        for group in np.unique(groups)
    ]
