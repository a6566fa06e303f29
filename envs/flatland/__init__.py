"""Flatland: trains on a grid of rails, under the rules of flatland-rl 4.3.0."""

from covey.envs.flatland.formats.sources import load_level, save_level
from covey.envs.flatland.level import Level
from covey.envs.flatland.obs_builder import ObsBuilder
from covey.envs.flatland.robust.wrapper import Guard
from covey.envs.flatland.schedule import plan_level
from covey.envs.flatland.trajectories import write_trajectory
from covey.envs.flatland.view import RailView

__all__ = [
    "Guard",
    "Level",
    "ObsBuilder",
    "RailView",
    "load_level",
    "plan_level",
    "save_level",
    "write_trajectory",
]
