"""Guards, which stand between any policy and the railway and make its actions safe."""

from covey.envs.flatland.robust.wrapper import Guard, RobustActions, guarded

__all__ = ["Guard", "RobustActions", "guarded"]
