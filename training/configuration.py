"""`configure`: one call that points an AlgorithmConfig at a game."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.utils import force_list

from covey.callbacks import GameMetrics
from covey.callbacks.base import check_callbacks
from covey.callbacks.best_response import BestResponseCallback
from covey.core.game import Game, Group
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.envs.registry import make_game
from covey.policies.mapping import registered_maker
from covey.policies.mcts_module import MCTSModule, require_choices
from covey.policies.networks.board import BoardModule
from covey.policies.networks.modules import GameModule
from covey.training.connectors import Connectors
from covey.training.frozen import Frozen, frozen_spec
from covey.training.mcts.config import MCTSConfig
from covey.training.ppo.learner import ArrayPPOLearner
from covey.training.ppo.runner import ArrayEnvRunner

C = TypeVar("C")

DEFAULT_WORLDS = 256
# RLlib drops a sample that comes late, and the first may have to wait for the compiler.
_RLLIB_SAMPLE_TIMEOUT, _SAMPLE_TIMEOUT = 60, 600
# It also drops new weights for a runner that is still taking in the last, as after a restore.
_UPDATES_IN_FLIGHT = 16
_MOST_AGENTS_IN_DEFAULT_WORLDS = 4096


class PolicyOfGroup:
    """A `policy_mapping_fn` that gives each agent the policy named after its group."""

    def __init__(self, game: Game[Any]) -> None:
        self.policies = {
            game.agents[agent]: group.name for group in game.groups for agent in group.agents
        }

    def __call__(self, agent: str, episode: Any = None, **kwargs: Any) -> str:
        return self.policies[agent]


def configure(
    config: C,
    id: Any,
    /,
    *,
    arrays: bool = False,
    frozen: Mapping[str, Frozen] | None = None,
    **options: Any,
) -> C:
    """Give `config` the game `id`, a policy for each group of agents, and the game's metrics.

    PPO also gets a network that fits the game and obeys its masks, unless `config` already has an
    `rl_module_spec`. With `arrays=True` it samples and learns on arrays of many worlds, which is
    several times faster. `frozen` names groups to be played by exports, which do not learn.
    `config` is changed in place and returned.
    """
    settings: Any = config
    searches = isinstance(settings, MCTSConfig)
    if arrays and not searches and not isinstance(settings, PPOConfig):
        raise ValueError(f"arrays=True is for PPO, not {type(config).__name__}; leave it out")
    if frozen and searches:
        raise ValueError("MCTSConfig plays all open seats itself; leave out frozen")
    fitted = isinstance(settings, PPOConfig) and not _has_own_modules(settings)
    face = {"masks": options.pop("masks", fitted), "render_mode": options.pop("render_mode", None)}
    game = make_game(registered_maker(id), **options)
    if searches:
        require_choices(game)
        settings.check_game(game)
    seated = {
        g: frozen_spec(game, g, export, face["masks"]) for g, export in (frozen or {}).items()
    }
    face["states"] = not arrays and any(s.module_class is MCTSModule for s in seated.values())

    # The options hold data in place of file names: a worker has its own folder, or machine.
    settings.env_config = {"game": game.source, **face, **game.options.given()}
    settings.environment(GameMultiAgentEnv)
    if not searches:
        _set_policies(settings, game, fitted and face["masks"], seated)
    if settings.sample_timeout_s == _RLLIB_SAMPLE_TIMEOUT:
        settings.sample_timeout_s = _SAMPLE_TIMEOUT
    if searches or isinstance(settings, PPOConfig):
        in_flight = max(settings.max_requests_in_flight_per_env_runner, _UPDATES_IN_FLIGHT)
        settings.max_requests_in_flight_per_env_runner = in_flight
    check_callbacks(settings)
    _set_callback(settings, GameMetrics, wanted=True)
    _set_callback(settings, BestResponseCallback, wanted=hasattr(game.experience, "study"))
    connectors = Connectors(settings._env_to_module_connector, game.experience, face["states"])
    needed = game.experience is not None or face["states"]
    settings._env_to_module_connector = connectors if needed else connectors.users
    if arrays and not searches:
        _use_arrays(settings, game)
    elif settings.env_runner_cls is ArrayEnvRunner:
        settings.env_runner_cls = settings._learner_class = None
    if fitted and game.units > 1 and settings._learner_class is None:
        settings.learners(learner_class=ArrayPPOLearner)  # it clips each unit's own ratio
    return config


def _set_policies(
    config: Any, game: Game[Any], fitted: bool, frozen: dict[str, RLModuleSpec]
) -> None:
    names = [group.name for group in game.groups]
    config.multi_agent(policies=set(names), policy_mapping_fn=PolicyOfGroup(game))
    if frozen:
        config.multi_agent(policies_to_train=[name for name in names if name not in frozen])
    own = config._rl_module_spec if _has_own_modules(config) else None
    if fitted:
        specs = {group.name: _fitted_spec(group, config.model_config) for group in game.groups}
        config.rl_module(rl_module_spec=FittedSpec(rl_module_specs=specs | frozen))
    elif frozen:
        specs = getattr(own, "rl_module_specs", None) or dict.fromkeys(names, own or RLModuleSpec())
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs | frozen))
    else:
        config._rl_module_spec = own


def _fitted_spec(group: Group, given: Mapping[str, Any]) -> RLModuleSpec:
    if "board" in group.network:
        return RLModuleSpec(BoardModule, model_config={"board": given.get("board", {})})
    return RLModuleSpec(GameModule, model_config=dict(group.network))


class FittedSpec(MultiRLModuleSpec):
    """Marks the modules that `configure` chose, which a later call may replace."""


def _has_own_modules(config: Any) -> bool:
    return config._rl_module_spec is not None and not isinstance(config._rl_module_spec, FittedSpec)


def _set_callback(config: Any, kind: type, wanted: bool) -> None:
    """Beside the user's own. A subclass of theirs stands in for it."""
    callbacks = [c for c in force_list(config.callbacks_class) if c not in (RLlibCallback, kind)]
    if wanted and not any(isinstance(c, type) and issubclass(c, kind) for c in callbacks):
        callbacks.append(kind)
    config.callbacks(callbacks)


def _use_arrays(config: Any, game: Game[Any]) -> None:
    if config.env_runner_cls is None:
        config.env_runners(env_runner_cls=ArrayEnvRunner)
    if config._learner_class is None:
        config.learners(learner_class=ArrayPPOLearner)
    if config.num_envs_per_env_runner == 1 and config.rollout_fragment_length == "auto":
        worlds = min(DEFAULT_WORLDS, _MOST_AGENTS_IN_DEFAULT_WORLDS // len(game.agents))
        # Few enough that each world gets several steps into a batch.
        share = config.total_train_batch_size // (8 * max(config.num_env_runners, 1))
        config.env_runners(num_envs_per_env_runner=max(1, min(worlds, share)))
    if not issubclass(config.env_runner_cls, ArrayEnvRunner):
        raise ValueError("with arrays=True, env_runner_cls must derive from ArrayEnvRunner")
    config.env_runner_cls.check_settings(config)
