"""Exports: trained policies on disk, which hold no pickle and name no code."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule

from covey.core.files import MEGABYTE, read_bytes, read_mapping, replacing, write_json
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import brief, unknown, validate
from covey.core.renames import lookup
from covey.envs.adapters.rllib import flat_space, masked_space
from covey.envs.game_spec import GameSpec
from covey.policies.checkpoints import is_checkpoint, read_checkpoint
from covey.policies.manifest import VERSION, Manifest, StoredPolicy, describe, game_of
from covey.policies.mcts_module import MCTSModule
from covey.policies.networks.board import BoardModule
from covey.policies.networks.layers import check_widths
from covey.policies.networks.memory import memory_settings
from covey.policies.networks.modules import GameModule
from covey.policies.networks.units import UnitsModule
from covey.policies.onnx_module import OnnxModule
from covey.policies.policy_set import PolicySet
from covey.policies.tracing import traced

__all__ = ["export_policy", "read_checkpoint", "read_export", "read_trained", "write_export"]
__getattr__ = lookup(__name__)  # for the classes that stored checkpoints name here

MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
MAX_MANIFEST_BYTES, MAX_WEIGHT_BYTES = 256 * MEGABYTE, 4096 * MEGABYTE

#: The only classes that an export can name. Any other is traced.
_KINDS: dict[str, type[Any]] = {
    "actor_critic": GameModule,
    "board": BoardModule,
    "units": UnitsModule,
    "mcts": MCTSModule,
    "rllib_ppo": DefaultPPOTorchRLModule,
    "onnx": OnnxModule,
}


def export_policy(source: Algorithm | str | os.PathLike[str], path: str | os.PathLike[str]) -> Path:
    """Write an export, which plays without the code that trained it, and return its path.

    Args:
        source: an Algorithm, or the path of a checkpoint that you trust.
        path: a folder that does not exist yet, or is empty.
    """
    if (path := Path(path).expanduser()).exists() and (path.is_file() or any(path.iterdir())):
        raise ValueError(f"{path}: exists already; choose a new folder")
    if isinstance(source, Algorithm):
        with tempfile.TemporaryDirectory() as folder:
            policies = read_checkpoint(Path(source.save_to_path(folder)))
    elif isinstance(source, str | os.PathLike):
        policies = read_trained(Path(source).expanduser())
    else:
        raise ValueError(f"{brief(source)} cannot be exported; give an Algorithm or a checkpoint")
    write_export(policies, path)
    return path


def read_trained(path: Path, *, checkpoints: bool = True) -> PolicySet:
    """An export, the folder of a run, or if `checkpoints` allows it a checkpoint."""
    if path.name == MANIFEST:
        path = path.parent
    for folder in (path, path / "policy"):
        if (folder / MANIFEST).is_file():
            return read_export(folder)
    if not checkpoints and is_checkpoint(path):
        raise ValueError(
            f"{path}: is an RLlib checkpoint, and opening one runs code from it; if you trust it, "
            "name it directly or give what `covey export` makes of it"
        )
    return read_checkpoint(path)


def write_export(policies: PolicySet, path: Path) -> None:
    """Write the folder `path` whole, in place of any that is there."""
    kinds, game = {kind: name for name, kind in _KINDS.items()}, policies.game
    arrays: dict[str, Array] = {}
    manifest = {"format": "covey-policy", "version": VERSION, **describe(game, arrays)}
    if policies.made_by:
        manifest["made_by"] = dict(policies.made_by)
    stored = manifest["policies"] = {}
    for number, (policy, module) in enumerate(policies.modules.items()):
        agents = policies.agents[policy]
        if not _can_be_rebuilt(module):
            module = traced(module, policy, game, game.agents.index(agents[0]))
        model = _plain(module.model_config)
        stored[policy] = {"kind": kinds[type(module)], "agents": agents, "model": model}
        arrays |= {f"{number}/{name}": value for name, value in module.get_state().items()}
    with replacing(path) as draft:
        write_json(draft / MANIFEST, manifest)
        (draft / WEIGHTS).write_bytes(safetensors.numpy.save(arrays))


def _can_be_rebuilt(module: Any) -> bool:
    if type(module) is DefaultPPOTorchRLModule and type(module.catalog) is not PPOCatalog:
        return False  # the user's catalog built its layers
    return type(module) in _KINDS.values()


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


def read_export(folder: Path) -> PolicySet:
    """It unpickles nothing, imports nothing that the files name, and keeps no path."""
    try:
        return _read_export(folder)
    except ValueError as error:
        named = str(error).startswith(str(folder))
        raise ValueError(error if named else f"{folder}: {error}") from None


def _read_export(folder: Path) -> PolicySet:
    content = read_mapping(folder / MANIFEST, MAX_MANIFEST_BYTES)
    if content.get("version") not in range(1, VERSION + 1):
        found = brief(content.get("version"))
        raise ValueError(f"export version {found} is not one that this covey reads; upgrade covey")
    manifest = validate(Manifest, content, "manifest key")
    try:
        arrays = safetensors.numpy.load(read_bytes(folder / WEIGHTS, MAX_WEIGHT_BYTES))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{WEIGHTS} is damaged ({error}); export it again") from None
    game, modules = game_of(manifest, arrays), {}
    for number, (name, policy) in enumerate(manifest.policies.items()):
        try:
            module = modules[name] = _build(game, manifest, policy)
        except (LookupError, TypeError, RuntimeError) as error:
            cause = brief(str(error))
            raise ValueError(f"{name!r} cannot be built ({cause}); export it again") from None
        prefix = f"{number}/"
        own = {key.removeprefix(prefix): w for key, w in arrays.items() if key.startswith(prefix)}
        expected = {key: value.shape for key, value in module.get_state().items()}
        if {key: value.shape for key, value in own.items()} != expected:
            raise ValueError(f"the weights do not fit the manifest's {name!r}; export it again")
        module.set_state(own)
    agents = {name: policy.agents for name, policy in manifest.policies.items()}
    return PolicySet(game, modules, agents, manifest.made_by)


def _build(game: Game[Any], manifest: Manifest, policy: StoredPolicy) -> Any:
    if policy.kind not in _KINDS:
        raise unknown("kind of policy", policy.kind, _KINDS)
    if not policy.agents or not set(policy.agents) <= set(game.agents):
        raise ValueError(f"the agents {brief(policy.agents)} are not those of {game.id}")
    group = game.groups[game.group_of[game.agents.index(policy.agents[0])]]
    for name, widths in policy.model.items():
        if name.endswith("_hiddens") and widths:
            check_widths(widths, name)
    if policy.model.get("use_lstm"):
        memory_settings(policy.model)  # RLlib's own module would take a cell of any size
    # The observation's layout is the game's to state, not a file's.
    settings = policy.model | {k: v for k, v in group.network.items() if v and k in policy.model}
    settings.pop("weights", None)
    if policy.kind == "mcts":
        outline = manifest.outline and GameSpec(manifest.game, manifest.outline)
        settings["game"] = outline or (game.id, game.options.given())
    stock = policy.kind == "rllib_ppo"
    flat = stock or (policy.kind == "onnx" and not settings.get("masks"))
    return _KINDS[policy.kind](
        observation_space=flat_space(group) if flat else masked_space(group),
        action_space=group.action_space(),
        model_config=settings,
        catalog_class=PPOCatalog if stock else None,
    )
