"""Training inside RLlib: configuration, the array path, and starting Ray safely."""

from covey.training.configuration import configure
from covey.training.imitation.algorithm import ImitationConfig
from covey.training.mcts.algorithm import MCTSConfig
from covey.training.ppo.paired_seed_runner import PairedSeedRunner
from covey.training.ray_start import start_ray
from covey.training.runs.run import Run, run_as_script

__all__ = [
    "ImitationConfig",
    "MCTSConfig",
    "PairedSeedRunner",
    "Run",
    "configure",
    "run_as_script",
    "start_ray",
]
