"""RLlib and Tune callbacks."""

from covey.callbacks.metrics import GameMetrics

__all__ = ["GameMetrics"]
