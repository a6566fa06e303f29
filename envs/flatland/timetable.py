"""Trains on a rail: where and when each must go, how it moves, and what failing costs."""

import math
import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from numbers import Number
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from covey.core.jit import Array
from covey.core.options import Options
from covey.envs.flatland.rail import UNREACHABLE, Rail

MAX_TRAINS = 2000
MAX_STEPS = 100_000
MAX_STOPS = 200  # places at which one train may stop on its way
MAX_UNIT = 2**32
NEVER = 2**30  # a deadline that cannot be missed

SERVICE = np.dtype(
    [
        ("start", "i4"),
        ("goal", "i4"),  # a row of the distance table
        ("earliest_departure", "i4"),
        ("latest_arrival", "i4"),
        ("first_stop", "i4"),  # its rows of the stops table
        ("end_stop", "i4"),
        ("speed", "i8"),  # on departure; speeds are in 1/unit of a cell a step
        ("max_speed", "i8"),
    ]
)
#: One row for each place that would serve a stop. Rows of one stop are adjacent.
STOP_PLACE = np.dtype(
    [("place", "i4"), ("stop", "i4"), ("earliest_departure", "i4"), ("latest_arrival", "i4")]
)
TERMS = np.dtype(
    [
        ("horizon", "i8"),
        ("cells", "i8"),
        ("unit", "i8"),
        ("acceleration", "i8"),
        ("braking", "i8"),
        ("cancellation_factor", "f8"),
        ("cancellation_time_buffer", "f8"),
        ("target_not_reached_minimum_penalty", "f8"),
        ("intermediate_not_served_penalty", "f8"),
        ("intermediate_late_arrival_penalty_factor", "f8"),
        ("intermediate_early_departure_penalty_factor", "f8"),
        ("collision_factor", "f8"),
        ("stops_collide", "i8"),
    ]
)


def as_fraction(value: Any) -> Fraction:
    """A number, or text such as "1/3". A float is the decimal that it prints as."""
    text = str(value) if isinstance(value, Number | str) else ""
    if len(text) > 50 or not re.fullmatch(r"-?\d+(\.\d+|/0*[1-9]\d*)?(e-\d\d)?", text):
        raise ValueError('give a number, or a fraction such as "1/3"')
    return Fraction(text)


def as_speed(value: Any) -> Fraction:
    """As in flatland-rl, a float within 0.01 of 1/n is 1/n, so that 0.33 is a third."""
    if isinstance(value, float) and 1e-8 < value < 1:
        nearest = Fraction(1, round(1 / value))
        if abs(nearest - value) <= 0.01 + 1e-5 * value:
            return nearest
    return as_fraction(value)


def _between(low: int, high: int, zero: bool = False) -> AfterValidator:
    def check(value: Fraction) -> Fraction:
        if not low <= value <= high or not (value or zero):
            raise ValueError(f"must be from {low} to {high}" + ("" if zero else ", and not 0"))
        return value

    return AfterValidator(check)


_AS_TEXT = PlainSerializer(str, return_type=str)
Speed = Annotated[Any, BeforeValidator(as_speed), _between(0, 1, zero=True), _AS_TEXT]
MaxSpeed = Annotated[Any, BeforeValidator(as_speed), _between(0, 1), _AS_TEXT]
Acceleration = Annotated[Any, BeforeValidator(as_fraction), _between(0, 1), _AS_TEXT]
Braking = Annotated[Any, BeforeValidator(as_fraction), _between(-1, 0), _AS_TEXT]
_Cost = Annotated[float, Field(ge=0, le=1e9)]


class Penalties(Options):
    """The settings of flatland-rl's `DefaultRewards`."""

    cancellation_factor: _Cost = 1.0
    cancellation_time_buffer: _Cost = 0.0
    target_not_reached_minimum_penalty: _Cost = 0.0
    intermediate_not_served_penalty: _Cost = 1.0
    intermediate_late_arrival_penalty_factor: _Cost = 0.2
    intermediate_early_departure_penalty_factor: _Cost = 0.5
    collision_factor: _Cost = 0.0


