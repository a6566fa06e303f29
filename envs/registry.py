"""The games by id, and their registration with gymnasium, PettingZoo and Tune."""

import functools
import inspect
import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import pettingzoo

from covey.core.game import Game
from covey.core.options import Options, unknown, validate
from covey.envs.adapters.pettingzoo import GameAECEnv, GameParallelEnv
from covey.envs.external import sources
from covey.envs.external.game import ExternalGame, ExternalOptions

if TYPE_CHECKING:
    from covey.envs.adapters.rllib import GameMultiAgentEnv

NAMESPACE = "covey/"


class Entry(NamedTuple):
    """Names are "module:attribute", so that a game is imported only when it is used."""

    build: str  # takes the options, returns the Game
    options: str
    summary: str
    small: dict[str, Any]  # options under which the shared tests are quick


def _swarm(name: str, summary: str, small_map: int) -> Entry:
    return Entry(
        "covey.envs.swarm.game:build",
        f"covey.envs.swarm.options:{name}Options",
        f"{summary}, exactly as in MAgent2",
        {"map_size": small_map, "max_cycles": 12},
    )


GAMES = {
    "Pursuit-v0": Entry(
        "covey.envs.pursuit.game:build",
        "covey.envs.pursuit.options:PursuitOptions",
        "Defenders intercept an attacker on a graph before it reaches an exit",
        {},
    ),
    "Flatland-v0": Entry(
        "covey.envs.flatland.game:Flatland",
        "covey.envs.flatland.options:FlatlandOptions",
        "Trains keep a timetable on shared track, exactly as in flatland-rl 4.3.0",
        {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 60},
    ),
    "FlatlandRobust-v0": Entry(
        "covey.envs.flatland.robust.game:RobustFlatland",
        "covey.envs.flatland.robust.options:RobustOptions",
        "Flatland behind a guard, which overrides the actions that could lead to a deadlock",
        {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 60},
    ),
    "FlatlandMeta-v0": Entry(
        "covey.envs.flatland.meta.game:MetaFlatland",
        "covey.envs.flatland.meta.options:MetaOptions",
        "Each train gives a priority, and a guard or the planner then runs the whole episode",
        {"n_agents": 4, "x_dim": 24, "y_dim": 24, "max_episode_steps": 60},
    ),
    "Halite-v0": Entry(
        "covey.envs.halite.game:build",
        "covey.envs.halite.options:HaliteOptions",
        "Fleets mine, build and ram on a wrapping board, exactly as in Kaggle's Halite IV",
        {"size": 5, "episode_steps": 20, "players": 2},
    ),
    "AdversarialPursuit-v0": _swarm("AdversarialPursuit", "Slow predators tag quick prey", 13),
    "Battle-v0": _swarm("Battle", "Two armies fight in the open", 12),
    "Battlefield-v0": _swarm("Battlefield", "Two small armies fight among walls", 46),
    "CombinedArms-v0": _swarm("CombinedArms", "Two armies of melee and ranged units fight", 16),
    "Gather-v0": _swarm("Gather", "Omnivores compete for food", 24),
    "TigerDeer-v0": _swarm("TigerDeer", "Tigers hunt deer together, or starve", 10),
    "Swarm-v0": Entry(
        "covey.envs.swarm.game:build",
        "covey.envs.swarm.options:CustomOptions",
        "A many-agent game of your own, from a table of units, walls and rewards",
        {"max_cycles": 12},
    ),
}


def _bare(id: str) -> str:
    return str(id).removeprefix("covey.envs:").removeprefix(NAMESPACE)


def canonical_id(id: str) -> str:
    if (name := _bare(id)) not in GAMES:
        raise unknown("environment", name, GAMES)
    return name


def is_own(id: Any) -> bool:
    """Whether `id` names one of covey's games."""
    return isinstance(id, str) and _bare(id) in GAMES


def _game_class(id: Any) -> type[Game[Any]] | None:
    """The user's Game that `id` stands for, or None for an ordinary environment."""
    mistyped = isinstance(id, str) and _bare(id) != id
    if mistyped or (found := sources.resolve(id)) is None:
        raise unknown("environment", _bare(id), GAMES)
    return found if isinstance(found, type) and issubclass(found, Game) else None


def options_type(id: Any) -> type[Options]:
    if is_own(id):
        return pkgutil.resolve_name(GAMES[canonical_id(id)].options)
    if kind := _game_class(id):
        owner = next(base for base in kind.__mro__ if "options" in inspect.get_annotations(base))
        named = inspect.get_annotations(owner)["options"]
        postponed = isinstance(named, str)
        return pkgutil.resolve_name(f"{owner.__module__}:{named}") if postponed else named
    return ExternalOptions


def make_game(id: Any, /, **options: Any) -> Game[Any]:
    """The rules of `id` over any number of worlds.

    `id` may also be a subclass of Game, or an ordinary environment: see docs/own-games.md.
    """
    if is_own(id):
        id = canonical_id(id)
        build = pkgutil.resolve_name(GAMES[id].build)
        return build(validate(options_type(id), options, f"{id} option"))
    game: Game[Any]
    if kind := _game_class(id):
        game = kind(validate(options_type(kind), options, f"{kind.__name__} option"))  # type: ignore[call-arg, arg-type]
    else:
        game = ExternalGame(id, validate(ExternalOptions, options, "option"))
    game.source = game.full.source = id
    return game


def parallel_env(id: Any, /, render_mode: str | None = None, **options: Any) -> GameParallelEnv:
    """`id` as a PettingZoo parallel environment."""
    return GameParallelEnv(make_game(id, **options), render_mode)


def aec_env(id: Any, /, render_mode: str | None = None, **options: Any) -> GameAECEnv:
    """`id` as a PettingZoo AEC environment."""
    return GameAECEnv(make_game(id, **options), render_mode)


def rllib_env(
    id: Any, /, masks: bool = False, render_mode: str | None = None, **options: Any
) -> "GameMultiAgentEnv":
    """`id` as an RLlib `MultiAgentEnv`."""
    from covey.envs.adapters.rllib import GameMultiAgentEnv

    return GameMultiAgentEnv(make_game(id, **options), masks, render_mode)


def register_envs() -> None:
    """Make "Pursuit-v0", "covey/Pursuit-v0" and so on known to Tune.

    Tune forgets them at `ray.shutdown()`; `start_ray` calls this each time.
    """
    from ray.tune.registry import register_env

    for id in GAMES:
        for name in (id, NAMESPACE + id):
            register_env(name, functools.partial(_from_env_context, id))


def _from_env_context(id: str, context: Any) -> "GameMultiAgentEnv":
    from ray.rllib.env.env_context import EnvContext

    from covey.envs.adapters.rllib import GameMultiAgentEnv

    runner = getattr(context, "worker_index", 0)
    return GameMultiAgentEnv(EnvContext({**context, "game": id}, worker_index=runner))


def register_on_import() -> None:
    """Register with gymnasium and PettingZoo, which costs no further import."""
    for id in GAMES:
        name = NAMESPACE + id
        # gymnasium's wrappers assume a single agent.
        gymnasium.register(
            name, functools.partial(rllib_env, id), disable_env_checker=True, order_enforce=False
        )
        pettingzoo.register("parallel", name, functools.partial(parallel_env, id))
        pettingzoo.register("aec", name, functools.partial(aec_env, id))
