"""What the configs of covey's own algorithms share."""

from typing import Any, ClassVar, Self

from covey.core import ray_compat
from covey.policies.mapping import game_of_config
from covey.training.game_config import GameConfig
from covey.training.rollouts.settings import (
    check_runner_settings,
    forget_ignored_settings,
    refuse_ignored_settings,
)


class OwnAlgorithmConfig(GameConfig):
    """They train one policy, on minibatches that they draw from a buffer."""

    #: The keys of `model_config` that shaped the network before networks had a version.
    first_model_keys: ClassVar[tuple[str, ...]]

    def __init__(self, algo_class: type) -> None:
        super().__init__(algo_class=algo_class)
        self.covey_setup = None

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        config = super().from_state(state)
        if "covey_setup" not in state:
            # A checkpoint of the first release goes on without the settings that it passed over.
            model = config.model_config
            kept = {key: model[key] for key in config.first_model_keys if key in model}
            if all("view_channels" not in g.network for g in game_of_config(config).full.groups):
                kept.pop("conv_filters", None)
            ray_compat.give(config, "model_config", kept)
            config.algorithm_config_overrides_per_module = {}
            config.num_epochs, config.minibatch_size = 1, None
            forget_ignored_settings(config)
        return config

    def validate(self) -> None:
        check_runner_settings(self)
        refuse_ignored_settings(self)
        super().validate()
        name = type(self).__name__
        if self.minibatch_size is not None or self.num_epochs != 1:
            raise ValueError(
                f"{name} takes no epochs or minibatches; set replay_ratio in place of num_epochs "
                "and minibatch_size"
            )
        if self.algorithm_config_overrides_per_module:
            raise ValueError(
                f"{name} trains one policy; in place of algorithm_config_overrides_per_module, "
                "give its settings to training()"
            )
        if not self.create_local_env_runner and not self.in_evaluation:
            raise ValueError(f"{name} works on the local runner; keep create_local_env_runner")
