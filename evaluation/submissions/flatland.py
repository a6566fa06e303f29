"""The format of the Flatland starter kit: a policy and an observation builder, in flatland-rl."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import short_repr
from covey.envs.flatland.formats.official_writer import official_pickle
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.level import Level
from covey.envs.flatland.rail import ACTIONS
from covey.envs.flatland.state import find_state
from covey.evaluation.matches import Forfeit
from covey.evaluation.submissions.bot_runtime.flatland import DOCKERFILE, class_name, variables_of
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.bundle import Bundle
from covey.evaluation.submissions.process import Limits, Submission

#: What the ECML 2026 competition allowed for a level.
LEVEL_SECONDS = 1800.0


class KitBot(SubmissionBot):
    """covey's engine plays the episode, and tells the submission's RailEnv what has happened."""

    runtime, needs = "flatland", "flatland"
    _briefed = False

    def __init__(
        self,
        game: Game[Any],
        agents: Sequence[int],
        submission: Submission,
        limits: Limits,
        seed: int,
    ) -> None:
        super().__init__(game, agents, submission, limits, seed)
        if limits.overage_seconds is None:
            self.overage = LEVEL_SECONDS

    @staticmethod
    def suits(bundle: Bundle, game: Game[Any]) -> bool:
        if not bundle.is_kit:
            return False
        rules = game.unwrapped
        if not isinstance(rules, Flatland) or game.continuous or game.agents != rules.agents:
            raise ValueError(f"is a Flatland kit's submission, not for {game.id}; play Flatland-v0")
        rules.require_plain_actions("a submission in the kit's format")
        if bundle.main == DOCKERFILE:
            try:
                policy = class_name(variables_of(bundle.files[DOCKERFILE]), "POLICY")
            except ValueError:
                raise ValueError(f"an ENV line of its {DOCKERFILE} is cut off; mend it") from None
            if not policy:
                raise ValueError(f"its {DOCKERFILE} names no class; write ENV POLICY=module.Class")
        return True

    def arguments(self, state: Any, acting: list[int]) -> Sequence[Any]:
        own = find_state(state)
        level = own.levels[0]
        trains = own.trains[0, : level.trains]
        places = level.rail.places[trains["place"]]
        columns = [
            trains["state"],
            *(places[name] for name in ("row", "column", "heading")),
            *(trains[name] for name in ("speed", "progress", "broken", "malfunctions")),
        ]
        now = {"time": int(own.time[0]), "trains": np.column_stack(columns).tolist()}
        briefed, self._briefed = self._briefed, True
        return now, None if briefed else _without_luck(level)

    def actions(self, state: Any, acting: list[int], answer: Any) -> Array:
        trains = find_state(state).levels[0].trains
        whole = isinstance(answer, list) and len(answer) == trains
        if not (whole and all(action in range(ACTIONS) for action in answer)):
            raise Forfeit(f"returned {short_repr(answer)}, not an action for each train", "INVALID")
        chosen = np.zeros((len(self.game.agents), 1), np.int64)
        chosen[:trains, 0] = answer
        return chosen


def _without_luck(level: Level) -> dict[str, Any]:
    """Its track, trains and rules, and how often trains break down, but not when."""
    rates = level.malfunctions.model_dump(include={"rate", "min_duration", "max_duration"})
    plain = Level.from_data(level.to_data() | {"malfunctions": rates, "rules": {}})
    saved = base64.b64encode(official_pickle(plain)).decode()
    rules = level.timetable.rules.model_dump(mode="json")
    return rules | {"pickle": saved, "unit": level.timetable.unit}
