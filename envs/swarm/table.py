"""The table that defines a scenario: kinds of unit, a map and reward rules."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field, model_validator

from covey.core.files import MEGABYTE, read_mapping, refuse_twins
from covey.core.jit import Array
from covey.core.options import Options, short_repr, unknown

MAX_MAP, MAX_UNITS, MAX_GROUPS, MAX_RULES, MAX_RANGE = 1000, 200_000, 16, 256, 15
_MAX_FILE = 16 * MEGABYTE
_NAMES = ("name", "team", "by", "against")

Amount = Annotated[float, Field(ge=-1e6, le=1e6)]
Name = Annotated[str, Field(pattern=r"^\w{1,40}$", coerce_numbers_to_str=True)]
Radius = Annotated[float, Field(ge=0, le=MAX_RANGE)]
Cells = Annotated[list[tuple[int, int]], Field(max_length=MAX_MAP**2)]


class Squad(Options):
    """Units of one kind. The names of their traits are MAgent's."""

    name: Name
    team: Name | None = None  # None is a team of its own
    passive: bool = False  # things such as food, which are no agents
    cells: Cells = Field([])  # of their top left corners, as (x, y)
    count: int = Field(0, ge=0, le=MAX_UNITS)  # more, placed at random

    width: int = Field(1, ge=1, le=4)
    hp: float = Field(1, ge=1e-3, le=1e6)
    speed: Radius = 1
    view_range: float = Field(1, ge=1, le=MAX_RANGE)
    attack_range: Radius = 0
    damage: float = Field(0, ge=0, le=1e6)
    step_recover: Amount = 0
    kill_supply: float = Field(0, ge=0, le=1e6)  # hit points for its killer
    attack_in_group: bool = False

    step_reward: Amount = 0
    attack_penalty: Amount = 0
    dead_penalty: Amount = 0
    kill_reward: Amount = 0  # for its killer

    @property
    def size(self) -> int:
        return len(self.cells) + self.count

    @property
    def moves(self) -> Array:
        """Steps (x, y), in the order of their actions."""
        return offsets(self.speed, 1)

    @property
    def blows(self) -> Array:
        """The cells (x, y) that it can attack, from its top left corner."""
        return offsets(self.attack_range, self.width, beyond=self.width / 2) + self.width // 2


class Reward(Options):
    """Paid after each step in which a unit of `by` did that to one of `against`."""

    #: An "attack" is one that does not kill. A "joint_attack" pays once for each companion in it.
    when: Literal["attack", "kill", "joint_attack"]
    by: Name
    against: Name
    attacker: Amount = 0
    target: Amount = 0


class Scenario(Options):
    version: Literal[1] = 1
    size: int = Field(ge=4, le=MAX_MAP)  # the outermost cells are walls
    groups: list[Squad] = Field(min_length=1, max_length=MAX_GROUPS)
    walls: Cells = Field([])
    random_walls: int = Field(0, ge=0, le=MAX_MAP**2)
    rewards: list[Reward] = Field([], max_length=MAX_RULES)
    id_bits: int = Field(10, ge=0, le=20)  # of a unit's number, among the extra features
    reward_range: tuple[float, float] | None = None  # the bounds of that feature

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        _check_groups(self.groups)
        by_name = {group.name: group for group in self.groups}
        for rule in self.rewards:
            _check_rule(rule, by_name)
        if self.reward_range and not self.reward_range[0] <= 0 <= self.reward_range[1]:
            raise ValueError("reward_range must hold 0, the reward before the first step")
        _check_map(self)
        return self


def offsets(radius: float, width: int, beyond: float = 0) -> Array:
    """Cells (x, y) in reading order, from `beyond` to `radius` away from the middle of a body.

    The middle of a body of even width lies between cells, up and left of the cell (0, 0).
    """
    reach, even = int(radius), width % 2 == 0
    y, x = np.mgrid[-reach : reach + 1 - even, -reach : reach + 1 - even]
    distance = np.hypot(x + even / 2, y + even / 2)
    inside = (distance < radius + 1e-8) & (distance > beyond - 1e-8)
    return np.stack([x[inside], y[inside]], axis=1)


