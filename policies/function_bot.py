"""A function `act(observations, infos)` as a Bot."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.core.state_ops import take_rows
from covey.envs.adapters.own_terms import OwnTerms, players_terms
from covey.envs.adapters.pettingzoo import GameParallelEnv
from covey.policies.observing import CallerObservations, ObservingBot


class FunctionBot(ObservingBot):
    """Calls `function` once for each world, with what PettingZoo's parallel API would give.

    An ordinary environment is shown in its own terms, unless the bot is `behind_wrappers`.
    """

    def __init__(
        self,
        game: Game[Any],
        agents: Sequence[int],
        function: Callable[..., Any],
        name: str,
        behind_wrappers: bool = False,
    ) -> None:
        super().__init__(game, agents)
        self._function, self.name = function, name
        self._env = GameParallelEnv(game) if behind_wrappers else players_terms(game)
        self.takes_handed = not isinstance(self._env, OwnTerms)
        self.reads_infos = _count_arguments(function, name) == 2

    def in_seats(self, agents: Sequence[int], behind_wrappers: bool) -> "FunctionBot":
        return FunctionBot(self.game, agents, self._function, self.name, behind_wrappers)

    def with_settings(self, settings: Mapping[str, Any]) -> "FunctionBot":
        raise ValueError(f"a function takes no setting {next(iter(settings))!r}; leave it out")

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        acting = self.game.status(state)[:, self.agents] == ACTING
        for world in np.flatnonzero(acting.any(axis=1)):
            agents = self.agents[acting[world]].tolist()
            shown = CallerObservations(*self._env.show(take_rows(state, np.array([world])), agents))
            self._play(self.ask(shown, list(shown.observations)), agents, actions[world])

    def act_on(self, memory: Any, state: Any, actions: Array, handed: CallerObservations) -> None:
        if agents := handed.acting(self.game, state, self.agents):
            answer = self.ask(handed, [self.game.agents[agent] for agent in agents])
            self._play(answer, agents, actions[0])

    def ask(self, handed: CallerObservations, names: Sequence[Any]) -> Mapping[Any, Any]:
        """The function's actions for the agents `names`. It is shown no others."""
        observations = {name: handed.observations[name] for name in names}
        infos = {name: handed.infos.get(name) or {} for name in names}
        answer = self._function(*(observations, infos)[: 1 + self.reads_infos])
        if not isinstance(answer, Mapping):
            raise ValueError(f"{self.name} returned {short_repr(answer)}; return a dict by agent")
        return answer

    def _play(self, answer: Mapping[Any, Any], agents: list[int], out: Array) -> None:
        if strangers := {*map(str, answer)} - {self.game.agents[agent] for agent in self.agents}:
            stranger = short_repr(min(strangers))
            raise ValueError(f"{self.name} gave an action for {stranger}; play only its own agents")
        try:
            out[self.agents] = self._env.joint_actions(answer, agents)[0, self.agents]
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


def _count_arguments(function: Callable[..., Any], name: str) -> int:
    """`infos` is left out for a function that cannot take it."""
    if not isinstance(function, type):
        for count in (2, 1):
            try:
                inspect.signature(function).bind(*[None] * count)
            except TypeError:
                continue
            return count
    raise ValueError(f"{name} is not a player; give a function act(observations, infos), or a Bot")
