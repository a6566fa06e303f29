"""Where the trains of a Match were at every step."""

import copy

import numpy as np

from covey.core.jit import Array
from covey.core.state_ops import map_leaves
from covey.envs.flatland.level import Level
from covey.envs.flatland.state import State, find_state, with_fields
from covey.evaluation.matches import Match


class Trace:
    """Call `look` before each step of the match, and after the last.

    One step of a dispatcher, or of priorities, runs a whole episode. So the rules are made to log
    their actions, from which the steps in between are played again.
    """

    def __init__(self, match: Match, kept: np.dtype) -> None:
        """`kept` names the fields of the trains' records that are wanted."""
        state, self._rules = find_state(match.worlds.state), match.game.unwrapped
        worlds, trains = state.trains.shape
        steps = max(level.horizon for level in state.levels)
        self._start = map_leaves(np.copy, state._replace(log=state.log[:, :0], guard=()))
        if not state.log.shape[1]:  # players keep `match.state`, in the shape that they know
            log = np.zeros((worlds, steps, trains), np.int8)
            match.worlds.state = with_fields(match.worlds.state, log=log)
        self.state: State = find_state(match.worlds.state)
        self._fields = list(kept.names or ())
        self._moments = np.zeros((steps + 1, worlds, trains), kept)
        self._seen = np.zeros((steps + 1, worlds), np.bool_)
        self._watched = self.state.trains[self._fields]

    def look(self) -> None:
        now = self.state.time.max()
        self._moments[now], self._seen[now] = self._watched, self.state.time == now

    def episodes(self) -> list[tuple[Level, Array, Array]]:
        """For each world: its level, its trains (steps + 1, N), and their last records (N,)."""
        state = self.state
        unseen = ~self._seen & (np.arange(len(self._seen))[:, None] <= state.time)
        if unseen.any():
            self._play_again(unseen)
        return [
            (level, self._moments[: end + 1, row, : level.trains], trains[: level.trains])
            for row, (level, end, trains) in enumerate(
                zip(state.levels, state.time, state.trains, strict=True)
            )
        ]

    def _play_again(self, unseen: Array) -> None:
        plain = copy.copy(self._rules)
        plain.mode = 0  # type: ignore[attr-defined]  # as the log is five-way, for every train
        state, paid = self._start, np.zeros(self.state.trains.shape)
        for time in range(self.state.time.max()):
            plain._run_step(state, self.state.log[:, time, :, None].astype(np.int64), paid)
            rows = unseen[time + 1]
            self._moments[time + 1, rows] = state.trains[self._fields][rows]
