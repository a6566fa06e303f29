"""The options of FlatlandRobust: a guard's, and all of Flatland-v0's."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_serializer, field_validator

from covey.core.options import unknown
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.robust.priorities import PRIORIZERS, checked_scores
from covey.envs.flatland.robust.state import GUARDS
from covey.envs.flatland.timetable import MAX_TRAINS
from covey.envs.unused import DependentOptions

BOOKING = "booking"
_Observation = Literal["booking", "tree", "raw_tree", "path", "traffic", "global", "none"]
_GUARD = "'booked' or 'reserved' (no deadlock or livelock), 'timed' or 'timeless'"
_PRIORIZER = (
    "'midpoint', 'distance', 'same_start', 'same_start_heading', 'slack', a score for each train, "
    "or a function from the State to scores; the highest goes first. None is 'midpoint' under "
    "'booked', and otherwise 'distance'"
)


class GuardOptions(DependentOptions):
    guards: ClassVar[tuple[str, ...]] = GUARDS

    guard: str = Field("booked", description=_GUARD)
    priorizer: Any = Field(None, description=_PRIORIZER)
    max_active: int | None = Field(
        None, ge=1, le=MAX_TRAINS, description="the most trains on the map at once"
    )
    max_detour: int = Field(
        10, ge=0, le=1000, description="cells that 'reserved' may add to a journey to keep it safe"
    )
    give_way: bool = Field(
        True, description="'reserved' also keeps a train off the map while it would join a queue"
    )

    def conditions(self) -> dict[str, str]:
        others = () if self.guard == "reserved" else ("max_detour", "give_way")
        return super().conditions() | dict.fromkeys(others, "guard='reserved'")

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
        if not callable(priorizer) and priorizer not in (*PRIORIZERS, None):
            raise unknown("priorizer", priorizer, PRIORIZERS)
        return priorizer

    @field_serializer("priorizer", when_used="json")
    def _priorizer_as_data(self, priorizer: Any) -> Any:
        if callable(priorizer):
            raise ValueError("a priorizer function cannot be saved; give a name or scores")
        return priorizer


class BookedOptions(FlatlandOptions, GuardOptions):
    id: ClassVar[str] = "FlatlandRobust-v1"

    observation: _Observation = Field(  # type: ignore[assignment]
        "tree", description="'booking', or one of Flatland-v0's"
    )
    reward: Literal["official", "arrival", "dense", "booking"] = Field(  # type: ignore[assignment]
        "official", description="'booking', or one of Flatland-v0's; scores are always official"
    )

    def of_the_booking(self) -> dict[str, str]:
        """The options that are "booking", each with what the plain game has in its place."""
        plain = {"observation": "none", "reward": "official"}
        return {name: value for name, value in plain.items() if getattr(self, name) == BOOKING}


class RobustOptions(BookedOptions):
    id: ClassVar[str] = "FlatlandRobust-v0"

    guard: str = Field("reserved", description=_GUARD)
    priorizer: Any = Field("distance", description=_PRIORIZER)
