"""The options of FlatlandMeta-v0."""

from typing import Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.robust.options import RobustOptions
from covey.envs.flatland.robust.state import GUARDS

PLANNER = "planner"
_Observation = Literal["schedule", "tree", "raw_tree", "path", "traffic", "global", "none"]
_FIXED = "does not apply, as the actions are priorities"


class MetaOptions(RobustOptions):
    id: ClassVar[str] = "FlatlandMeta-v0"
    guards: ClassVar[tuple[str, ...]] = (*GUARDS, PLANNER)

    guard: str = Field("reserved", description="a guard, or 'planner'")
    observation: _Observation = Field(  # type: ignore[assignment]
        "schedule", description="'schedule', or one of Flatland-v0's"
    )
    reward: Literal["official", "arrival", "dense"] = FlatlandOptions.model_fields["reward"]  # type: ignore[assignment]
    team_reward: bool = Field(False, description="pay each train the sum of all trains' rewards")
    plan_iterations: int = Field(0, ge=0, description="of the planner's first search")
    repair_iterations: int = Field(0, ge=0, description="of its search after a malfunction")
    priorizer: Any = Field("distance", description=_FIXED)
    actions: Literal["rail", "routes"] = Field("rail", description=_FIXED)
    ask: Literal["always", "choices"] = Field("always", description=_FIXED)

    def conditions(self) -> dict[str, str]:
        needs = super().conditions()
        if self.guard != PLANNER:
            needs["plan_iterations"] = needs["repair_iterations"] = "guard='planner'"
        elif self.malfunctions == "none":
            needs["repair_iterations"] = "malfunctions='random' or 'file'"
        return needs

    @field_validator("priorizer", "actions", "ask")
    @classmethod
    def _left_alone(cls, value: Any, info: ValidationInfo) -> Any:
        if value != cls.model_fields[str(info.field_name)].default:
            raise ValueError(f"{_FIXED}; leave it out")
        return value

    @field_validator("max_active")
    @classmethod
    def _for_a_guard(cls, cap: int | None, info: ValidationInfo) -> int | None:
        if cap is not None and info.data.get("guard") == PLANNER:
            raise ValueError("the planner takes no cap; leave it out, or choose a guard")
        return cap
