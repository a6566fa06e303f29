"""The RLlib settings that the sampler cannot honour, and so refuses."""

from collections.abc import Iterator
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from covey.callbacks import GameMetrics
from covey.core import ray_compat
from covey.policies.mapping import has_custom_connector

_EPISODE_HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")
_NO_OFFLINE = "covey's runners do not read offline data, so remove it"
_WRAP = "change the game with wrappers=[...]"
#: Settings that would be passed over in silence, each with what to do instead.
IGNORED = {
    "model": "give the network's settings to rl_module(model_config=...)",
    "num_gpus": "use learners(num_gpus_per_learner=...)",
    "optimizer": "choose one in a learner_class",
    "observation_fn": _WRAP,
    "observation_space": _WRAP,
    "action_space": _WRAP,
    "action_mask_key": "masks come from the game, so remove it",
    "input_": _NO_OFFLINE,
    "off_policy_estimation_methods": _NO_OFFLINE,
    "offline_evaluation_interval": _NO_OFFLINE,
    "num_offline_eval_runners": _NO_OFFLINE,
    "checkpoint_trainable_policies_only": "remove it",
    "export_native_model_files": "use covey export",
    "compress_observations": "remove it",
    "fake_sampler": "remove it",
    "never_skip_update": "remove it",
    "torch_compile_worker": "remove it",
    "torch_ddp_kwargs": "covey's Learners add up their gradients themselves, so remove it",
}


def check_sampler_settings(config: Any) -> None:
    recipe, name = config.recipe, type(config).__name__
    for setting in _unsupported(config):
        other = ", or use RLlib's own runner (arrays=False)" * (config.stock_config is not None)
        raise ValueError(
            f"{setting} cannot be honoured when worlds are stepped as arrays; remove it{other}"
        )
    for setting, remedy in _ignored(config):
        raise ValueError(f"{setting} would have no effect; {remedy}")
    for setting, base in (("env_runner_cls", recipe.runner), ("learner_class", recipe.learner)):
        if not issubclass(getattr(config, setting) or object, base):
            raise ValueError(f"on arrays, the {setting} of {name} must derive from {base.__name__}")
    together, worlds = config.env_runner_cls.worlds_together, config.num_envs_per_env_runner
    if isinstance(worlds, int) and worlds % together:
        raise ValueError(f"num_envs_per_env_runner must be a multiple of {together}")


def forget_ignored_settings(config: Any) -> None:
    """Put back to their defaults the settings that would have no effect."""
    usual = type(config)()
    for setting, _ in list(_ignored(config)):
        setattr(config, setting, getattr(usual, setting))


def _ignored(config: Any) -> Iterator[tuple[str, str]]:
    usual = type(config)()
    for setting, remedy in IGNORED.items():
        # An older Ray lacks some.
        if hasattr(usual, setting) and getattr(config, setting) != getattr(usual, setting):
            yield setting, remedy
    mode = config.gym_env_vectorize_mode
    if str(getattr(mode, "value", mode)).lower() != "sync":
        yield "gym_env_vectorize_mode", "all worlds are stepped as one batch, so remove it"
    each = ray_compat.raw_setting(config, "train_batch_size_per_learner")
    if each is not None and config.train_batch_size not in (usual.train_batch_size, each):
        yield "train_batch_size", "train_batch_size_per_learner is set too, so keep one of them"
    if config.num_gpus_per_env_runner and not (config.num_env_runners or config.in_evaluation):
        yield (
            "num_gpus_per_env_runner",
            "RLlib gives a GPU only to remote runners, so set num_env_runners",
        )


def _unsupported(config: Any) -> Iterator[str]:
    if not (config.enable_rl_module_and_learner and config.enable_env_runner_and_connector_v2):
        yield "the old API stack"
    if config.framework_str != "torch":
        yield f"framework({config.framework_str!r})"
    for pipeline in ("env_to_module", "module_to_env", "learner"):
        if has_custom_connector(config, f"{pipeline}_connector"):
            yield f"{pipeline}_connector"
        if not getattr(config, switch := f"add_default_connectors_to_{pipeline}_pipeline"):
            yield f"{switch}=False"
    for hook in _EPISODE_HOOKS:
        if getattr(config, f"callbacks_{hook}"):
            yield f"the callback {hook}"
        handled = (getattr(RLlibCallback, hook), getattr(GameMetrics, hook))
        for callbacks in force_list(config.callbacks_class):
            kind = callbacks if isinstance(callbacks, type) else type(callbacks())
            if getattr(kind, hook) not in handled:
                yield f"the callback {kind.__name__}.{hook}"
    if config.num_learners > 1 and config.recipe.replays:
        yield f"num_learners={config.num_learners}"
    if config.num_learners > 1 and config.torch_compile_learner:
        yield "torch_compile_learner with several Learners"
    if config.observation_filter != "NoFilter":
        yield "observation_filter"
    for setting in (
        "num_aggregator_actors_per_learner",
        "restart_failed_sub_environments",
        "remote_worker_envs",
        "clip_rewards",
        "render_env",
        "output",
    ):
        if getattr(config, setting):
            yield setting
