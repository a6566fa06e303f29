"""The settings of imitation."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module import RLModuleSpec

from covey.core.options import Options, unknown, validate
from covey.envs.halite.game import ID
from covey.envs.halite.kaggle import halite_of
from covey.policies.mapping import game_of_config
from covey.policies.networks.board import BoardModule
from covey.training.imitation.halite import Library
from covey.training.imitation.learner import ImitationLearner


class ImitationSettings(Options):
    teacher: str = "miner"
    rivals: list[str] = Field(["miner", "idle"], min_length=1)
    student_share: float = Field(0.5, ge=0, le=1)
    kept_share: float = Field(0.5, gt=0, le=1)
    replays: str | None = None
    best_seats: int = Field(2, ge=1, le=4)
    pool_capacity: int = Field(16_384, ge=1)
    replay_ratio: float = Field(2.0, gt=0)


class ImitationConfig(AlgorithmConfig):
    """Teaches a `BoardModule` to play Halite-v0. docs/halite.md describes each setting."""

    def __init__(self, algo_class: type | None = None) -> None:
        from covey.training.imitation.algorithm import Imitation

        super().__init__(algo_class=algo_class or Imitation)
        self._train_batch_size_per_learner = 32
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

    def library(self) -> Library | None:
        if self.replays is None:
            return None
        game = halite_of(game_of_config(self))
        return Library(self.replays, game, self.best_seats, float(self.gamma))

    def validate(self) -> None:
        super().validate()
        values = {name: getattr(self, name) for name in ImitationSettings.model_fields}
        validate(ImitationSettings, values, "imitation setting")
        game = game_of_config(self)
        if game.id != ID or not self.env_config.get("masks"):
            raise ValueError(f"imitation needs configure(config, {ID!r}, masks=True)")
        for name in (self.teacher, *self.rivals):
            if name not in game.players:
                raise unknown("teacher or rival", name, game.players)
        if self.num_env_runners or self.num_learners:
            raise ValueError(
                "imitation runs in one process; leave num_env_runners and num_learners at 0"
            )
        if library := self.library():
            library.lesson(np.random.default_rng(0))  # fails unless one replay can be used

    def get_default_learner_class(self) -> type:
        return ImitationLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(BoardModule)

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return super()._model_config_auto_includes | {"board": {}}
