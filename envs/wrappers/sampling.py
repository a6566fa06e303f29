"""What the wrappers that draw something for each episode have in common."""

from typing import Any, TypeVar

import numpy as np

from covey.core.jit import Array
from covey.core.rng import streams
from covey.core.wrapper import GameWrapper

S = TypeVar("S")

# Far from the streams of the games, which count from 0, and of the seats, which count from 1000.
TASK_STREAM, OPPONENT_STREAM, TEAM_STREAM = 900, 901, 902


class SamplingWrapper(GameWrapper[S]):
    """It lives only in a training run's EnvRunners."""

    internal = True

    def snapshot(self, state: S) -> dict[str, Any]:
        raise ValueError("an episode under a pool or a curriculum cannot be stored; use make_game")

    def _valid(self, state: S) -> bool:
        return False


def draw(seeds: Array, stream: int, weights: Any) -> Array:
    """For each of `seeds`, an index in proportion to `weights`."""
    totals = np.cumsum(weights)
    fractions = (streams(seeds, stream) >> np.uint64(11)) * 2.0**-53
    return np.searchsorted(totals / totals[-1], fractions, side="right")
