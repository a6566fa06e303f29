"""`model_config["weights"]` that names an export: training goes on from that player."""

import functools
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from covey.core import ray_compat
from covey.core.game import Game
from covey.core.options import short_repr
from covey.envs.adapters.rllib import masked_space
from covey.envs.registry import is_own
from covey.policies import shipped
from covey.policies.compatibility import (
    differing_options,
    needed_state,
    require_same_game,
    reward_options,
    same_view,
)
from covey.policies.export import open_export, read_trained, write_export
from covey.policies.export_folders import export_files
from covey.policies.networks.layers import VERSION
from covey.policies.networks.memory import MEMORY_KEYS
from covey.policies.networks.modules import MaskedModule, Weights, without_central_critic
from covey.policies.networks.stored import ACTOR_CRITICS
from covey.policies.policy_set import PolicySet
from covey.policies.search.export_predictor import predictor_start
from covey.policies.trained_bots import needs_state
from covey.training.config.env_options import example_game, varies

#: The user's to change, since the actor's layers do not depend on them.
_FREE = ("weights", "temperature", "central_critic", "max_seq_len")
#: In training they come from the game or the config.
_DERIVED = ("game", "mcts", "state_shape", "central_critic", "choices")


@dataclass(frozen=True, repr=False, eq=False)
class HeldExport:
    """An export's files, in place of its path. Unlike its modules, they open in any release."""

    name: str
    files: Mapping[str, bytes]

    @functools.cached_property
    def trained(self) -> PolicySet:
        return open_export(self.files, Path(self.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldExport, (self.name, self.files)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<the export {self.name}>"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"weights {self.name}: {error}") from None


def held_export(config: Any) -> HeldExport | None:
    given = _given(config).get("weights")
    return given if isinstance(given, HeldExport) else None


def _given(config: Any) -> dict[str, Any]:
    given = ray_compat.raw_setting(config, "model_config")
    return given if isinstance(given, dict) else {}


def read_weights(config: Any, game: Game[Any]) -> None:
    """Put what `weights` names into the config, so that no other process needs the file."""
    source = (given := _given(config)).get("weights")
    if isinstance(source, Weights | HeldExport | None) or varies(source):
        return
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"model_config weights is {short_repr(source)}; give 'trained' or an export's path"
        )
    path = _shipped(game) if source == shipped.TRAINED else Path(source).expanduser()
    with tempfile.TemporaryDirectory() as folder:  # the path may be a run's or a checkpoint's
        write_export(read_trained(path), copy := Path(folder, "export"))
        held = HeldExport(os.fspath(source), export_files(copy))
    ray_compat.set_raw_setting(config, "model_config", given | {"weights": held})


def _shipped(game: Game[Any]) -> Path:
    if (path := shipped.shipped_export(game)) is None:
        raise ValueError(f"{game.id} has no 'trained' player; give weights an export's path")
    return path


def options_to_take(config: Any, game: Game[Any]) -> dict[str, Any]:
    """The export's options for views and rewards, of those that the user has not named.

    A critic that was fitted to other rewards misleads the first updates, which can ruin the actor.
    """
    if (held := held_export(config)) is None:
        return {}
    then = held.trained.game.full
    with held.named_in_errors():
        for module in held.trained.modules.values():
            searched = _searches(config) and type(module) in ACTOR_CRITICS.values()
            if not (isinstance(module, MaskedModule) or needs_state(module) or searched):
                raise ValueError(
                    "is an ONNX graph or RLlib's own model, which covey can only play; restore its "
                    "checkpoint, or imitate it"
                )
    if not (is_own(then.source) and is_own(game.full.source)):
        return {}  # an export has only an outline of a user's options
    if then.id != game.id and not set(then.view_options) <= set(game.view_options):
        raise ValueError(f"weights {held.name}: learned {then.id}; give configure that game")
    paying = reward_options(then, game.full)
    return differing_options(
        then, game.full, {*then.view_options, *paying} - config.covey_setup.named
    )


def _searches(config: Any) -> bool:
    return bool(config.recipe) and needs_state(config.recipe.module)


def take_switches(config: Any) -> None:
    """A memory or a central critic bears on the whole config, as if the user had asked for it."""
    if (held := held_export(config)) is None:
        return
    given, taken = _given(config), dict[str, Any]()
    switches = config.recipe.switches if config.recipe else ()
    for model in (module.model_config for module in held.trained.modules.values()):
        if model.get("use_lstm") and "use_lstm" not in switches:
            raise ValueError(
                f"weights {held.name}: has a memory, which {type(config).__name__} cannot train; "
                "use PPO"
            )
        names = [*MEMORY_KEYS] if model.get("use_lstm") else []
        names += {"central_critic"} & {*switches}
        taken |= {name: model[name] for name in names if model.get(name)}
    ray_compat.set_raw_setting(config, "model_config", taken | given)


def starts_of(config: Any, game: Game[Any]) -> dict[str, dict[str, Any]] | None:
    """For each policy that learns, what the export adds to its `model_config`."""
    if (held := held_export(config)) is None:
        return None
    trained, starts = held.trained, dict[str, dict[str, Any]]()
    frozen = getattr(ray_compat.raw_setting(config, "rl_module_spec"), "frozen", ())
    with held.named_in_errors():
        _require_playable(trained, game)
        for policy in (policy for policy in config.policies if policy not in frozen):
            starts[policy] = {"weights": None}
            if _searches(config) and not any(map(needs_state, trained.modules.values())):
                starts[policy] = _start_of_search(config, trained, game.full)
            elif (source := _source_of(policy, config, trained, game)) is not None:
                _require_same_class(trained.modules[source], policy, config)
                _require_same_network(trained.modules[source], _given(config))
                starts[policy] = _start(trained.modules[source], config)
        if not any(start["weights"] for start in starts.values()):
            raise ValueError("plays none of the agents that learn; open its seats")
    return starts


def _require_playable(trained: PolicySet, game: Game[Any]) -> None:
    then = trained.game
    try:
        require_same_game(then, game)
    except ValueError as error:
        raise ValueError(str(error).removesuffix(", or set any_game=True")) from None
    if not same_view(then.full, game.full):
        views = differing_options(then.full, game.full, then.view_options)
        wanted = ", ".join(f"{name}={short_repr(value)}" for name, value in views.items())
        raise ValueError(f"observes or acts otherwise; give configure {wanted or then.id}")
    if needed_state(then):
        raise ValueError("its wrappers hold a state that training would lose; resume its run")
    trained.fitted(game.full)  # which refuses other shapes


def _start(module: Any, config: Any) -> dict[str, Any]:
    given, model, arrays = _given(config), module.model_config, module.get_state()
    same_states = tuple(model.get("state_shape") or ()) == config.covey_setup.state_shape
    if not (given.get("central_critic") and same_states):
        arrays = without_central_critic(arrays)
    kept = {key: value for key, value in model.items() if key not in _DERIVED}
    free = {key: given[key] for key in _FREE if key in given}
    # A network from before versions is built as it was then.
    return {"version": None} | kept | free | {"weights": Weights(arrays)}


def _start_of_search(config: Any, trained: PolicySet, game: Game[Any]) -> dict[str, Any]:
    """Search has a network for each group, which is a copy of the one that played the group."""
    modules = {}
    for group in game.groups:
        able = [p for p in trained.agents if {*trained.agents_of(p, game)} & {*group.agents}]
        if len(able) > 1:
            raise ValueError(
                f"{able[0]!r} and {able[1]!r} both play {group.name}, for which search has one "
                "network; give the export as teacher"
            )
        for policy in able:
            _require_same_network(trained.modules[policy], _given(config))
            modules[group.name] = trained.modules[policy]
    if getattr(config, "search_model", None) == "learned":
        raise ValueError("a learned model needs search's own network; give the export as teacher")
    settings, arrays = predictor_start(game, modules)
    return settings | {"weights": Weights(arrays) if modules else None}


def _source_of(policy: str, config: Any, trained: PolicySet, game: Game[Any]) -> str | None:
    """The export's policy that plays the agents of `policy`, or else has its name."""
    mapped = (config.policy_mapping_fn(agent, MultiAgentEpisode()) for agent in game.agents)
    agents = {agent for agent, own in enumerate(mapped) if own == policy}
    able = [name for name in trained.agents if agents & set(trained.agents_of(name, game))]
    if policy in (able or trained.agents):
        return policy
    if len(able) > 1:
        raise ValueError(
            f"{able[0]!r} and {able[1]!r} both play agents of the policy {policy!r}; map agents to "
            "policies as the export does"
        )
    return next(iter(able), None)


def _require_same_network(module: Any, given: Mapping[str, Any]) -> None:
    """A key may repeat a default that the export does not list, so the layers are compared."""
    for key, value in given.items():
        if key in _FREE or varies(value):
            continue
        if "initializer" in key and value is not None:
            raise ValueError(f"leaves model_config {key} nothing to initialize; remove that")
        twin = type(module)(
            observation_space=module.observation_space,
            action_space=module.action_space,
            model_config=module.model_config | {key: value, "version": VERSION},
        )
        if repr(twin) != repr(module):
            raise ValueError(
                f"has other layers than model_config {key}={short_repr(value)} gives; remove that"
            )


def _require_same_class(module: Any, policy: str, config: Any) -> None:
    spec = config.rl_module_spec
    spec = getattr(spec, "rl_module_specs", {policy: spec}).get(policy)
    kind = getattr(spec, "module_class", None) or config.get_default_rl_module_spec().module_class
    if not issubclass(kind, type(module)):
        raise ValueError(
            f"is a {type(module).__name__}, but {policy!r} would be a {kind.__name__}; use the "
            "algorithm that made it, with covey's network, or imitate it"
        )


def require_weights_fit(config: Any) -> None:
    """Build each module once, since an algorithm's own settings may shape it too."""
    if (held := held_export(config)) is None or config.in_evaluation:
        return
    game = example_game(config.env_config)
    spaces = {
        config.policy_mapping_fn(game.agents[agent], MultiAgentEpisode()): (
            masked_space(group),
            group.action_space(),
        )
        for group in game.groups
        for agent in group.agents
    }
    if spaces.keys() != set(config.policies):
        return  # as in a league, where a policy may play nobody yet
    specs = config.get_multi_rl_module_spec(spaces=spaces).rl_module_specs
    for policy in (policy for policy, own in config.covey_setup.starts.items() if own["weights"]):
        try:
            specs[policy].build()
        except (ValueError, RuntimeError):
            raise ValueError(
                f"weights {held.name}: do not fit the network of {policy!r}; use the settings of "
                "the algorithm, and the open seats, that it was trained with"
            ) from None
