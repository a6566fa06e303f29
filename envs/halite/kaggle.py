"""Kaggle's configurations, observations and actions, to and from one world of a State."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import Field
from pydantic.alias_generators import to_camel

from covey.core.game import ACTING, TERMINATED, Game
from covey.core.jit import Array
from covey.core.options import short_repr, validate
from covey.envs.halite.game import ID, Halite
from covey.envs.halite.options import MAX_STEPS, HaliteOptions, Settings
from covey.envs.halite.state import FAULT_NAMES, ORDER_NAMES, SPAWN, State, id_text, place

__all__ = [
    "actions_from",
    "actions_to",
    "configuration",
    "game_for",
    "observation",
    "rewards",
    "state_from",
    "statuses",
]

#: The seconds beyond `act_timeout` that a submission has for a whole game.
OVERAGE_SECONDS = 60

_ORDERS = {name: order for order, name in enumerate(ORDER_NAMES) if name}
_WORDS = {*_ORDERS, "SPAWN"}

_Id = Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,4})-[1-9][0-9]{0,3}$")]
_Cell = Annotated[int, Field(ge=0, lt=2**15)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Observation(pydantic.BaseModel):
    halite: list[_Amount]
    players: list[tuple[_Amount, dict[_Id, _Cell], dict[_Id, tuple[_Cell, _Amount]]]]
    step: int = Field(0, ge=0, lt=MAX_STEPS)


def halite_of(game: Game[Any]) -> Halite:
    """The rules under `game`, whose States are `game.full_state(state)`."""
    if not isinstance(game.full, Halite):
        raise ValueError(f"Kaggle's formats are for {ID}, not {game.id}")
    return game.full


def game_for(configuration: Mapping[str, Any], players: int = 4) -> Halite:
    """The game that a Kaggle configuration describes. Keys that are not rules are passed over."""
    given = {name: configuration.get(to_camel(name)) for name in Settings.model_fields}
    options = {name: value for name, value in given.items() if value is not None}
    return Halite(validate(HaliteOptions, options | {"players": players}, "setting"))


def configuration(game: Halite, state: State, world: int = 0) -> dict[str, Any]:
    settings = {name: getattr(game.options, name) for name in Settings.model_fields}
    settings["random_seed"] = state.counts["seed"][world].item()
    return {to_camel(name): _plain(value) for name, value in settings.items()}


def observation(
    state: State, world: int = 0, player: int = 0, overage: float = OVERAGE_SECONDS
) -> dict[str, Any]:
    """What Kaggle shows `player`. Only "player" and the time left differ between seats."""
    step, ships, yards, _ = state.counts[world].item()
    players: list[Any] = [[_plain(bank), {}, {}] for bank in state.players["bank"][world].tolist()]
    for id, cell, owner in state.yards[world, :yards].tolist():
        players[owner][1][id_text(id)] = cell
    for cargo, id, cell, owner, _ in state.ships[world, :ships].tolist():
        players[owner][2][id_text(id)] = [cell, _plain(cargo)]
    halite = state.halite[world].tolist()
    return {
        "remainingOverageTime": overage,
        "step": step,
        "player": player,
        "halite": halite if step else list(map(_plain, halite)),
        "players": players,
    }


def state_from(game: Halite, seen: Mapping[str, Any]) -> State:
    """A State of one world from a Kaggle observation, to be stepped, observed or drawn.

    An observation does not say when a player was eliminated, so that is taken to be just now.
    """
    try:
        parts = _Observation.model_validate(seen)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = "/".join(map(str, first["loc"]))[:80]
        raise ValueError(f"not a Halite observation ({where}: {first['msg']})") from None
    options, cells = game.options, game.units
    if len(parts.halite) != cells or len(parts.players) != options.players:
        raise ValueError(
            f"the observation has {len(parts.halite)} cells and {len(parts.players)} players, "
            f"but the game has {cells} and {options.players}; use its configuration"
        )
    state = game.allocate(1)
    _, all_yards, all_ships = zip(*parts.players, strict=True)
    fits = max(sum(map(len, all_yards)), sum(map(len, all_ships))) <= cells
    if fits:
        place(state, 0, parts.step, np.array(parts.halite), parts.players)
    if not fits or not game._valid(state):
        raise ValueError("the observation has units off the board or on top of each other")
    state.counts["seed"] = options.random_seed or 0
    state.halite[0, state.yards["cell"][0, : state.counts["yards"][0]]] = 0
    for owner, (bank, yards, ships) in enumerate(parts.players):
        alive = ships or (yards and bank >= options.spawn_cost)
        state.status[0, owner] = ACTING if alive else TERMINATED
        state.players["score"][0, owner] = bank if alive else parts.step - options.episode_steps - 1
    walkover = options.players > 1 and (state.status == ACTING).sum() < 2
    if walkover or parts.step >= max(options.episode_steps - 1, 1):
        state.status[0] = TERMINATED
    return state


def action_fault(action: Any) -> str | None:
    """Why Kaggle would call `action` INVALID, or None. Anything but a dict means no orders."""
    for unit, word in action.items() if isinstance(action, dict) else ():
        if not (isinstance(word, str) and word in _WORDS):
            known = ", ".join(sorted(_WORDS))
            return f"{short_repr(word)} for {short_repr(unit)} is not one of {known}"
    return None


def actions_from(game: Halite, state: State, world: int, answers: Sequence[Any]) -> Array:
    """Every seat's Kaggle action as covey's actions (P, C), for the coming step.

    As on Kaggle, unknown ids and orders for the wrong kind of unit are passed over, and a seat
    with an `action_fault` forfeits: that is marked in `state`.
    """
    if len(answers) != len(game.agents):
        raise ValueError(f"give one action for each of the {len(game.agents)} players")
    given: list[dict[Any, Any]] = []
    for player, answer in enumerate(answers):
        if fault := action_fault(answer):
            game.forfeit(state, world, player, "INVALID")
        given.append(answer if isinstance(answer, dict) and not fault else {})
    actions = np.zeros((len(answers), game.units), np.int64)
    _, ships, yards, _ = state.counts[world].item()
    for _, id, cell, owner, _ in state.ships[world, :ships].tolist():
        if order := _ORDERS.get(given[owner].get(id_text(id), "")):
            actions[owner, cell] = order
    for id, cell, owner in state.yards[world, :yards].tolist():
        if given[owner].get(id_text(id)) == "SPAWN":
            actions[owner, cell] += SPAWN
    return actions


def actions_to(state: State, world: int, actions: Array) -> list[dict[str, str]]:
    """covey's `actions` (P, C) for the coming step, as every seat's Kaggle action."""
    answers: list[dict[str, str]] = [{} for _ in actions]
    _, ships, yards, _ = state.counts[world].item()
    for _, id, cell, owner, _ in state.ships[world, :ships].tolist():
        if word := ORDER_NAMES[actions[owner, cell] % SPAWN]:
            answers[owner][id_text(id)] = word
    for id, cell, owner in state.yards[world, :yards].tolist():
        if actions[owner, cell] >= SPAWN:
            answers[owner][id_text(id)] = "SPAWN"
    return answers


def statuses(state: State, world: int = 0) -> list[str]:
    pairs = zip(state.players["fault"][world].tolist(), state.status[world].tolist(), strict=True)
    return ["ACTIVE" if now == ACTING else FAULT_NAMES[fault] or "DONE" for fault, now in pairs]


def rewards(state: State, world: int = 0) -> list[float | None]:
    """None for a player that has forfeited."""
    pairs = zip(state.players["score"][world].tolist(), statuses(state, world), strict=True)
    return [None if status in FAULT_NAMES else _plain(score) for score, status in pairs]


def _plain(value: Any) -> Any:
    """Whole amounts are ints on Kaggle, and submissions use them as such."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
