"""The options of each scenario, under MAgent2's names."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_serializer, field_validator

from covey.envs.swarm.table import (
    MAX_MAP,
    Amount,
    Scenario,
    idle_traits,
    read_scenario,
    without_idle_traits,
)
from covey.envs.unused import DependentOptions

MAX_CYCLES = 1_000_000
_SIDE = "cells along a side"
Cycles = Annotated[int, Field(ge=1, le=MAX_CYCLES, description="steps until truncation")]


class SwarmOptions(DependentOptions):
    max_cycles: Cycles = 500
    minimap_mode: bool = Field(False, description="add each group's density, and own position")
    extra_features: bool = Field(False, description="add own number, last action and reward")
    observation: Literal["view", "choices"] = Field(
        "view", description="MAgent2's picture, or features of each action and a mask"
    )
    opponents: str | dict[str, str] | None = Field(
        None,
        description="a built-in player for all teams but the first, or one for each named team",
    )

    @field_validator("observation")
    @classmethod
    def _only_views_have_extras(cls, observation: str, info: ValidationInfo) -> str:
        for name in ("minimap_mode", "extra_features"):
            if observation != "view" and info.data.get(name):
                raise ValueError(f"{name} adds to the view, and not to choices; leave one out")
        return observation


class AdversarialPursuitOptions(SwarmOptions):
    map_size: int = Field(45, ge=9, le=MAX_MAP, description=_SIDE)
    tag_penalty: Amount = Field(-0.2, description="for each try at a tag")


class BattleOptions(SwarmOptions):
    map_size: int = Field(45, ge=12, le=MAX_MAP, description=_SIDE)
    max_cycles: Cycles = 1000
    step_reward: Amount = Field(-0.005, description="for each step")
    dead_penalty: Amount = Field(-0.1, description="for dying")
    attack_penalty: Amount = Field(-0.1, description="for each attack")
    attack_opponent_reward: Amount = Field(0.2, description="for wounding an opponent")
    observation: Literal["view", "choices", "team_choices"] = Field(  # type: ignore[assignment]
        "view",
        description="MAgent2's picture, or each action's features from its own or its team's views",
    )
    search_reward: Amount = Field(0, description="for a step towards rivals that are out of view")


class BattlefieldOptions(BattleOptions):
    map_size: int = Field(80, ge=46, le=MAX_MAP, description=_SIDE)


class CombinedArmsOptions(BattleOptions):
    map_size: int = Field(45, ge=16, le=MAX_MAP, description=_SIDE)


class GatherOptions(SwarmOptions):
    map_size: int = Field(200, ge=24, le=MAX_MAP, description=_SIDE)
    step_reward: Amount = Field(-0.01, description="for each step")
    attack_penalty: Amount = Field(-0.1, description="for each attack")
    dead_penalty: Amount = Field(-1, description="for dying")
    attack_food_reward: Amount = Field(0.5, description="for each bite but the last")


class TigerDeerOptions(SwarmOptions):
    map_size: int = Field(45, ge=10, le=MAX_MAP, description=_SIDE)
    max_cycles: Cycles = 300
    tiger_step_recover: Amount = Field(-0.1, description="hit points that a tiger gains a step")
    deer_attacked: Amount = Field(-0.1, description="for a deer that is wounded")


class CustomOptions(SwarmOptions):
    scenario: Any = Field(
        None, description="a table as a mapping, or as a JSON or YAML file; None is an example"
    )

    def unused(self) -> dict[str, str]:
        if self.scenario is None or not (idle := idle_traits(read_scenario(self.scenario))):
            return {}
        part, number, trait, cause = idle[0]
        return {"scenario": f"{part}[{number}].{trait} has no effect, as {cause}; leave it out"}

    def in_use(self) -> Self:
        table = without_idle_traits(read_scenario(self.scenario))
        return self.model_copy(update={"scenario": table})

    @field_serializer("scenario", when_used="json")
    def _as_data(self, table: Any) -> Any:
        whole = isinstance(table, Scenario)
        return table.model_dump(mode="json", exclude_defaults=True) if whole else table
