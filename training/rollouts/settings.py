"""The RLlib settings that runners of arrays cannot honour, and so refuse."""

from collections.abc import Iterator
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from covey.callbacks import GameMetrics

_EPISODE_HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")


def check_runner_settings(config: Any) -> None:
    for setting in _unsupported(config):
        raise ValueError(
            f"{setting} cannot be honoured when worlds are stepped as arrays; remove it, or use "
            "RLlib's own runner (arrays=False)"
        )


def _unsupported(config: Any) -> Iterator[str]:
    if not (config.enable_rl_module_and_learner and config.enable_env_runner_and_connector_v2):
        yield "the old API stack"
    for pipeline in ("env_to_module", "module_to_env", "learner"):
        builder = getattr(config, f"_{pipeline}_connector")
        if builder is not None and not getattr(builder, "leaves_data_alone", False):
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
    if config.num_learners > 1:
        yield f"num_learners={config.num_learners}"
    if config.model_config.get("use_lstm"):
        yield "use_lstm"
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
