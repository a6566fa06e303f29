"""Submissions as bots of one world: what they are shown, and what is made of their answers."""

import base64
import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic_core import to_json

from covey.core.bots import Bot
from covey.core.game import ACTING, Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.adapters.own_terms import OwnTerms, players_terms
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions.bundle import Bundle
from covey.evaluation.submissions.process import Limits, Process, Submission
from covey.evaluation.timing import Timing, Usage

TURN_SECONDS, OVERAGE_SECONDS = 3.0, 60.0


class SubmissionBot(Bot):
    """Plays one episode, in a process that starts at once. Always `close` it."""

    #: The other end of its protocol, a module of bot_runtime.
    runtime: ClassVar[str]
    #: A module that the submission's interpreter must have.
    needs: ClassVar[str | None] = None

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
        self.timing, self._drawn = Timing(), 0.0
        # All that an episode hides follows from its seed.
        hashed = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:4])
        self.process = Process(submission, self.runtime, limits, hashed)

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        acting = self.agents[self.game.status(state)[0, self.agents] == ACTING].tolist()
        if not acting:
            return
        arguments = to_json(self.arguments(state, acting), fallback=_encode_array)
        try:
            answer, took = self.process.ask(arguments, self.turn, self.turn + self.overage)
            self.timing.add(took)
            if took > self.turn + self.overage:
                raise Forfeit(f"ran out of time: answered after {took:.3g} s", "TIMEOUT")
            self.overage -= (drawn := max(took - self.turn, 0))
            self._drawn += drawn
            actions[0, self.agents] = self.actions(state, acting, answer)[self.agents]
        except Forfeit:
            self.close()
            raise

    def usage(self) -> Usage:
        return Usage(self.turn, self.overage + self._drawn, self._drawn, self.process.peak_memory)

    @staticmethod
    def suits(bundle: Bundle, game: Game[Any]) -> bool:
        """Whether `bundle` follows this protocol. A ValueError says that it cannot play `game`."""
        return True

    @abstractmethod
    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]: ...

    @abstractmethod
    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        """`answer` as actions (A, U)."""

    def close(self) -> None:
        self.process.close()


class ActBot(SubmissionBot):
    """Calls `act(observations, infos)` with what PettingZoo's parallel API would give."""

    runtime = "act"

    def __init__(self, game: Game[Any], *rest: Any) -> None:
        self.adapter = players_terms(game, own_infos=False)  # they may hold what it must not know
        super().__init__(game, *rest)

    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]:
        observations, infos = self.adapter.show(state, acting)
        return _tagged(observations) if isinstance(self.adapter, OwnTerms) else observations, infos

    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        if not isinstance(answer, dict):
            raise Forfeit(
                f"returned {short_repr(answer)}, not a dict of actions by agent", "INVALID"
            )
        if strangers := set(answer) - {self.game.agents[agent] for agent in self.agents}:
            raise Forfeit(
                f"gave an action for {short_repr(min(strangers))}, not its agent", "INVALID"
            )
        try:
            return self.adapter.joint_actions(answer, acting)[0]
        except ValueError as error:
            raise Forfeit(f"gave a bad action: {error}", "INVALID") from None


def _tagged(value: Any) -> Any:
    """JSON would make a list of a tuple."""
    if isinstance(value, tuple):
        return {"__tuple__": [*map(_tagged, value)]}
    return {str(k): _tagged(own) for k, own in value.items()} if isinstance(value, dict) else value


def _encode_array(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value.item()
    return {"__array__": [value.dtype.str, value.shape, base64.b64encode(value.tobytes())]}
