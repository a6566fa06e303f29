"""Imitation and its config: gather a lesson, then learn from the pool of examples."""

import pkgutil
from pathlib import Path
from typing import Any, Self

import numpy as np
from ray.rllib.algorithms import Algorithm
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GAME_RESULTS
from covey.core import ray_compat
from covey.core.options import unknown, validate
from covey.policies.mapping import game_of_config
from covey.policies.networks.board import BoardModule
from covey.training.imitation.examples import (
    TEACHERS,
    ExamplePool,
    ImitationSettings,
    Lesson,
    Teacher,
)
from covey.training.imitation.learner import ImitationLearner
from covey.training.own_algorithm import OwnAlgorithmConfig

_OWN_STATE = "imitation"
_STEPS = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)


class ImitationConfig(OwnAlgorithmConfig):
    """Teaches a `BoardModule` to play as a teacher does. docs/training.md has each setting."""

    fits_networks = True
    first_model_keys = ("fcnet_hiddens", "board", "temperature", "weights")

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or Imitation)
        self.train_batch_size = 32
        self.lr = 1e-3
        self.grad_clip = 1.0
        # Plain attributes, so that Tune can vary each of them.
        for name, value in ImitationSettings():
            setattr(self, name, value)

    def imitate(self, **settings: Any) -> Self:
        if settings.get("replays") is not None:
            # A trial has its own working folder.
            settings["replays"] = str(Path(str(settings["replays"])).expanduser().resolve())
        for name, value in settings.items():
            if name not in ImitationSettings.model_fields:
                raise unknown("imitation setting", name, ImitationSettings.model_fields)
            setattr(self, name, value)
        return self

    def build_teacher(self) -> Teacher:
        values = {name: getattr(self, name) for name in ImitationSettings.model_fields}
        settings, game = (
            validate(ImitationSettings, values, "imitation setting"),
            game_of_config(self),
        )
        if game.id not in TEACHERS or not self.env_config.get("masks"):
            ids = " or ".join(map(repr, TEACHERS))
            raise ValueError(f"imitation needs configure(config, {ids}, masks=True)")
        if "choices" in game.groups[0].network:
            raise ValueError("imitation is for the board's planes; leave out observation")
        if game.wrappers:
            raise ValueError("imitation makes its examples from the bare game; leave out wrappers")
        return pkgutil.resolve_name(TEACHERS[game.id])(game, settings, float(self.gamma))

    def validate(self) -> None:
        super().validate()
        if self.in_evaluation:
            return
        self.build_teacher().check()
        if self.num_env_runners or self.num_learners:
            raise ValueError(
                "imitation runs in one process; leave num_env_runners and num_learners at 0"
            )
        if len(self.policies) != 1:
            raise ValueError("imitation trains one policy; give multi_agent no other policies")

    def get_default_learner_class(self) -> type:
        return ImitationLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(BoardModule)


class Imitation(Algorithm):
    config: ImitationConfig

    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        return ImitationConfig()

    def setup(self, config: ImitationConfig) -> None:
        super().setup(config)
        (self._policy,) = self.config.policies
        self._teacher = self.config.build_teacher()
        self._figures: dict[str, float] = {}
        self.pool = ExamplePool(self.config.pool_capacity)

    def training_step(self) -> None:
        config, steps = self.config, int(self.metrics.peek(_STEPS, default=0))
        # Seeded by the steps so far, so that a resumed run does not play the same games again.
        rng = np.random.default_rng(np.random.SeedSequence(config.seed, spawn_key=(steps,)))
        # An untrained student would fill the pool with games in which nothing is ever built.
        student = self.env_runner.module[self._policy] if self.pool.size else None
        with self.metrics.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)):
            lesson, figures = self._teacher.lesson(student, rng)
        self.pool.add(lesson.examples, rng)
        self._figures |= figures
        self._report(lesson)
        size = config.total_train_batch_size
        count = max(round(len(lesson.examples.returns) * config.replay_ratio / size), 1)
        with self.metrics.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
            for _ in range(count):
                results = self.learner_group.update(
                    batch=MultiAgentBatch({self._policy: self._minibatch(size, rng)}, size),
                    timesteps={_STEPS[1]: steps},
                )
                self.metrics.aggregate(results, key=keys.LEARNER_RESULTS)
        with self.metrics.log_time((keys.TIMERS, keys.SYNCH_WORKER_WEIGHTS_TIMER)):
            self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group)

    def _minibatch(self, size: int, rng: np.random.Generator) -> Any:
        examples = self._teacher.varied(self.pool.draw(size, rng), rng)
        legal = examples.legal.reshape(size, -1).view(np.int8)
        return SampleBatch(
            {
                Columns.OBS: {"observation": examples.planes, "action_mask": legal},
                Columns.ACTIONS: examples.actions,
                Columns.VALUE_TARGETS: examples.returns,
            }
        )

    def _report(self, lesson: Lesson) -> None:
        """Under the keys that a runner would use."""
        turns = len(lesson.examples.returns)
        self.metrics.log_value(_STEPS, lesson.steps, reduce="lifetime_sum")
        taught = (keys.ENV_RUNNER_RESULTS, keys.NUM_MODULE_STEPS_SAMPLED_LIFETIME, self._policy)
        self.metrics.log_value(taught, turns, reduce="lifetime_sum")
        self.metrics.log_dict(self._figures, key=(keys.ENV_RUNNER_RESULTS, GAME_RESULTS), window=1)
        self.metrics.log_value("pool_size", self.pool.size, window=1)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if ray_compat.wants_component(self, _OWN_STATE, components, not_components):
            state[_OWN_STATE] = {"pool": self.pool.get_state(), "figures": dict(self._figures)}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get(_OWN_STATE):
            self.pool.set_state(own["pool"])
            self._figures = dict(own["figures"])
