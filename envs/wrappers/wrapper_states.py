"""What a game holds outside its State: in its wrappers, and in a seated bot that learns."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from covey.core.game import Game
from covey.core.wrapper import GameWrapper, layers

EXPERIENCE = "experience"

#: The state of each holder, by its name.
WrapperStates = dict[str, dict[str, Any]]


class Holder(Protocol):
    """The contract of `GameWrapper` and `Experience`."""

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]: ...


def holders(game: Game[Any]) -> dict[str, Holder]:
    """A wrapper is named after its class, so that adding another leaves it its state."""
    found: dict[str, Holder] = {} if game.experience is None else {EXPERIENCE: game.experience}
    for layer in layers(game.full):
        if type(layer).get_state is not GameWrapper.get_state:
            name = type(layer).__name__
            while name in found:
                name += "'"
            found[name] = layer
    return found


def get_wrapper_states(game: Game[Any]) -> WrapperStates:
    """A copy, which does not change as `game` plays on."""
    return {name: copy.deepcopy(holder.get_state()) for name, holder in holders(game).items()}


def set_wrapper_states(game: Game[Any], held: Mapping[str, dict[str, Any]]) -> None:
    """Give each holder of `game` a copy of its part of `held`, if there is one."""
    for name, holder in holders(game).items():
        if name in held:
            holder.set_state(copy.deepcopy(held[name]))


def merge_wrapper_states(game: Game[Any], copies: Sequence[WrapperStates]) -> None:
    """Add to `game`, which has not played, what its `copies` gained since they had its state."""
    for name, holder in holders(game).items():
        if states := [held[name] for held in copies if name in held]:
            holder.set_state(holder.merge_states(states))


def usable_states(game: Game[Any], held: WrapperStates, fingerprint: str) -> WrapperStates:
    """What `game` can use of a game's with this `fingerprint`: a bot's experience is of one map."""
    same = game.fingerprint == fingerprint
    return {name: own for name, own in held.items() if same or name != EXPERIENCE}
