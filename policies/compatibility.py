"""Whether a policy that learned one game can play another, and what it observes there."""

from typing import Any

from covey.core.game import Game
from covey.envs.registry import make_game


def require_same_game(then: Game[Any], game: Game[Any]) -> None:
    if then.fingerprint != game.fingerprint:
        raise ValueError(
            f"was trained on {then.fingerprint}, but this is "
            f"{game.fingerprint}; use the options that it was trained with"
        )


def viewed_as(trained: Game[Any], game: Game[Any]) -> Game[Any]:
    """The full `game`, with the observations and any wrapper that `trained` had in training."""
    viewed, then = game.full, trained.full
    if view := {name: getattr(then.options, name) for name in then.view_options}:
        known = type(then.options).model_fields
        shared = {name: value for name, value in viewed.options.given().items() if name in known}
        viewed = make_game(then.source, **(shared | view)).full
    shapes = {group.name: group.observation_space.shape for group in viewed.groups}
    for group in trained.groups:
        if (shape := shapes.get(group.name)) not in (None, group.observation_space.shape):
            raise ValueError(
                f"the player observes arrays of shape {group.observation_space.shape}, but here "
                f"they have shape {shape}; use a map of the size that it was trained on"
            )
    return viewed
