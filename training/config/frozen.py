"""Trained policies as modules that play in someone else's training, and do not learn."""

from typing import Any

from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.game import Game
from covey.core.options import unknown
from covey.policies.compatibility import needed_state, same_view, viewed_as
from covey.policies.networks.modules import (
    GameModule,
    Weights,
    has_central_critic,
    without_central_critic,
)
from covey.policies.policy_set import PolicySet
from covey.policies.search.settings import MODEL_SETTINGS
from covey.policies.spec import PlayerSpec
from covey.policies.trained_bots import needs_state, playing_style, temperature_without_search


def frozen_spec(game: Game[Any], group_name: str, player: Any, masks: bool) -> RLModuleSpec:
    """`player` is an export or a checkpoint, alone or with its settings, or a PlayerSpec of one."""
    groups = {group.name: group for group in game.groups}
    if group_name not in groups:
        raise unknown("group of agents", group_name, groups)
    spec = PlayerSpec.of(player).loaded(game)
    try:
        module, settings = _seated(spec, game, group_name, masks)
    except ValueError as error:
        raise ValueError(f"{spec.name}: {error}") from None
    arrays = module.get_state()
    if has_central_critic(module):  # it learns no more, so nothing need supply its states
        arrays, settings = without_central_critic(arrays), settings | {"central_critic": False}
    weights = {"weights": Weights(arrays)}
    return RLModuleSpec(type(module), model_config=module.model_config | settings | weights)


def _seated(spec: PlayerSpec, game: Game[Any], group_name: str, masks: bool) -> tuple[Any, Any]:
    """The module and what changes in its config. What a seat would drop is refused."""
    if not isinstance(trained := spec.source, PolicySet):
        raise ValueError("only a trained policy can be frozen; give an export or a checkpoint")
    agents = {a for g in game.groups if g.name == group_name for a in g.agents}
    able = [policy for policy in trained.agents if agents <= set(trained.agents_of(policy, game))]
    if not able:
        raise ValueError(f"has no policy that plays {group_name}; choose another")
    viewed = viewed_as(trained.game, game)
    module = trained.fitted(viewed)[able[0]]
    search, temperature = playing_style(module, spec.settings)
    if needed_state(trained.game):
        raise ValueError("a frozen seat cannot keep its wrappers' state; put it in an OpponentPool")
    if not same_view(trained.game.full, game.full) and not (
        needs_state(module) and _only_observes_otherwise(viewed, game.full)
    ):
        names = ", ".join(trained.game.view_options)
        raise ValueError(f"was trained with other options among {names}; use its values of those")
    if needs_state(module):
        if search and search.reuse_subtree:
            raise ValueError(
                "a frozen seat keeps no tree between moves; give it the setting reuse_subtree=False"
            )
        if named := [name for name in MODEL_SETTINGS if spec.settings.get(name) is not None]:
            raise ValueError(f"a frozen seat searches as it was trained; leave out {named[0]}")
        style = {"search": search and dict(search), "temperature": temperature}
        mcts = module.model_config["mcts"] | style
        return module, {"mcts": mcts, "game": (viewed.source, viewed.options.given())}
    if not masks or not isinstance(module, GameModule):
        raise ValueError(
            "without search, only a policy that configure chose can be frozen, with masks=True; "
            "put this one in an OpponentPool"
        )
    if temperature_without_search(module, spec.settings, "a frozen seat") != 1:
        raise ValueError(
            f"a frozen network samples as in training, not at temperature {temperature:g}; give it "
            "the setting temperature=1, or put it in an OpponentPool"
        )
    return module, {}


def _only_observes_otherwise(viewed: Game[Any], game: Game[Any]) -> bool:
    """Whether `game` takes the actions of a player of `viewed` as they are."""
    bots = [viewed.make_bot("random", viewed.groups[0].agents)]
    return game.adopt(bots) == bots
