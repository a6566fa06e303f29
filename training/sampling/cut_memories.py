"""Gives each piece of a cut episode the memory that its agents had at the cut."""

from typing import Any

import numpy as np
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer


class CutMemories:
    """RLlib's learner starts a piece from the `state_out` just before it, in the lookback buffer.

    But RLlib measures the lookback in env steps, so an agent that was waiting may have none there.
    """

    def __init__(self) -> None:
        #: The last `state_out` by agent, for each episode under way.
        self._last: dict[str, dict[Any, Any]] = {}

    def mend(self, episodes: list[Any]) -> None:
        """Call with each sample, in order."""
        before, self._last = self._last, {}
        for episode in episodes:
            last = before.get(episode.id_, {})
            for agent, own in episode.agent_episodes.items():
                if not len(own) or Columns.STATE_OUT not in own.extra_model_outputs:
                    continue
                if agent in last:
                    _look_back_to(own, last[agent])
                # A copy, or it would keep the whole piece alive.
                newest = own.get_extra_model_outputs(Columns.STATE_OUT, -1)
                last[agent] = tree.map_structure(np.array, newest)
            if not episode.is_done:
                self._last[episode.id_] = last


def _look_back_to(episode: Any, state: Any) -> None:
    if episode.extra_model_outputs[Columns.STATE_OUT].lookback:
        return
    states = episode.get_extra_model_outputs(Columns.STATE_OUT)
    if episode.is_numpy:
        states = tree.map_structure(lambda a, rest: np.concatenate([a[None], rest]), state, states)
    else:
        states = [state, *states]
    episode.extra_model_outputs[Columns.STATE_OUT] = InfiniteLookbackBuffer(states, lookback=1)
