"""Whether a policy that learned one game can play another, and what it observes there."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from covey.core.game import Game, Group
from covey.core.options import short_repr
from covey.core.wrapper import SEEING, GameWrapper, layers
from covey.envs.external.game import ORDINARY
from covey.envs.external.sources import as_data
from covey.envs.game_spec import AsTrained
from covey.envs.registry import is_own, make_game, source_of
from covey.envs.wrappers.wrapper_states import WrapperStates, holders, set_wrapper_states

_ACTING = ("step", "_step")
_ANYWAY = "or set any_game=True"


def is_ordinary(game: Game[Any]) -> bool:
    """Whether it is a Gymnasium or PettingZoo environment, or an export's outline of one."""
    return game.fingerprint.startswith(ORDINARY)


def require_same_game(then: Game[Any], game: Game[Any]) -> None:
    """Refuse a `game` other than `then`, or one that lacks a wrapper which `then` had."""
    origins = [getattr(own.full.unwrapped, "origin", None) for own in (then, game)]
    if origins[0] and origins[1]:
        _require_same_origin(origins[0], origins[1])
    elif origins[1] and not _may_name(then.id, game.id, origins[1]):
        raise ValueError(f"was trained on {then.id}, but this is {game.id}; play that, {_ANYWAY}")
    here = iter(needed_wrappers(game))
    for wrapper in (needed := needed_wrappers(then)):
        if wrapper not in here:
            raise ValueError(
                f"was trained behind the wrapper {wrapper}, which this game lacks; make it with "
                f"wrappers=[{', '.join(needed)}], {_ANYWAY}"
            )
    if then.id == game.id and then.any_level and then.variant != game.variant:
        forms = [own.variant or "usual" for own in (then, game)]
        raise ValueError(
            f"was trained on the {forms[0]} form of {game.id}, but this is the {forms[1]} form; "
            "give a player that was trained on that"
        )
    if then.fingerprint != game.fingerprint and not (then.any_level and then.id == game.id):
        raise ValueError(
            f"was trained on {then.fingerprint}, but this is {game.fingerprint}; use the game and "
            f"the options that it was trained with, {_ANYWAY}"
        )


