"""RLlib and Tune callbacks."""

from covey.callbacks.curriculum import Curriculum
from covey.callbacks.gating import Gating
from covey.callbacks.metrics import GameMetrics
from covey.callbacks.pool import OpponentPool
from covey.callbacks.recording import Recording

__all__ = ["Curriculum", "GameMetrics", "Gating", "OpponentPool", "Recording"]
