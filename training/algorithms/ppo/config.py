"""What `configure` adds to a PPOConfig. The algorithm stays RLlib's own `PPO`."""

import inspect
from typing import Any

from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.core.game import Game
from covey.training.algorithms.ppo.learner import ArrayPPOLearner
from covey.training.config.game_config import GameConfig, extends
from covey.training.config.recipes import Recipe


def _has_stock_step(algorithm_class: Any) -> bool:
    """Ray wraps each method of an actor's class, as of a trial's."""
    step = getattr(algorithm_class, "training_step", PPO.training_step)  # the class may be a name
    return inspect.unwrap(step) is inspect.unwrap(PPO.training_step)


class UseTrainingLoop(RLlibCallback):
    """Puts covey's training step in place of PPO's, which cannot sample while it learns."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        if not _has_stock_step(type(algorithm)):
            return
        loop, cleanup = algorithm.config.recipe.loop(algorithm), algorithm.cleanup
        algorithm.loop, algorithm.training_step = loop, loop.step
        algorithm.cleanup = lambda: (cleanup(), loop.workers.close())[0]


@extends(PPOConfig)
class GamePPOConfig(GameConfig, PPOConfig):
    recipe = Recipe(learner=ArrayPPOLearner)

    def get_default_learner_class(self) -> Any:
        usual = super().get_default_learner_class()
        return ArrayPPOLearner if usual is PPOTorchLearner else usual

    def fit_to(self, game: Game[Any]) -> None:
        super().fit_to(game)
        self.set_callback(UseTrainingLoop, wanted=self.uses_sampler())
        if self.uses_sampler() and not self.use_gae and self.lambda_ != 1:
            raise ValueError("use_gae=False means lambda_=1; leave one of them out")
        if self.sample_while_learning and not _has_stock_step(self.algo_class):
            raise ValueError("a training_step of your own cannot sample_while_learning; remove one")
