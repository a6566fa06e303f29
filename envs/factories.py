"""Environments by id, for users and for the registries of gymnasium, PettingZoo and Tune."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

from covey.core.game import Game
from covey.envs import registry
from covey.envs.adapters.pettingzoo import GameAECEnv, GameParallelEnv
from covey.envs.registry import NAMESPACE, Source, make_game

if TYPE_CHECKING:
    from covey.envs.adapters.rllib import GameMultiAgentEnv


def parallel_env(
    id: Any, /, render_mode: str | None = None, masks: bool = True, **options: Any
) -> GameParallelEnv:
    """`id` as a PettingZoo parallel environment. `options` and `wrappers` are `make_game`'s.

    With `masks=False` each observation is a plain Box, and its mask is only in the info.
    """
    return GameParallelEnv(make_game(id, **options), render_mode, masks)


def aec_env(
    id: Any, /, render_mode: str | None = None, masks: bool = True, **options: Any
) -> GameAECEnv:
    """`id` as a PettingZoo AEC environment. The arguments are those of `parallel_env`."""
    return GameAECEnv(make_game(id, **options), render_mode, masks)


def rllib_env(
    id: Any, /, masks: bool = False, render_mode: str | None = None, **options: Any
) -> "GameMultiAgentEnv":
    """`id` as an RLlib `MultiAgentEnv`. With `masks=True` observations are dicts with masks."""
    from covey.envs.adapters.rllib import GameMultiAgentEnv

    return GameMultiAgentEnv(make_game(id, **options), masks, render_mode)


def register(id: str, game: type[Game[Any]] | str) -> None:
    """Make `game`, a subclass of Game or its "module:name", known as `id`, such as "Mine-v0"."""
    registry.add(id, game)
    publish(id)
    if "ray.tune" in sys.modules:  # or else `start_ray` is yet to come
        _register_with_tune(id)


def publish(id: str) -> None:
    """Register with gymnasium and PettingZoo, which costs no further import."""
    if (name := NAMESPACE + id) in gymnasium.registry:
        return
    # gymnasium's wrappers assume a single agent.
    gymnasium.register(
        name, functools.partial(rllib_env, id), disable_env_checker=True, order_enforce=False
    )
    pettingzoo.register("parallel", name, functools.partial(parallel_env, id))
    pettingzoo.register("aec", name, functools.partial(aec_env, id))


def register_envs() -> None:
    """Make "Pursuit-v0", "covey/Pursuit-v0" and so on known to Tune.

    Tune forgets them at `ray.shutdown()`; `start_ray` calls this each time.
    """
    for id in registry.registered_ids():
        _register_with_tune(id)


def _register_with_tune(id: str) -> None:
    from ray.tune.registry import register_env

    source = registry.source_of(id)
    for name in (id, NAMESPACE + id):
        register_env(name, _EnvCreator(source.game, source.id))


class _EnvCreator(Source):
    """For Tune to call. `make_game` takes it too, so a worker can look the game up by its id."""

    def __call__(self, env_config: Any) -> "GameMultiAgentEnv":
        from covey.envs.adapters.rllib import GameMultiAgentEnv

        return GameMultiAgentEnv({**env_config, "game": self})
