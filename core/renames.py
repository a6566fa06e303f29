"""Where the names in older checkpoints live now. A checkpoint is a pickle, so it names classes.

An old module is found on demand, and has no file. A module that still exists, but has lost a name
of `NAMES`, says `__getattr__ = lookup(__name__)`.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "covey."

#: Old modules, and where their names went unless `NAMES` says otherwise.
MODULES = {
    "envs.game": "core.game",
    "envs.bots": "core.bots",
    "envs.checks": "core.checks",
    "envs.files": "core.files",
    "envs.kernels": "core.jit",
    "envs.options": "core.options",
    "envs.pool": "core.shared_levels",
    "envs.rows": "core.state_ops",
    "envs.stored_states": "core.serialization",
    "envs.worlds": "core.worlds",
    "envs.wrapped": "core.wrapper",
    "envs.outline": "envs.game_spec",
    "envs.face": "envs.adapters.base",
    "envs.pettingzoo_faces": "envs.adapters.pettingzoo",
    "envs.rllib_face": "envs.adapters.rllib",
    "envs.seated": "envs.wrappers.fixed_opponents",
    "envs.rivals": "envs.wrappers.opponent_sampling",
    "envs.tasks": "envs.wrappers.task_sampling",
    "envs.plain": "envs.external",
    "envs.plain.apis": "envs.external.apis",
    "envs.plain.check": "envs.external.check",
    "envs.plain.copies": "envs.external.copies",
    "envs.plain.forms": "envs.external.forms",
    "envs.plain.game": "envs.external.game",
    "envs.plain.sources": "envs.external.sources",
    "envs.plain.stage": "envs.external.stage",
    "envs.flatland.cities": "envs.flatland.levels.cities",
    "envs.flatland.generator": "envs.flatland.levels.generator",
    "envs.flatland.supply": "envs.flatland.levels.supply",
    "envs.flatland.sources": "envs.flatland.formats.sources",
    "envs.flatland.pickles": "envs.flatland.formats.pickles",
    "envs.flatland.official_reader": "envs.flatland.formats.official_reader",
    "envs.flatland.official_writer": "envs.flatland.formats.official_writer",
    "envs.flatland.tree": "envs.flatland.observations.tree",
    "envs.flatland.traffic": "envs.flatland.observations.traffic",
    "envs.pursuit.scenario": "envs.pursuit.rules.scenario",
    "envs.pursuit.state": "envs.pursuit.rules.state",
    "envs.pursuit.random_maps": "envs.pursuit.maps.random_maps",
    "envs.pursuit.attackers": "envs.pursuit.players.attackers",
    "policies.board": "policies.networks.board",
    "policies.modules": "policies.networks.modules",
    "policies.units": "policies.networks.distributions",
    "policies.inputs": "policies.networks.inputs",
    "policies.rail_env": "policies.flatland",
    "policies.plain_player": "policies.external_player",
    "callbacks.coach": "callbacks.base",
    "callbacks.study": "callbacks.best_response",
    "callbacks.runner": "training.sampling.game_runner",
    "callbacks.episode_runner": "training.sampling.episode_runner",
    "training.configuration": "training.config.policy_setup",
    "training.policy_setup": "training.config.policy_setup",
    "training.game_config": "training.config.game_config",
    "training.connectors": "training.config.connectors",
    "training.array_learner": "training.algorithms.ppo.learner",
    "training.array_runner": "training.sampling.runner",
    "training.same_start": "training.algorithms.ppo.paired_seed_runner",
    "training.ppo": "training.algorithms.ppo",
    "training.ppo.learner": "training.algorithms.ppo.learner",
    "training.ppo.learners": "training.learning.group",
    "training.ppo.paired_seed_runner": "training.algorithms.ppo.paired_seed_runner",
    "training.ppo.runner": "training.sampling.runner",
    "training.ppo.sample_ahead": "training.algorithms.ppo.config",
    "training.ppo.unit_runner": "training.sampling.runner",
    "training.imitation": "training.algorithms.imitation",
    "training.imitation.algorithm": "training.algorithms.imitation.config",
    "training.imitation.config": "training.algorithms.imitation.config",
    "training.imitation.learner": "training.algorithms.imitation.learner",
    "training.mcts": "training.algorithms.mcts",
    "training.mcts.algorithm": "training.algorithms.mcts.config",
    "training.mcts.config": "training.algorithms.mcts.config",
    "training.mcts.learner": "training.algorithms.mcts.learner",
    "training.mcts.replay": "training.algorithms.mcts.replay",
    "training.mcts.runner": "training.algorithms.mcts.runner",
    "training.run_folder": "training.runs.folder",
    "training.placement": "training.runs.placement",
}
NAMES = {
    "callbacks.coach:Coach": "callbacks.base:StatefulCallback",
    "callbacks.coach:CoachSettings": "callbacks.base:CallbackSettings",
    "callbacks.study:StudyLearner": "callbacks.best_response:BestResponseCallback",
    "envs.game:UnitActions": "core.agents:UnitActions",
    "envs.outline:Outline": "envs.game_spec:GameSpec",
    "envs.plain.game:PlainGame": "envs.external.game:ExternalGame",
    "envs.plain.game:PlainOptions": "envs.external.game:ExternalOptions",
    "envs.pool:Pooled": "core.shared_levels:SharedLevel",
    "envs.seated:Seated": "envs.wrappers.fixed_opponents:FixedOpponents",
    "envs.seated:SeatedState": "envs.wrappers.fixed_opponents:FixedOpponentsState",
    "envs.tasks:Tasks": "envs.wrappers.task_sampling:TaskSampling",
    "envs.tasks:TasksState": "callbacks.upgrade:UnpackedTasks",
    "policies.export:Trained": "policies.policy_set:PolicySet",
    "envs.flatland.dispatch.state:Desk": "envs.flatland.dispatch.state:DispatchState",
    "policies.network_bot:Recollection": "policies.network_bot:RecurrentMemory",
    "training.game_config:GamePPOConfig": "training.algorithms.ppo.config:GamePPOConfig",
    "training.ppo.sample_ahead:SampleAhead": "training.algorithms.ppo.config:UseTrainingLoop",
    "training.ppo.unit_runner:UnitEnvRunner": "training.sampling.runner:ArrayEnvRunner",
    "training.same_start:SameStartRunner": "training:PairedSeedRunner",
}


def lookup(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the names that it once had."""
    return functools.partial(_find, module.removeprefix(_ROOT))


def _find(module: str, name: str) -> Any:
    place = NAMES.get(f"{module}:{name}", f"{MODULES.get(module, module)}:{name}")
    if name.startswith("__") or place.partition(":")[::2] == (module, name):
        raise AttributeError(f"module {_ROOT + module!r} has no attribute {name!r}")
    new_module, _, new_name = place.partition(":")
    return getattr(importlib.import_module(_ROOT + new_module), new_name)


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(_ROOT) or name.removeprefix(_ROOT) not in MODULES:
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lookup(module.__name__)


def install() -> None:
    """Last among the finders, so that a module with a file always comes first."""
    sys.meta_path.append(_OldModules())