def _require_same_origin(then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Of two ordinary environments."""
    files = [own["module"].rpartition(".")[2] for own in (then, now)]
    # A script's classes are in "__main__" when it is run, and elsewhere when it is imported.
    if then["name"] != now["name"] or (files[0] != files[1] and "__main__" not in files):
        raise ValueError(
            f"was trained on {files[0]}.{then['name']}, but this is {files[1]}.{now['name']}; "
            f"play that, {_ANYWAY}"
        )
    for name, value in then["arguments"].items():
        if (other := now["arguments"].get(name, value)) != value:
            raise ValueError(
                f"was trained with {name}={short_repr(value)}, but this game has "
                f"{short_repr(other)}; use the options that it was trained with, {_ANYWAY}"
            )
    here = iter(now["wrappers"])
    for wrapper in then["wrappers"]:
        if wrapper not in here:
            raise ValueError(
                f"was trained behind the wrapper {wrapper}, which this environment lacks; wrap it "
                f"as in training, {_ANYWAY}"
            )


def _may_name(stored: str, id: str, origin: Mapping[str, Any]) -> bool:
    """Whether a version 1 export, which has only the id as typed, may be of this environment."""

    def word(name: str) -> str:
        last = re.split("[/:.]", name)[-1]
        return re.sub(r"[-_]v\d+$|env$|_", "", last.lower())

    of_a_function = re.fullmatch(r"(.*:)?[a-z_<][^-/:]*", stored)
    return bool(of_a_function) or word(stored) in map(word, (id, origin["name"], origin["module"]))


def _changing(game: Game[Any]) -> list[GameWrapper[Any]]:
    """A user's wrappers that a policy cannot do without, innermost first."""
    own = (layer for layer in layers(game.full) if not layer.internal)
    return [layer for layer in own if layer._overrides(*SEEING, *_ACTING)][::-1]


def needed_wrappers(game: Game[Any]) -> list[str]:
    """As text, each with those of its arguments that it keeps under their own names."""
    if isinstance(game.full, AsTrained):
        return game.full.needs
    described = []
    for layer in _changing(game):
        names = [*inspect.signature(type(layer)).parameters][1:]
        kept = as_data({name: vars(layer)[name] for name in names if name in vars(layer)})
        shown = ", ".join(f"{name}={_plainly(value)}" for name, value in kept.items())
        described.append(type(layer).__name__ + (f"({shown})" if shown else ""))
    return described


def _plainly(value: Any) -> str:
    return repr(value).removesuffix(".0")


def needed_state(game: Game[Any]) -> WrapperStates:
    """What the needed wrappers hold outside the State, such as a normaliser's means."""
    if isinstance(game.full, AsTrained):
        return game.full.held
    needed = _changing(game)
    return {name: own.get_state() for name, own in holders(game.full).items() if own in needed}


def differing_options(then: Game[Any], game: Game[Any], names: Collection[str]) -> dict[str, Any]:
    """The values in `then` of those options that both games have, and set differently."""
    values = {name: own for name, own in then.options if name in names}
    return {name: own for name, own in values.items() if getattr(game.options, name, own) != own}


def reward_options(then: Game[Any], game: Game[Any]) -> dict[str, Any]:
    """The options by which `then` paid its learners, where `game` has others."""
    # An option named for a group says who plays it.
    unpaid = {"opponents", "record", *(group.name for group in game.groups)}
    paying = {*game.training_options} - unpaid if then.id == game.id else ()
    return differing_options(then, game, paying)


def viewed_as(trained: Game[Any], game: Game[Any], rewards: bool = False) -> Game[Any]:
    """`game.full`, or a twin that observes, acts and (with `rewards`) pays as `trained` did."""
    viewed, then = game.full, trained.full
    paying = reward_options(then, viewed) if rewards else {}
    if paying or not same_view(then, viewed):
        view = paying | {name: getattr(then.options, name) for name in then.view_options}
        source = then.id if is_own(then.source) else viewed.source
        known = type((then if is_own(then.source) else viewed).options).model_fields
        shared = {name: value for name, value in viewed.options.given().items() if name in known}
        # What the game's wrappers show its agents is nothing to a form that has other agents.
        alike = not is_own(then.source) or not {*then.agents}.isdisjoint(viewed.agents)
        wrappers = viewed.wrappers if alike and _changing(viewed) else ()
        viewed = make_game(
            dataclasses.replace(source_of(source), wrappers=wrappers), **shared | view
        )
        viewed = viewed.full
    if then is not viewed and (held := needed_state(then)):
        viewed = copy.deepcopy(viewed, {id(viewed.unwrapped): viewed.unwrapped})
        set_wrapper_states(viewed, held)
    return viewed


def same_view(then: Game[Any], game: Game[Any]) -> bool:
    """Whether `game` has the options that a policy of `then` takes with it."""
    names = [name for name in then.view_options if hasattr(game.options, name)]
    if not is_own(then.source) and len(names) < len(then.view_options):
        return True  # another game altogether, which was asked for
    views = [{name: getattr(own.options, name) for name in names} for own in (then, game)]
    alike = views[0] == views[1] or as_data(views[0]) == as_data(views[1])
    return alike and len(names) == len(then.view_options) and then.continuous == game.continuous


def require_shapes(then: Iterable[Group], now: Iterable[Group]) -> None:
    here = {group.name: group for group in now}
    for group in then:
        if (other := here.get(group.name)) is None:
            continue
        if other.observation_space.shape != group.observation_space.shape:
            raise ValueError(
                f"the player observes arrays of shape {group.observation_space.shape}, but here "
                f"they have shape {other.observation_space.shape}; use a map of the size, and the "
                "wrappers, that it was trained on"
            )
        # Units that score their own choices need not be as many as they were.
        by_unit = group.network.get("choices", {}).get("units") and other.choices == group.choices
        if other.action_space() != group.action_space() and not by_unit:
            raise ValueError(
                f"the player chooses from {group.action_space()}, but here the actions are "
                f"{other.action_space()}; use the options that it was trained with"
            )