_ECML_2026 = Penalties(
    cancellation_factor=5,
    target_not_reached_minimum_penalty=100,
    intermediate_not_served_penalty=50,
    intermediate_late_arrival_penalty_factor=0.5,
    collision_factor=250,
)
#: flatland-rl's rewards that are one number a train, by covey's names.
REWARDS = {
    "default": Penalties(),
    "ecml2026": _ECML_2026,
    "delay": Penalties(**dict.fromkeys(Penalties.model_fields, 0)),
}
#: Their classes. Those with "Base" give the same number in parts.
REWARD_CLASSES = {
    **dict.fromkeys(("DefaultRewards", "BaseDefaultRewards"), "default"),
    **dict.fromkeys(("ECML2026Rewards", "BaseECML2026Rewards"), "ecml2026"),
    "DelayRewards": "delay",
}


class Rules(Options):
    """What flatland-rl sets on an environment, and does not store in its files."""

    acceleration_delta: Acceleration = Fraction(1)
    braking_delta: Braking = Fraction(-1)
    penalties: Penalties = Penalties()
    #: flatland-rl 4.2.6 charges every halt as a collision, and not only a forced one.
    stops_collide: bool = Field(False, exclude_if=operator.not_)

    def changed(self) -> list[str]:
        """The names of the settings that differ from flatland-rl's defaults."""
        return [name for name, usual in Rules() if getattr(self, name) != usual]

    def unit(self, speeds: Sequence[Fraction]) -> int:
        """The parts into which a cell is cut so that all movement is in whole numbers."""
        steps = [*speeds, self.acceleration_delta, self.braking_delta]
        unit = math.lcm(*(step.denominator for step in steps))
        if unit > MAX_UNIT:
            raise ValueError(
                f"the speeds have no common denominator up to {MAX_UNIT:,}; round them"
            )
        return unit


class Timetable:
    """N trains. Each of the `goals` is the places at which a train with that goal has arrived.

    `unit` must be `rules.unit` of these trains' speeds, or a restored State would change scale.
    """

    def __init__(
        self,
        rail: Rail,
        services: Array,
        stops: Array,
        goals: Sequence[Sequence[int]],
        horizon: int,
        unit: int,
        rules: Rules,
    ) -> None:
        self.rail, self.services, self.stops, self.goals = rail, services, stops, goals
        self.horizon, self.unit, self.rules = horizon, unit, rules
        self.distances = rail.distances(goals)
        stranded = self.distances[services["goal"], services["start"]] == UNREACHABLE
        stranded &= rail.places["exits"][services["start"]] > 0  # unless it faces across its track
        if stranded.any():
            train = int(stranded.argmax())
            start, target = services["start"][train], goals[services["goal"][train]][0]
            raise ValueError(
                f"train {train} cannot reach its target {rail.coordinates(target)[:2]} from "
                f"{rail.coordinates(start)} (row, column, heading); correct the train or the track"
            )
        cell = rail.places["cell"]
        #: (goals,): the cell that observations show as the target.
        self.goal_cells = cell[[places[0] for places in goals]]
        #: (cells,): whether the cell is any train's target.
        self.is_target = np.zeros(rail.cells, np.bool_)
        self.is_target[cell[[place for places in goals for place in places]]] = True
        changes = int(rules.acceleration_delta * unit), int(rules.braking_delta * unit)
        costs = (*(value for _, value in rules.penalties), rules.stops_collide)
        self.terms = np.array([(horizon, rail.cells, unit, *changes, *costs)], TERMS)

    def require_instant_stops(self, who: str) -> None:
        """Whatever promises no deadlock has to be able to stop any train where it is."""
        fastest = max(self.services[name].max(initial=0) for name in ("speed", "max_speed"))
        if fastest + self.terms["braking"][0] > 0:
            raise ValueError(
                f"{who} must stop any train in one step, which braking_delta="
                f"{self.rules.braking_delta} cannot; set braking_delta=-1"
            )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        tables = self.rail, self.services, self.stops, self.goals
        return Timetable, (*tables, self.horizon, self.unit, self.rules)
