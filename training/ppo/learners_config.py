"""The part of a configured config that makes its Learners."""

from typing import Any

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.utils import force_list

from covey.core import ray_compat
from covey.training.ppo.checked_learner import CheckedPPOLearner
from covey.training.ppo.learners import RolloutLearnerGroup, takes_rollouts
from covey.training.ppo.sample_ahead import SampleAhead

AHEAD_NEEDS_ARRAYS = "sample_while_learning is for PPO with arrays=True; leave it out"


class LearnersConfig(AlgorithmConfig):
    sample_while_learning = False
    callbacks_class: Any

    def validate(self) -> None:
        if self.sample_while_learning and not self.in_evaluation:
            if not self._learns_from_rollouts():
                raise ValueError(AHEAD_NEEDS_ARRAYS)
            if not self.num_env_runners:
                raise ValueError(
                    "sample_while_learning needs a runner in another process; set num_env_runners"
                )
        listed = force_list(self.callbacks_class)
        wanted = bool(self.sample_while_learning)
        if wanted != (SampleAhead in listed) and not ray_compat.is_frozen(self):
            others = [own for own in listed if own is not SampleAhead]
            self.callbacks_class = others + [SampleAhead] * wanted
        super().validate()

    def build_learner_group(
        self, *, rl_module_spec: Any = None, placement_group: Any = None, **source: Any
    ) -> Any:
        spec = rl_module_spec or self.get_multi_rl_module_spec(**source)
        config = self.copy(copy_frozen=False)
        if config.learner_class is PPOTorchLearner:  # the same updates, but a right restore
            ray_compat.give(config, "learner_class", CheckedPPOLearner)
        with ray_compat.learners_on_loopback():
            if not self._learns_from_rollouts():
                return super(LearnersConfig, config).build_learner_group(
                    rl_module_spec=spec, placement_group=placement_group
                )
            return RolloutLearnerGroup(
                config=config, module_spec=spec, placement_group=placement_group
            )

    def _learns_from_rollouts(self) -> bool:
        return isinstance(self, PPOConfig) and takes_rollouts(self)
