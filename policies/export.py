"""Trained policies on disk: covey's exports, which hold no pickle, and RLlib's checkpoints."""

import json
import pickle
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.numpy
from pydantic import Field
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module import RLModule
from ray.rllib.utils import force_list

from covey.core.files import MEGABYTE, read_bytes, read_mapping, replacing, write_json
from covey.core.game import Game
from covey.core.options import Options, brief, unknown, validate
from covey.envs.adapters.rllib import flat_space, masked_space
from covey.envs.game_spec import GameSpec, spec_of
from covey.envs.registry import canonical_id, is_own, make_game
from covey.policies.mapping import agents_by_policy, game_of_config
from covey.policies.mcts_module import MCTSModule
from covey.policies.networks.board import BoardModule
from covey.policies.networks.encoders import check_widths
from covey.policies.networks.modules import GameModule
from covey.policies.policy_set import PolicySet

MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
MAX_MANIFEST_BYTES, MAX_WEIGHT_BYTES = 256 * MEGABYTE, 4096 * MEGABYTE
VERSION = 1
#: The folder of a checkpoint that has the best network, which then stands in for the latest.
GATING = "gating"

#: The only classes that an export can name.
_KINDS: dict[str, type[Any]] = {
    "actor_critic": GameModule,
    "board": BoardModule,
    "mcts": MCTSModule,
    "rllib_ppo": DefaultPPOTorchRLModule,
}
_CONSTRUCTOR = "class_and_ctor_args.pkl"
Trained = PolicySet


class _Policy(Options):
    kind: str
    agents: list[str]
    model: dict[str, Any]


class _Manifest(Options):
    format: Literal["covey-policy"]
    version: Literal[1]
    game: str
    options: dict[str, Any] = Field(default_factory=dict)
    outline: dict[str, Any] | None = None  # in place of the options, for a user's own game
    policies: dict[str, _Policy]


def read_trained(path: Path, *, checkpoints: bool = True) -> PolicySet:
    """An export, a checkpoint, or the folder of a run."""
    if path.name == MANIFEST:
        path = path.parent
    for folder in (path, path / "policy"):
        if (folder / MANIFEST).is_file():
            try:
                return _read_export(folder)
            except ValueError as error:
                named = str(error).startswith(str(folder))
                raise ValueError(error if named else f"{folder}: {error}") from None
    if not checkpoints and (path / _CONSTRUCTOR).exists():
        raise ValueError(
            f"{path}: is an RLlib checkpoint, and opening one runs code from it; if you trust it, "
            "name it directly or give what `covey export` makes of it"
        )
    return read_checkpoint(path)


def read_checkpoint(path: Path) -> PolicySet:
    """Checkpoints are pickles: this runs code from `path`, so it must be trusted."""
    modules_at = path.resolve() / "learner_group" / "learner" / "rl_module"
    if not (path / _CONSTRUCTOR).is_file() or not modules_at.is_dir():
        raise FileNotFoundError(
            f"{path}: not an export (with {MANIFEST}) or an RLlib checkpoint (checkpoint_000000)"
        )
    from ray.rllib.algorithms import AlgorithmConfig

    try:
        config = pickle.loads((path / _CONSTRUCTOR).read_bytes())["ctor_args_and_kwargs"][0][0]
        config = AlgorithmConfig.from_state(config) if isinstance(config, dict) else config
        game = game_of_config(config)
        agents = agents_by_policy(config, game)
        modules = {policy: RLModule.from_checkpoint(str(modules_at / policy)) for policy in agents}
        # By the config, so that a checkpoint cut off before this file is not taken for a whole one.
        if any(getattr(c, "name", "") == GATING for c in force_list(config.callbacks_class)):
            gate = path / GATING / "state.pkl"
            for policy, weights in (pickle.loads(gate.read_bytes())["best"] or {}).items():
                modules[policy].set_state({name: array.copy() for name, array in weights.items()})
    except (pickle.UnpicklingError, EOFError, OSError) as error:
        raise ValueError(f"{path}: the checkpoint is damaged ({error}); use another") from None
    _refuse_connectors(config, path)
    return PolicySet(game, modules, agents)


def _refuse_connectors(config: Any, path: Path) -> None:
    """A module that was fed changed observations, say by a filter, would silently play badly."""
    for builder in (config._env_to_module_connector, config._module_to_env_connector):
        if builder is not None and not getattr(builder, "leaves_data_alone", False):
            raise ValueError(f"{path}: was trained with custom connectors, which covey cannot run")


