"""Counts and distances as features."""

from covey.core.jit import helper


@helper
def squash(count: float) -> float:
    """Into (-1, 1), keeping small numbers far apart."""
    return count / (abs(count) + 2)
