"""The options of Flatland-v0. The generator's have the names of flatland-rl's `env_generator`."""

import os
import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_serializer, field_validator

from covey.core.options import unknown
from covey.envs.flatland.formats.sources import list_sources, load_level
from covey.envs.flatland.level import Level
from covey.envs.flatland.malfunctions import Duration
from covey.envs.flatland.rail import MAX_SIDE
from covey.envs.flatland.timetable import (
    MAX_STEPS,
    MAX_TRAINS,
    REWARD_CLASSES,
    REWARDS,
    Acceleration,
    Braking,
    Penalties,
    as_speed,
)
from covey.envs.unused import DependentOptions

MAX_CITIES = 200

# Flatland 3, Round 2: trains, width, height and cities. Malfunctions grow rarer with more trains.
_ROUND_2 = [
    *((7, 30, 30, 2), (10, 30, 30, 2), (20, 30, 30, 3), (50, 30, 35, 3), (80, 35, 30, 5)),
    *((80, 45, 35, 7), (80, 40, 60, 9), (80, 60, 40, 13), (80, 60, 60, 17), (100, 80, 120, 21)),
    *((100, 100, 80, 25), (200, 100, 100, 29), (200, 150, 150, 33), (400, 150, 150, 37)),
    (425, 158, 158, 41),
]
PRESETS = {
    f"Test_{number:02}": {
        "n_agents": trains,
        "x_dim": width,
        "y_dim": height,
        "n_cities": cities,
        "malfunction_interval": {0: 540, 14: 36_000}.get(number, 90 * trains),
    }
    for number, (trains, width, height, cities) in enumerate(_ROUND_2)
}

#: These shape a generated level, and so make no sense beside `level`.
GENERATOR_ONLY = (
    *("preset", "n_agents", "x_dim", "y_dim", "n_cities", "max_rail_pairs_in_city", "grid_mode"),
    *("max_rails_between_cities", "p_level_free", "speed_ratios", "line_length", "level_seed"),
)

#: Beside `level`, each of these replaces the level's own only if it is set.
LEVEL_CHANGES = (
    *("malfunction_interval", "malfunction_duration_min", "malfunction_duration_max"),
    *("acceleration_delta", "braking_delta", "rules", "rewards", "penalties", "max_episode_steps"),
)

#: These shape an observation.
VIEW_SETTINGS = ("tree_depth", "prediction_depth", "observation_radius", "tree_conflicts")
_DURATIONS = ("malfunction_duration_min", "malfunction_duration_max")

_Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
_Interval = Annotated[float, Field(ge=0)]