def write_export(trained: PolicySet, path: Path) -> None:
    """Write the folder `path` whole, in place of any that is there."""
    kinds = {kind: name for name, kind in _KINDS.items()}
    policies = {}
    weights: dict[str, Any] = {}
    for number, (policy, module) in enumerate(trained.modules.items()):
        if type(module) not in kinds or module.is_stateful():
            raise ValueError(
                f"policy {policy!r} is a {type(module).__name__} that cannot be rebuilt without "
                "pickle; play it from its checkpoint"
            )
        policies[policy] = {
            "kind": kinds[type(module)],
            "agents": trained.agents[policy],
            "model": _plain(module.model_config),
        }
        weights |= {f"{number}/{name}": value for name, value in module.get_state().items()}
    game = trained.game
    manifest: dict[str, Any] = {"format": "covey-policy", "version": VERSION, "game": game.id}
    if is_own(game.source):
        manifest["options"] = game.options.model_dump(mode="json", exclude_unset=True)
    else:
        manifest["outline"] = spec_of(game.full)
    manifest["policies"] = policies
    with replacing(path) as draft:
        write_json(draft / MANIFEST, manifest)
        (draft / WEIGHTS).write_bytes(safetensors.numpy.save(weights))


def _plain(model_config: Any) -> Any:
    """Without what only served to start the network, and the game, which is stored once."""
    kept = {
        name: value
        for name, value in model_config.items()
        if "initializer" not in name and name not in ("game", "weights")
    }
    try:
        return json.loads(json.dumps(kept))
    except TypeError as error:
        raise ValueError(f"model_config cannot be stored as JSON: {error}") from None


def _read_export(folder: Path) -> PolicySet:
    content = read_mapping(folder / MANIFEST, MAX_MANIFEST_BYTES)
    if content.get("version") != VERSION:
        found = brief(content.get("version"))
        raise ValueError(f"export version {found} is not one that this covey reads; upgrade covey")
    manifest = validate(_Manifest, content, "manifest key")
    game: Game[Any]
    if manifest.outline is None:
        game = make_game(canonical_id(manifest.game), **manifest.options)
    else:
        game = GameSpec(manifest.game, manifest.outline)
    try:
        weights = safetensors.numpy.load(read_bytes(folder / WEIGHTS, MAX_WEIGHT_BYTES))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{WEIGHTS} is damaged ({error}); export it again") from None
    modules = {}
    for number, (name, policy) in enumerate(manifest.policies.items()):
        try:
            module = modules[name] = _build(game, policy)
        except (LookupError, TypeError, RuntimeError) as error:
            cause = brief(str(error))
            raise ValueError(f"{name!r} cannot be built ({cause}); export it again") from None
        prefix = f"{number}/"
        own = {key.removeprefix(prefix): w for key, w in weights.items() if key.startswith(prefix)}
        expected = {key: value.shape for key, value in module.get_state().items()}
        if {key: value.shape for key, value in own.items()} != expected:
            raise ValueError(f"the weights do not fit the manifest's {name!r}; export it again")
        module.set_state(own)
    return PolicySet(game, modules, {name: p.agents for name, p in manifest.policies.items()})


def _build(game: Game[Any], policy: _Policy) -> Any:
    if policy.kind not in _KINDS:
        raise unknown("kind of policy", policy.kind, _KINDS)
    if not policy.agents or not set(policy.agents) <= set(game.agents):
        raise ValueError(f"the agents {brief(policy.agents)} are not those of {game.id}")
    group = game.groups[game.group_of[game.agents.index(policy.agents[0])]]
    for name, widths in policy.model.items():
        if name.endswith("_hiddens") and widths:
            check_widths(widths)
    # The observation's layout is the game's to state, not a file's.
    settings = policy.model | {k: v for k, v in group.network.items() if v and k in policy.model}
    settings.pop("weights", None)
    if policy.kind == "mcts":
        settings["game"] = game if isinstance(game, GameSpec) else (game.id, game.options.given())
    stock = policy.kind == "rllib_ppo"
    return _KINDS[policy.kind](
        observation_space=flat_space(group) if stock else masked_space(group),
        action_space=group.action_space(),
        model_config=settings,
        catalog_class=PPOCatalog if stock else None,
    )
