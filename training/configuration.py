"""`configure`: one call that points an AlgorithmConfig at a game."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks.sync import check_callbacks
from covey.core import ray_compat
from covey.envs.adapters.base import checked_switch
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.policies.trained_bots import needs_state
from covey.training import policy_setup
from covey.training.env_options import example_game, merged, portable
from covey.training.frozen import frozen_spec
from covey.training.game_config import Setup, game_config_class
from covey.training.policy_setup import FittedSpec, PolicyOfGroup  # noqa: F401 (in checkpoints)
from covey.training.ppo.learner import ArrayPPOLearner
from covey.training.ppo.learners_config import AHEAD_NEEDS_ARRAYS

C = TypeVar("C")

# RLlib drops a sample that comes late, and the first may have to wait for the compiler.
_RLLIB_SAMPLE_TIMEOUT, _SAMPLE_TIMEOUT = 60, 600
# It also drops new weights for a runner that is still taking in the last, as after a restore.
_UPDATES_IN_FLIGHT = 16


def configure(
    config: C,
    id: Any,
    /,
    *,
    arrays: bool = False,
    frozen: Mapping[str, Any] | None = None,
    sample_while_learning: bool = False,
    **options: Any,
) -> C:
    """Give `config` the game `id`, a policy for each group of agents, and the game's metrics.

    PPO also gets a network that fits the game and obeys its masks, unless `config` has an
    `rl_module_spec`. With `arrays=True` it samples and learns on arrays of many worlds, which is
    several times faster. `frozen` names groups to be played by exports, which do not learn.
    With `sample_while_learning=True` the array path's remote runners collect the next batch during
    each update, which makes it one update old. `options`, `wrappers` among them, go to the game.

    `config` is changed in place and returned. It keeps its own settings, earlier or later; a
    conflict is a ValueError. A second call replaces what the first was given.
    """
    own: Any = config
    kind = game_config_class(own.__class__)
    if arrays and not issubclass(kind, PPOConfig) and not kind.plays_all_seats:
        raise ValueError(f"arrays=True is for PPO, not {type(config).__name__}; leave it out")
    if frozen and kind.plays_all_seats:
        raise ValueError(f"{type(config).__name__} plays all open seats itself; leave out frozen")
    on_arrays = arrays and not kind.plays_all_seats
    if checked_switch("sample_while_learning", sample_while_learning) and not on_arrays:
        raise ValueError(AHEAD_NEEDS_ARRAYS)
    if "game" in options:
        raise ValueError("configure takes the game as its second argument; leave out game=")
    earlier = getattr(config, "covey_setup", None) or Setup()
    held = {name: value for name, value in own.env_config.items() if name not in earlier.options}
    if own.env not in (None, GameMultiAgentEnv):
        held["game"] = own.env
    if "game" in held:
        held["game"] = portable(held["game"])
    env_config = merged(held, options | {"game": portable(id)})
    masks = env_config.setdefault("masks", kind.fits_networks and not policy_setup.users_spec(own))
    game = example_game(env_config)
    seated = {g: frozen_spec(game, g, export, masks) for g, export in (frozen or {}).items()}
    if not arrays and any(needs_state(spec.module_class) for spec in seated.values()):
        env_config["states"] = True

    own.__class__ = kind
    own.env, own.env_config = GameMultiAgentEnv, env_config
    if earlier.arrays and own.learner_class is ArrayPPOLearner:
        ray_compat.give(own, "learner_class", None)
    own.covey_setup = replace(
        earlier,
        arrays=on_arrays,
        options=frozenset(env_config.keys() - held.keys()),
        frozen=seated,
        worlds=1 if own.num_envs_per_env_runner == 1 else earlier.worlds,
    )
    own.sample_while_learning = sample_while_learning
    if own.sample_timeout_s == _RLLIB_SAMPLE_TIMEOUT:
        own.sample_timeout_s = _SAMPLE_TIMEOUT
    if kind.plays_all_seats or isinstance(config, PPOConfig):
        in_flight = max(own.max_requests_in_flight_per_env_runner, _UPDATES_IN_FLIGHT)
        own.max_requests_in_flight_per_env_runner = in_flight
    own.evaluation(evaluation_config=own.evaluation_config)  # which reads the files that it names
    own.fit_to(game)
    check_callbacks(own)
    return config
