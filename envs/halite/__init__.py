"""Halite-v0: Kaggle's Halite IV."""

from covey.envs.halite import kaggle
from covey.envs.halite.replays import Replay, frame, read_replay, write_replay

__all__ = ["Replay", "frame", "kaggle", "read_replay", "write_replay"]