class FlatlandOptions(DependentOptions):
    remedies = dict.fromkeys(
        ("obs_builder", "obs_builder_object"),
        "give wrappers=[ObsBuilder(builder)], from covey.envs.flatland",
    )

    level: Any = Field(
        None,
        description="a .pkl, .mpk or .json file, a RailEnv, or a folder or list from which each "
        "reset picks one; None generates levels",
    )
    malfunctions: Literal["random", "file", "none"] = Field(
        "random", description="'random' (new at each reset), 'file' (the level's own) or 'none'"
    )
    observation: Literal["tree", "raw_tree", "path", "traffic", "global", "none"] = Field(
        "tree", description="'tree' (normalised), 'raw_tree', 'path', 'traffic', 'global' or 'none'"
    )
    tree_depth: int = Field(2, ge=1, le=5, description="switches that the tree looks past")
    prediction_depth: int = Field(30, ge=1, le=500, description="steps that are predicted")
    observation_radius: int = Field(2, ge=0, description="divides the distances in 'tree'")
    tree_conflicts: bool = Field(
        False, description="report predicted conflicts in trees, which flatland-rl 4.3.0 never does"
    )
    actions: Literal["rail", "routes"] = Field(
        "rail", description="'rail' (flatland-rl's five) or 'routes' (best, second best, stop)"
    )
    ask: Literal["always", "choices"] = Field(
        "always", description="'always', or 'choices': a train acts only when it has a real choice"
    )
    reward: Literal["official", "arrival", "dense"] = Field(
        "official", description="'official', 'arrival' or 'dense'; scores are always official"
    )
    record: bool = Field(False, description="keep the actions, for write_trajectory")

    regenerate_rail: bool | None = Field(
        None, description="a new rail at each reset (default: unless there is a level)"
    )
    regenerate_schedule: bool | None = Field(
        None, description="a new timetable at each reset (default: unless there is a level)"
    )
    level_seed: int = Field(0, ge=0, description="seeds whatever is not regenerated")
    preset: str | None = Field(None, description="'Test_00' to 'Test_14', of Flatland 3 Round 2")
    n_agents: int = Field(7, ge=1, le=MAX_TRAINS, description="trains")
    x_dim: int = Field(30, ge=1, le=MAX_SIDE, description="width")
    y_dim: int = Field(30, ge=1, le=MAX_SIDE, description="height")
    n_cities: int = Field(2, ge=2, le=MAX_CITIES, description="the most cities")
    max_rail_pairs_in_city: int = Field(2, ge=1, le=10, description="half a city's most tracks")
    max_rails_between_cities: int = Field(2, ge=1, le=20, description="the most out of each end")
    grid_mode: bool = Field(False, description="space the cities evenly")
    p_level_free: float = Field(0, ge=0, le=1, description="share of crossings that are bridges")
    line_length: int = Field(2, ge=2, le=20, description="cities that each train calls at")
    speed_ratios: dict[Any, Annotated[float, Field(ge=0)]] = Field(
        {"1": 0.25, "1/2": 0.25, "1/3": 0.25, "1/4": 0.25},
        min_length=1,
        max_length=100,
        description="the share of trains with each top speed",
    )

    malfunction_interval: _Interval | None = Field(
        540, description="mean steps between a train's malfunctions, 0 for none; replaces a level's"
    )
    malfunction_duration_min: Duration = Field(20, description="replaces a level's")
    malfunction_duration_max: Duration = Field(50, description="replaces a level's")
    max_episode_steps: _Steps | None = Field(None, description="replaces the timetable's")
    acceleration_delta: Acceleration = Field(1, description="speed gained in a step")
    braking_delta: Braking = Field(-1, description="speed lost in a step, as a negative number")
    rules: Literal["ecml2026"] | None = Field(
        None, description="'ecml2026': that competition's rewards, and every halt is a collision"
    )
    rewards: str | None = Field(
        None, description="whose penalties count: 'default', 'ecml2026' or 'delay'"
    )
    penalties: Penalties = Field(
        {}, validate_default=True, description="DefaultRewards' settings, as a mapping"
    )

    def resolved(self) -> dict[str, Any]:
        """Without the defaults that a preset or a level takes the place of."""
        given = self.given()
        if self.level is not None:
            left_open = (*GENERATOR_ONLY, *LEVEL_CHANGES, "malfunctions")
            return {name: value for name, value in self if name not in left_open} | given
        named = REWARDS[self.rewards or self.rules or "default"]
        penalties = Penalties(**dict(named) | self.penalties.given())
        return dict(self) | PRESETS.get(self.preset or "", {}) | given | {"penalties": penalties}

    def conditions(self) -> dict[str, str]:
        needs, trees = super().conditions(), self.observation in ("tree", "raw_tree")
        if not trees:
            needs["tree_depth"] = needs["tree_conflicts"] = "observation='tree' or 'raw_tree'"
        if self.observation != "tree":
            needs["observation_radius"] = "observation='tree'"
        if self.observation not in ("path", "traffic") and not (trees and self.tree_conflicts):
            needs["prediction_depth"] = "observation='path' or 'traffic', or tree_conflicts=True"
        if self.level is None and False not in (self.regenerate_rail, self.regenerate_schedule):
            needs["level_seed"] = "regenerate_rail=False or regenerate_schedule=False"
        if self.malfunctions == "none":
            needs |= dict.fromkeys(("malfunction_interval", *_DURATIONS), "malfunctions='random'")
        elif self.model_fields_set.intersection(_DURATIONS) and not self._breaks_down():
            needs |= dict.fromkeys(_DURATIONS, "a malfunction_interval above 0")
        return needs

    def usual(self, name: str) -> Any:
        return PRESETS.get(self.preset or "", {}).get(name, super().usual(name))

    def _breaks_down(self) -> bool:
        if self.level is None or "malfunction_interval" in self.model_fields_set:
            return bool(self.malfunction_interval)
        sources = list_sources(self.level)
        return any(load_level(own, max_episode_steps=1).malfunctions.rate for own in sources)

    @field_validator("malfunctions", "observation", mode="before")
    @classmethod
    def _none_as_a_word(cls, value: Any) -> Any:
        return "none" if value is None else value  # which is how `--set observation=none` arrives

    @field_validator("rewards")
    @classmethod
    def _known_rewards(cls, name: str | None) -> str | None:
        if name is not None and (name := REWARD_CLASSES.get(name, name.lower())) not in REWARDS:
            raise unknown("rewards", name, REWARDS)
        return name

    @field_validator("preset")
    @classmethod
    def _known_preset(cls, name: str | None) -> str | None:
        if name is None:
            return None
        padded = re.sub(r"^Test_(\d)$", r"Test_0\1", name.capitalize())
        if padded not in PRESETS:
            raise unknown("preset", name, PRESETS)
        return padded

    @field_validator("speed_ratios")
    @classmethod
    def _exact_speeds(cls, ratios: dict[Any, float]) -> dict[str, float]:
        exact: dict[str, float] = {}
        for key, share in ratios.items():
            decimal = isinstance(key, str) and re.fullmatch(r"\d\.\d+", key)  # a key from JSON
            speed = as_speed(float(key) if decimal else key)
            if not 0 < speed <= 1:
                raise ValueError("each speed must be above 0 and at most 1")
            exact[str(speed)] = exact.get(str(speed), 0) + share
        if abs(sum(exact.values()) - 1) > 1e-6:
            raise ValueError("the shares must add up to 1")
        return exact

    @field_serializer("level", when_used="json")
    def _levels_as_data(self, level: Any) -> Any:
        if isinstance(level, list | tuple):
            return [self._levels_as_data(part) for part in level]
        if isinstance(level, Level):
            return level.to_data()
        return os.fspath(level) if isinstance(level, os.PathLike) else level
