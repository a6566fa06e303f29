"""The options of Pursuit-v0."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from covey.core.options import Options
from covey.envs.pursuit.formats import upgrade
from covey.envs.pursuit.rules.scenario import (
    MAX_DEFENDERS,
    MAX_EXITS,
    MAX_HORIZON,
    Scenario,
    node_id,
)

MAX_SIGNALS = 16
MAX_MAPS = 10_000

#: Text is one name or several, which only the graph can tell.
_Nodes = BeforeValidator(lambda nodes: [nodes] if isinstance(nodes, str) else nodes)
DefenderStarts = Annotated[list[Any], Field(min_length=1, max_length=MAX_DEFENDERS), _Nodes]
Exits = Annotated[list[Any], Field(min_length=1, max_length=MAX_EXITS), _Nodes]
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]


class PursuitOptions(Options):
    scenario: Any = Field(
        "grid7",
        description="a built-in name, 'random_grid', a file, a mapping in the JSON format or a "
        "networkx graph; or for many maps a list of those, a folder or 'random_maps'",
    )
    attacker: Any = Field(
        "random",
        description="'random', 'adaptive', 'best_response', a list of nodes, or None (an agent)",
    )
    defenders: str | None = Field(
        None, description="a built-in player for the defenders, or None (agents)"
    )
    observation: Literal["vector", "choices"] | None = Field(
        None, description="by default 'vector' on one map, and 'choices' on many"
    )
    signals: int | None = Field(
        None,
        ge=1,
        le=MAX_SIGNALS,
        description="values of a random signal that only defenders see; by default 1 with "
        "'vector', and no limit with 'choices'",
    )

    attacker_start: Any = Field(None, description="replaces the scenario's")
    defender_starts: DefenderStarts | None = Field(None, description="replaces the scenario's")
    exits: Exits | None = Field(None, description="replaces the scenario's")
    horizon: Horizon | None = Field(None, description="replaces the scenario's")

    directed: bool = Field(
        False, description="whether a file's edges are all one-way; unless given, the file says"
    )
    # A game keeps the graph that these two gave, and not them.
    columns: Any = Field(
        None,
        exclude=True,
        description="the two columns of an edge list, or properties in GeoJSON, that hold an "
        "edge's ends: names, or numbers from 0",
    )
    weight: str | None = Field(
        None,
        exclude=True,
        description="None plays one step an edge; it must be given if the edges' weight or "
        "travel_time varies",
    )

    map_seed: int = Field(0, ge=0, description="seeds random maps, and what a graph leaves open")
    num_maps: int = Field(256, ge=1, le=MAX_MAPS, description="how many 'random_maps' there are")
    num_defenders: int = Field(4, ge=1, le=MAX_DEFENDERS, description="when placed by seed")
    num_exits: int = Field(10, ge=1, le=MAX_EXITS, description="the most, when placed by seed")
    grid_size: int = Field(7, ge=3, le=400, description="nodes along a side of 'random_grid'")
    side_probability: float = Field(0.5, gt=0, le=1, description="of each side edge in that grid")
    diagonal_probability: float = Field(0.1, ge=0, le=1, description="of each diagonal edge")

    @classmethod
    def upgraded(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return upgrade.upgraded(stored)

    @field_validator("attacker")
    @classmethod
    def _name_or_route(cls, attacker: Any) -> Any:
        if attacker is None or isinstance(attacker, str):
            return attacker
        if hasattr(attacker, "tolist"):
            attacker = attacker.tolist()
        if isinstance(attacker, int | float):
            attacker = [attacker]
        if not isinstance(attacker, list | tuple) or not 0 < len(attacker) <= MAX_HORIZON + 1:
            raise ValueError("give a name, a list of nodes, or None")
        return [node_id(node) for node in attacker]

    @field_validator("columns")
    @classmethod
    def _two_columns(cls, columns: Any) -> Any:
        if columns is None:
            return None
        own = columns.tolist() if hasattr(columns, "tolist") else columns
        if isinstance(own, list | tuple) and len(own) == 2 and own[0] != own[1]:
            if all(isinstance(name, str) for name in own):
                return [name.strip() for name in own]
            if all(type(number) is int and number >= 0 for number in own):
                return list(own)
        raise ValueError("give two different names, or two different numbers from 0")

    @field_serializer("scenario", when_used="json")
    def _scenario_as_data(self, scenario: Any) -> Any:
        if isinstance(scenario, list | tuple):
            return [self._scenario_as_data(own) for own in scenario]
        return scenario.to_json() if isinstance(scenario, Scenario) else os.fspath(scenario)
