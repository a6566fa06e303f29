"""Kaggle's protocol for Halite, and telling it from `act(observations, infos)`."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

from covey.core.files import MEGABYTE
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.halite import kaggle
from covey.envs.halite.game import Halite
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.bundle import Bundle

_MAX_PARSED = 8 * MEGABYTE


class KaggleBot(SubmissionBot):
    """Calls `agent(observation, configuration)` as Kaggle does."""

    runtime = "halite"
    _briefed = False  # the settings are sent once, with the first observation

    @staticmethod
    def suits(bundle: Bundle, game: Game[Any]) -> bool:
        """Some Kaggle bots call their function `act` too, so in Halite its parameter tells."""
        names = _top_level(code := bundle.files[bundle.main])
        has_agent = names.get("agent") is not None
        if not isinstance(game.unwrapped, Halite):
            if (has_agent or b"kaggle_environments" in code) and not re.search(rb"\bact\b", code):
                raise ValueError(f"is a Kaggle bot, made for Halite-v0; for {game.id} define act")
            return False
        if parameters := names.get("act"):
            return "observations" not in parameters
        # This `act` takes *args, or is a method, a partial or an import.
        takes_them = parameters == [] or bundle.mentions("observations")
        return has_agent or not ("act" in names and takes_them)

    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]:
        state = self.game.unwrapped_state(state)
        seen = kaggle.observation(state, 0, acting[0], self.overage)
        if self._briefed:
            # Writing and parsing the board as decimals would take most of a quick bot's turn.
            return [seen | {"halite": state.halite[0].tobytes().hex()}]
        self._briefed = True
        settings = kaggle.configuration(kaggle.halite_of(self.game.unwrapped), state)
        return seen, settings | {"actTimeout": self.turn}

    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        if answer and not isinstance(answer, dict):
            raise Forfeit(f"returned {short_repr(answer)}, not a dict of orders by unit", "INVALID")
        if fault := kaggle.action_fault(answer):
            raise Forfeit(f"gave a bad order: {fault}", "INVALID")
        answers = [answer if seat in acting else None for seat in range(len(self.game.agents))]
        halite = kaggle.halite_of(self.game.unwrapped)
        return kaggle.actions_from(halite, self.game.unwrapped_state(state), 0, answers)


def _top_level(source: bytes) -> dict[str, list[str] | None]:
    """The names that a file binds, as far as can be told, with the parameters of each `def`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body if len(source) <= _MAX_PARSED else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    names: dict[str, list[str] | None] = {}
    for statement in body:
        if isinstance(statement, ast.FunctionDef):
            names[statement.name] = [
                a.arg for a in statement.args.posonlyargs + statement.args.args
            ]
        elif not isinstance(statement, ast.ClassDef):
            for node in ast.walk(statement):
                if isinstance(node, ast.alias):
                    names.setdefault(node.asname or node.name)
                elif isinstance(node, ast.FunctionDef):
                    names.setdefault(node.name)
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    names.setdefault(node.id)
    return names
