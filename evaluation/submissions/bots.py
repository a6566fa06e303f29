"""Submissions as bots of one world: what they are shown, and what is made of their answers."""

import base64
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from covey.core.bots import Bot
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import brief
from covey.envs.adapters.pettingzoo import GameParallelEnv
from covey.envs.halite import kaggle
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions.process import Limits, Process, Submission
from covey.evaluation.timing import Timing

TURN_SECONDS, OVERAGE_SECONDS = 3.0, 60.0  # Kaggle's for Halite


class SubmissionBot(Bot):
    """Plays one episode, in a process that starts at once. Always `close` it."""

    def __init__(
        self,
        game: Game[Any],
        agents: Sequence[int],
        submission: Submission,
        limits: Limits,
        seed: int,
    ) -> None:
        super().__init__(game, agents)
        turn, overage = limits.turn_seconds, limits.overage_seconds
        self.turn = getattr(game.options, "act_timeout", TURN_SECONDS) if turn is None else turn
        self.overage = OVERAGE_SECONDS if overage is None else overage
        self.timing = Timing()
        self.process = Process(submission, limits, seed)

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        acting = self.agents[self.game.status(state)[0, self.agents] == ACTING].tolist()
        if not acting:
            return
        arguments = to_json(self.arguments(state, acting), fallback=_encode_array)
        try:
            answer, took = self.process.ask(arguments, self.turn + self.overage)
            self.timing.add(took)
            if took > self.turn + self.overage:
                raise Forfeit(f"ran out of time: answered after {took:.3g} s", "TIMEOUT")
            self.overage -= max(took - self.turn, 0)
            actions[0, self.agents] = self.actions(state, acting, answer)[self.agents]
        except Forfeit:
            self.close()
            raise

    @abstractmethod
    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]: ...

    @abstractmethod
    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        """`answer` as actions (A, U)."""

    def close(self) -> None:
        self.process.close()


class ActBot(SubmissionBot):
    """Calls `act(observations, infos)` with what PettingZoo's parallel API would give."""

    def __init__(self, game: Game[Any], *rest: Any) -> None:
        self.face = GameParallelEnv(game)
        super().__init__(game, *rest)

    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]:
        return self.face.show(state, acting)

    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        if not isinstance(answer, dict):
            raise Forfeit(f"returned {brief(answer)}, not a dict of actions by agent", "INVALID")
        if strangers := set(answer) - {self.game.agents[agent] for agent in self.agents}:
            raise Forfeit(f"gave an action for {brief(min(strangers))}, not its agent", "INVALID")
        try:
            return self.face.joint_actions(answer, acting)[0]
        except ValueError as error:
            raise Forfeit(f"gave a bad action: {error}", "INVALID") from None


class KaggleBot(SubmissionBot):
    """Calls `agent(observation, configuration)` as Kaggle does."""

    _briefed = False  # the settings are sent once, with the first observation

    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]:
        seen = kaggle.observation(state, 0, acting[0], self.overage)
        if self._briefed:
            # Writing and parsing the board as decimals would take most of a quick bot's turn.
            return [seen | {"halite": state.halite[0].tobytes().hex()}]
        self._briefed = True
        settings = kaggle.configuration(kaggle.halite_of(self.game), state)
        return seen, settings | {"actTimeout": self.turn}

    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        if answer and not isinstance(answer, dict):
            raise Forfeit(f"returned {brief(answer)}, not a dict of orders by unit", "INVALID")
        if fault := kaggle.action_fault(answer):
            raise Forfeit(f"gave a bad order: {fault}", "INVALID")
        answers = [answer if seat in acting else None for seat in range(len(self.game.agents))]
        return kaggle.actions_from(kaggle.halite_of(self.game), state, 0, answers)


def _encode_array(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value.item()
    return {"__array__": [value.dtype.str, value.shape, base64.b64encode(value.tobytes())]}