def _check_groups(groups: list[Squad]) -> None:
    names = [group.name for group in groups]
    refuse_twins([*names, *(group.team for group in groups if group.team)], "names")
    for group in groups:
        if names.count(group.name) > 1:
            raise ValueError(f"two groups are named {group.name!r}; rename one")
        if not group.size:
            raise ValueError(f"{group.name!r} has no units; give it cells or a count")
        if group.damage and not len(group.blows):
            raise ValueError(f"{group.name!r} does damage but reaches no cell; raise attack_range")
        if group.passive and (group.team or group.attack_range):
            raise ValueError(f"{group.name!r} is passive, so leave out its team and attack_range")
    if all(group.passive for group in groups):
        raise ValueError("every group is passive; a game needs agents")
    if sum(group.size for group in groups) > MAX_UNITS:
        raise ValueError(f"there are more than the limit of {MAX_UNITS:,} units; place fewer")


def _check_rule(rule: Reward, groups: Mapping[str, Squad]) -> None:
    for name in (rule.by, rule.against):
        if name not in groups:
            raise unknown("group in a reward", name, groups)
    by, never = groups[rule.by], f"the reward for {rule.when} by {rule.by!r} can never be paid"
    if not len(by.blows):
        raise ValueError(f"{never}; raise its attack_range")
    if rule.when == "kill" and not by.damage:
        raise ValueError(f"{never}; give it damage")
    if rule.by == rule.against and not by.attack_in_group:
        raise ValueError(f"{never}; set its attack_in_group")


def _check_map(scenario: Scenario) -> None:
    size, taken = scenario.size, set[tuple[int, int]]()
    bodies = [("a wall", 1, set(scenario.walls))]
    for name, width, cells in bodies + [(repr(g.name), g.width, g.cells) for g in scenario.groups]:
        for x, y in cells:
            if min(x, y) < 1 or max(x, y) + width >= size:
                raise ValueError(
                    f"{name} at {short_repr((x, y))} is not within 1 to {size - 2}; move it"
                )
            body = {(x + right, y + down) for right in range(width) for down in range(width)}
            if not taken.isdisjoint(body):
                raise ValueError(f"{name} at {(x, y)} overlaps a wall or a unit; move it")
            taken |= body
    scattered = scenario.random_walls + sum(g.count * g.width**2 for g in scenario.groups)
    if 2 * scattered > (free := (size - 2) ** 2 - len(taken)):
        raise ValueError(
            f"what is placed at random needs {scattered:,} cells, over half of the {free:,} free "
            "ones; use a larger size"
        )


def idle_traits(scenario: Scenario) -> list[tuple[str, int, str, str]]:
    """Those that are set and can never count: the list, the row in it, the key and the cause."""
    groups, idle = scenario.groups, []
    for number, group in enumerate(groups):
        causes = {}
        if not len(group.blows):
            causes = dict.fromkeys(("attack_penalty", "attack_in_group"), "it cannot attack")
        if not any(own.damage and (own is not group or own.attack_in_group) for own in groups):
            causes |= dict.fromkeys(("kill_reward", "kill_supply"), "no unit can kill it")
            if group.step_recover >= 0:
                causes["dead_penalty"] = "it cannot die"
        if group.passive:
            causes |= dict.fromkeys(("step_reward", "dead_penalty"), "a passive unit is not paid")
        idle += [("groups", number, *pair) for pair in causes.items() if getattr(group, pair[0])]
    passive = {group.name for group in groups if group.passive}
    for number, rule in enumerate(scenario.rewards):
        if rule.target and rule.against in passive:
            idle.append(("rewards", number, "target", "a passive unit is not paid"))
    return idle


def without_idle_traits(scenario: Scenario) -> Scenario:
    table = scenario.model_dump(exclude_defaults=True)
    for part, number, trait, _ in idle_traits(scenario):
        del table[part][number][trait]
    return Scenario.model_validate(table)


def read_scenario(source: Any) -> Scenario:
    """From a mapping, or a JSON or YAML file."""
    if isinstance(source, Scenario):
        return source
    where = "scenario"
    if isinstance(source, str | os.PathLike):
        where, source = str(source), read_mapping(Path(source).expanduser(), _MAX_FILE, _NAMES)
    try:
        return Scenario.model_validate(source)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        path = "".join(
            f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]
        )
        cause = first["msg"].removeprefix("Value error, ")
        cause = "no such key; check its spelling" if first["type"] == "extra_forbidden" else cause
        at = f"{path[1:100]}: " if path else ""
        raise ValueError(f"{where}: {at}{cause[0].lower()}{cause[1:]}") from None
