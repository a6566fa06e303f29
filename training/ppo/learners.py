"""RLlib's LearnerGroup, for rollouts."""

from typing import Any


def takes_rollouts(config: Any) -> bool:
    """Whether the config's runners step worlds as arrays."""
    return getattr(config.env_runner_cls, "one_env", False)
