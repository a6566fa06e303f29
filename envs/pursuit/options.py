"""The options of Pursuit-v0."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from covey.core.options import Options, validate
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
Exits = Annotated[list[Any], Field(max_length=MAX_EXITS), _Nodes]
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Chance = Annotated[float, Field(ge=0)]
_ROUNDING = 0.02  # by which probabilities, as they are printed, may miss a sum of 1


class MixedWalk(Options):
    probability: Chance
    walk: Any

    @field_validator("walk")
    @classmethod
    def _nodes(cls, walk: Any) -> Any:
        return _as_walk(walk)


def _as_walk(walk: Any) -> list[Any]:
    walk = walk.tolist() if hasattr(walk, "tolist") else walk
    walk = [walk] if isinstance(walk, int | float) else walk
    if not isinstance(walk, list | tuple) or not 0 < len(walk) <= MAX_HORIZON + 1:
        raise ValueError(f"a walk is a list of 1 to {MAX_HORIZON + 1:,} nodes")
    return [node_id(node) for node in walk]


def require_sum_of_one(chances: Sequence[float]) -> None:
    if abs(sum(chances) - 1) > _ROUNDING:
        raise ValueError(f"the probabilities add up to {sum(chances):g}, and must to 1")


class PursuitOptions(Options):
    scenario: Any = Field(
        "grid7",
        description="a built-in name, 'random_grid', a file, a mapping in the JSON format or a "
        "networkx graph; or for many maps a list of those, a folder or 'random_maps'",
    )
    attacker: Any = Field(
        "random",
        description="any player, 'adaptive', 'best_response', a list of nodes, a mix of such "
        "walks, or None (an agent)",
    )
    defenders: Any = Field(None, description="any player, or None (agents)")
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
    exits: Exits | None = Field(
        None, description="replaces the scenario's; with [] the defenders must catch in time"
    )
    horizon: Horizon | None = Field(None, description="replaces the scenario's")

    capture_distance: int = Field(
        0, ge=0, le=MAX_HORIZON, description="a defender catches within so many steps"
    )
    attacker_sees: bool = Field(
        False, description="whether the attacker moves after seeing the defenders' move"
    )

    directed: bool = Field(
        False, description="whether a file's edges are all one-way; unless given, the file says"
    )
    # A game keeps the graph that these three gave, and not them.
    columns: Any = Field(
        None,
        exclude=True,
        description="the two columns of an edge list, or properties in GeoJSON, that hold an "
        "edge's ends: names, or numbers from 0",
    )
    weight: str | None = Field(
        None,
        exclude=True,
        description="the edges' data that is their travel time, or None for one step an edge; it "
        "must be given if their weight or travel_time varies",
    )
    weight_per_step: float = Field(
        1, gt=0, exclude=True, description="how much of that, such as metres, takes one step"
    )

    map_seed: int = Field(0, ge=0, description="seeds random maps, and what a graph leaves open")
    num_maps: int = Field(256, ge=1, le=MAX_MAPS, description="how many 'random_maps' there are")
    num_defenders: int = Field(4, ge=1, le=MAX_DEFENDERS, description="when placed by seed")
    num_exits: int = Field(10, ge=1, le=MAX_EXITS, description="the most, when placed by seed")
    max_travel_time: int = Field(
        1, ge=1, le=20, description="each edge of 'random_maps' takes from 1 to so many steps"
    )
    grid_size: int = Field(7, ge=3, le=400, description="nodes along a side of 'random_grid'")
    side_probability: float = Field(0.5, gt=0, le=1, description="of each side edge in that grid")
    diagonal_probability: float = Field(0.1, ge=0, le=1, description="of each diagonal edge")

    @classmethod
    def upgraded(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return upgrade.upgraded(stored)

    @field_validator("attacker")
    @classmethod
    def _player_or_walks(cls, attacker: Any) -> Any:
        if not isinstance(attacker, int | float | list | tuple) and not hasattr(attacker, "tolist"):
            return attacker
        if not isinstance(attacker, list | tuple) or not any(
            isinstance(own, Mapping) for own in attacker
        ):
            return _as_walk(attacker)
        if isinstance(attacker, tuple) and not isinstance(attacker[0], Mapping):
            return attacker  # a player and its settings
        if not all(isinstance(own, Mapping) for own in attacker):
            raise ValueError("each part of a mix is a mapping with a 'probability' and a 'walk'")
        mix = [validate(MixedWalk, own, "in the mix, the key") for own in attacker]
        require_sum_of_one([own.probability for own in mix])
        return [dict(own) for own in mix]

    @field_validator("defenders")
    @classmethod
    def _no_walk(cls, defenders: Any) -> Any:
        if isinstance(defenders, int | float | list):
            raise ValueError("give a player or None; their number is num_defenders")
        return defenders

    @field_serializer("attacker", "defenders", when_used="json")
    def _player_as_data(self, player: Any) -> Any:
        """One from outside the game is only named, in a way that changes when it does."""
        if not hasattr(player, "identity"):
            return player
        digest = hashlib.sha256(repr(player.identity()).encode()).hexdigest()
        return {"player": player.name, "sha256": digest}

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
