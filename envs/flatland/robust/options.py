"""The options of FlatlandRobust-v0: a guard's, and all of Flatland-v0's."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_serializer, field_validator

from covey.core.options import Options, unknown
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.robust.priorities import PRIORIZERS, checked_scores
from covey.envs.flatland.robust.state import GUARDS
from covey.envs.flatland.timetable import MAX_TRAINS


class GuardOptions(Options):
    guards: ClassVar[tuple[str, ...]] = GUARDS

    guard: str = Field(
        "reserved", description="'reserved' (no deadlock or livelock), 'timed' or 'timeless'"
    )
    priorizer: Any = Field(
        "distance",
        description="'distance', 'same_start', 'same_start_heading', 'slack', a score for each "
        "train, or a function from the State to scores; the highest goes first",
    )
    max_active: int | None = Field(
        None, ge=1, le=MAX_TRAINS, description="the most trains on the map at once"
    )
    max_detour: int = Field(
        10, ge=0, le=1000, description="cells that 'reserved' may add to a journey to keep it safe"
    )
    give_way: bool = Field(
        True, description="'reserved' also keeps a train off the map while it would join a queue"
    )

    @field_validator("guard")
    @classmethod
    def _known_guard(cls, name: str) -> str:
        if name not in cls.guards:
            raise unknown("guard", name, cls.guards)
        return name

    @field_validator("priorizer")
    @classmethod
    def _usable_priorizer(cls, priorizer: Any) -> Any:
        if isinstance(priorizer, list | tuple | np.ndarray):
            scores = checked_scores(priorizer)
            if scores.ndim != 1:
                raise ValueError("give one score for each train")
            return scores.tolist()
        if not callable(priorizer) and priorizer not in PRIORIZERS:
            raise unknown("priorizer", priorizer, PRIORIZERS)
        return priorizer

    @field_serializer("priorizer", when_used="json")
    def _priorizer_as_data(self, priorizer: Any) -> Any:
        if callable(priorizer):
            raise ValueError("a priorizer function cannot be saved; give a name or scores")
        return priorizer


class RobustOptions(FlatlandOptions, GuardOptions):
    pass
