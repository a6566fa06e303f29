"""What changes in an episode of Pursuit. W is for worlds, and D for defenders."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.pursuit.rules.board import Board

RUNNING, CAUGHT, ESCAPED, TIMED_OUT = range(4)

SIGNAL_RANGE = 720_720  # divisible by 1 to 16, so `signal % signals` is uniform


class State(NamedTuple):
    status: Array  # (W, D + 1)
    time: Array  # (W,) the attacker's moves so far
    trail: Array  # (W, horizon + 1) the attacker's position at each time; 0 beyond `time`
    defenders: Array  # (W, D)
    outcome: Array  # (W,)
    signal: Array  # (W,) drawn at reset, and known to the defenders only


def allocate(board: Board, worlds: int) -> State:
    defenders = board.starts.shape[1] - 1
    return State(
        status=np.zeros((worlds, defenders + 1), np.int8),
        time=np.zeros(worlds, np.int32),
        trail=np.zeros((worlds, board.horizon + 1), np.int32),
        defenders=np.zeros((worlds, defenders), np.int32),
        outcome=np.full(worlds, TIMED_OUT, np.int8),
        signal=np.zeros(worlds, np.int32),
    )
