"""The config of imitation."""

import pkgutil
from pathlib import Path
from typing import Any, Self

import numpy as np
from ray.rllib.core.rl_module import RLModuleSpec

from covey.policies.mapping import game_of_config
from covey.policies.networks.board import BoardModule
from covey.training.algorithms.imitation.examples import TEACHERS, ImitationSettings, Teacher
from covey.training.algorithms.imitation.learner import ImitationLearner
from covey.training.algorithms.imitation.lessons import ExampleRecorder, LessonRunner, TeacherActor
from covey.training.algorithms.imitation.loop import PoolLoop
from covey.training.config.recipes import Recipe, RecipeConfig
from covey.training.learning.group import takes_rollouts
from covey.training.learning.loop import LoopAlgorithm

_GAMES_A_LESSON = 4


class ImitationConfig(RecipeConfig):
    """Teaches a `BoardModule` to play as a teacher does. docs/training.md has each setting."""

    recipe = Recipe(
        learner=ImitationLearner,
        settings=ImitationSettings,
        actor=TeacherActor,
        recorder=ExampleRecorder,
        loop=PoolLoop,
        runner=LessonRunner,
        switches=(),
        replays=True,
    )
    first_model_keys = ("fcnet_hiddens", "board", "temperature", "weights")

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or Imitation)
        self.num_envs_per_env_runner = _GAMES_A_LESSON
        self.train_batch_size = 32
        self.lr = 1e-3
        self.grad_clip = 1.0

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        config = super().from_state(state)
        if not takes_rollouts(config):  # the first two releases played lessons without a runner
            config.env_runner_cls, config.num_envs_per_env_runner = LessonRunner, _GAMES_A_LESSON
        return config

    def imitate(self, **settings: Any) -> Self:
        if settings.get("replays") is not None:
            # A trial has its own working folder.
            settings["replays"] = str(Path(str(settings["replays"])).expanduser().resolve())
        return self.set_settings(ImitationSettings, "imitation setting", settings)

    def build_teacher(self, reads_replays: bool = True) -> Teacher:
        settings = self.checked_settings(ImitationSettings, "imitation setting")
        settings = settings if reads_replays else settings.model_copy(update={"replays": None})
        game = game_of_config(self)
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
        if library := self.build_teacher().library:
            library.lesson(np.random.default_rng(0))  # fails unless one replay can be used
            if self.num_env_runners:
                raise ValueError("replays are read by the algorithm; leave num_env_runners at 0")
        if len(self.policies) != 1:
            raise ValueError("imitation trains one policy; give multi_agent no other policies")

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(BoardModule)


class Imitation(LoopAlgorithm):
    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        return ImitationConfig()
