"""Flatland: trains on a grid of rails, under the rules of flatland-rl 4.3.0."""

from covey.envs.flatland.level import Level
from covey.envs.flatland.planner.schedule import plan_level
from covey.envs.flatland.robust import Guard, guarded
from covey.envs.flatland.sources import load_level, save_level
from covey.envs.flatland.trajectories import replay_trajectories, write_trajectory

__all__ = [
    "Guard",
    "Level",
    "guarded",
    "load_level",
    "plan_level",
    "replay_trajectories",
    "save_level",
    "write_trajectory",
]
