"""Playing players against a game, and saying how sure the result is."""

from covey.evaluation.api import evaluate, leaderboard
from covey.evaluation.submissions.process import Limits

__all__ = ["Limits", "evaluate", "leaderboard"]
