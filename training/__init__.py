"""Training inside RLlib: configuration, algorithms and their parts, runs, and starting Ray."""

import covey.training.algorithms.ppo.config  # noqa: F401 (it extends PPOConfig for `configure`)
from covey.training.algorithms.imitation.config import ImitationConfig
from covey.training.algorithms.mcts.config import MCTSConfig
from covey.training.algorithms.ppo.paired_seed_runner import PairedSeedRunner
from covey.training.algorithms.qmix.config import QMIXConfig
from covey.training.config.configuration import configure
from covey.training.config.recipes import Recipe, RecipeConfig
from covey.training.exploiting.api import exploit
from covey.training.learning.advantages import advantages
from covey.training.learning.learner import ArrayLearner
from covey.training.learning.loop import TrainingLoop
from covey.training.ray_start import start_ray
from covey.training.runs.run import Run, run_as_script
from covey.training.sampling.actors import NetworkActor
from covey.training.sampling.sampler import Actor, Recorder
from covey.training.sampling.step import Decisions, Rollout, Step

__all__ = [
    "Actor",
    "ArrayLearner",
    "Decisions",
    "ImitationConfig",
    "MCTSConfig",
    "NetworkActor",
    "PairedSeedRunner",
    "QMIXConfig",
    "Recipe",
    "RecipeConfig",
    "Recorder",
    "Rollout",
    "Run",
    "Step",
    "TrainingLoop",
    "advantages",
    "configure",
    "exploit",
    "run_as_script",
    "start_ray",
]
