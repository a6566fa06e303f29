"""A recipe declares an algorithm, and a RecipeConfig makes it one of RLlib's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ray.rllib.core.rl_module import RLModuleSpec

from covey.core import ray_compat
from covey.core.options import Options, unknown, validate
from covey.core.worlds import Worlds
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.policies.mapping import game_of_config
from covey.policies.networks.modules import SWITCHES, GameModule
from covey.training.config.game_config import GameConfig
from covey.training.config.refusals import check_sampler_settings, forget_ignored_settings
from covey.training.learning.learner import ArrayLearner
from covey.training.learning.loop import LoopAlgorithm, TrainingLoop
from covey.training.sampling.runner import ArrayEnvRunner
from covey.training.sampling.sampler import Actor, Recorder
from covey.training.sampling.units import decision_recorder, network_actor


@dataclass(frozen=True)
class Recipe:
    """The parts of an algorithm. Only the Learner has no default."""

    learner: type[ArrayLearner]
    #: Its own settings. Each becomes an attribute of the config, and an argument of `training`.
    settings: type[Options] = Options
    #: Called with the runner and the worlds. By default each agent plays by its policy's network.
    actor: Callable[[Any, Worlds], Actor] = network_actor
    #: Called with the actor. By default a table has a row for each decision of an agent or unit.
    recorder: Callable[[Any], Recorder] = decision_recorder
    loop: type[TrainingLoop] = TrainingLoop
    runner: type[ArrayEnvRunner] = ArrayEnvRunner
    #: The RLModule of every policy. By default it is covey's actor and critic for each group.
    module: type | None = None
    #: Which of `central_critic` and `use_lstm` it takes.
    switches: tuple[str, ...] = SWITCHES
    #: Whether its loop draws minibatches from a buffer. One sample of each runner is then a batch,
    #: remote runners always sample while it learns, and it has one Learner.
    replays: bool = False


class RecipeAlgorithm(LoopAlgorithm):
    @classmethod
    def get_default_config(cls) -> "RecipeConfig":
        return RecipeConfig()


class RecipeConfig(GameConfig):
    """The config of an algorithm on covey's sampler. A subclass sets `recipe`."""

    recipe: ClassVar[Any] = Recipe(ArrayLearner)
    #: The keys of `model_config` that shaped the network before networks had a version.
    first_model_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or RecipeAlgorithm)
        self.covey_setup, self.env_runner_cls = None, self.recipe.runner
        self.shuffle_batch_per_epoch, self.rollout_fragment_length = True, "auto"
        self.train_batch_size = 4000
        for name, field in self.recipe.settings.model_fields.items():
            # Plain attributes, so that Tune can vary each of them.
            setattr(self, name, field.get_default(call_default_factory=True))

    def training(self, **settings: Any) -> Self:
        for name in settings.keys() & self.recipe.settings.model_fields.keys():
            setattr(self, name, settings.pop(name))
        return super().training(**settings)

    def set_settings(self, kind: type[Options], what: str, settings: dict[str, Any]) -> Self:
        for name, value in settings.items():
            if name not in kind.model_fields:
                raise unknown(what, name, kind.model_fields)
            setattr(self, name, value)
        return self

    def checked_settings(self, kind: Any, what: str) -> Any:
        return validate(kind, {name: getattr(self, name) for name in kind.model_fields}, what)

    def uses_sampler(self) -> bool:
        return True

    def get_default_learner_class(self) -> type:
        return self.recipe.learner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(self.recipe.module or GameModule)

    def validate(self) -> None:
        name = type(self).__name__
        if self.covey_setup is None:
            if self.env not in (None, GameMultiAgentEnv) and not self.plays_all_seats:
                raise ValueError(
                    f"{name} needs its game from configure; call configure(config, env)"
                )
            check_sampler_settings(self)
        super().validate()
        self.checked_settings(self.recipe.settings, "training setting")
        if not self.create_local_env_runner and not self.in_evaluation:
            raise ValueError(f"{name} works on the local runner; keep create_local_env_runner")
        if self.recipe.replays and (self.minibatch_size is not None or self.num_epochs != 1):
            raise ValueError(
                f"{name} takes no epochs or minibatches; set replay_ratio in place of num_epochs "
                "and minibatch_size"
            )
        if self.recipe.replays and self.algorithm_config_overrides_per_module:
            raise ValueError(
                f"{name} trains one policy; in place of algorithm_config_overrides_per_module, "
                "give its settings to training()"
            )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        config = super().from_state(state)
        if "covey_setup" not in state:
            # A checkpoint of the first release goes on without the settings that it passed over.
            model = config.model_config
            kept = {key: model[key] for key in config.first_model_keys if key in model}
            if all("view_channels" not in g.network for g in game_of_config(config).full.groups):
                kept.pop("conv_filters", None)
            ray_compat.set_raw_setting(config, "model_config", kept)
            config.algorithm_config_overrides_per_module = {}
            config.num_epochs, config.minibatch_size = 1, None
            forget_ignored_settings(config)
        return config
