"""What a unit sees, and the whole map for centralised critics, in MAgent2's layouts."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.envs.kernels import Array, helper, kernel
from covey.envs.swarm.state import ALIVE, EMPTY, NO_ACTION, NO_TEAM, WALL, Rules, State

# Channel 0 is walls. Then come these for each group, starting from the observer's own.
PRESENT, HEALTH, DENSITY = 1, 2, 3
_POSITION = 2  # features, with a minimap


def view_channels(rules: Rules) -> int:
    """The channels that vary over a view. The features that follow are the same in each cell."""
    return 1 + len(rules.kinds) * (DENSITY if rules.minimap else HEALTH)


def _history(rules: Rules, actions: int) -> int:
    return (rules.id_bits + int(actions) + 1) * rules.extra_features


def _view_shape(rules: Rules, kind: Any) -> tuple[int, int, int]:
    depth = view_channels(rules) + _history(rules, kind["actions"]) + _POSITION * rules.minimap
    return int(kind["side"]), int(kind["side"]), depth


def _state_shape(rules: Rules) -> tuple[int, int, int]:
    depth = 1 + HEALTH * len(rules.kinds) + _history(rules, rules.kinds["actions"].max())
    return len(rules.walls), len(rules.walls), depth


def count_numbers(rules: Rules) -> int:
    """In one world's observations and its state."""
    agents = rules.kinds[rules.kinds["team"] != NO_TEAM]
    views = (int(k["stop"] - k["first"]) * math.prod(_view_shape(rules, k)) for k in agents)
    return sum(views) + math.prod(_state_shape(rules))


def observation_space(rules: Rules, kind: Any, rewards: tuple[float, float]) -> spaces.Box:
    return _box(_view_shape(rules, kind), -1 - _POSITION * rules.minimap, rules, rewards)


def state_space(rules: Rules, rewards: tuple[float, float]) -> spaces.Box:
    return _box(_state_shape(rules), -1, rules, rewards)


def _box(shape: tuple[int, ...], at: int, rules: Rules, rewards: tuple[float, float]) -> spaces.Box:
    """With the extra features, channel `at` holds a reward."""
    low, high = np.zeros(shape, np.float32), np.full(shape, 2, np.float32)
    if rules.extra_features:
        low[..., at], high[..., at] = rewards
    return spaces.Box(low, high)


@kernel
def observe(rules: Rules, state: State, worlds: Array, agents: Array, out: Array) -> None:
    """`out` is (n, side * side * depth). A unit that died before the last step sees nothing."""
    group = rules.group_of[agents[0]]
    kind, groups = rules.kinds[group], len(rules.kinds)
    side, stride = kind.side, DENSITY if rules.minimap else HEALTH
    depth = out.shape[1] // (side * side)
    channel_of = np.empty(groups, np.int64)
    for other in range(groups):
        channel_of[other] = (other - group + groups) % groups * stride
    background, drawn = np.zeros(out.shape[1], np.float32), -1
    features = np.empty(depth - 1 - groups * stride, np.float32)
    found = np.empty((2, side * side + 1), np.int32)
    for row in range(len(out)):
        world, view = worlds[row], out[row]
        units, now = state.units[world], state.time[world]
        unit = units[agents[row]]
        if rules.minimap and unit.died >= now:
            if drawn != world:
                draw_minimap(rules, units, now, side, channel_of, background)
                drawn = world
            mark_on_minimap(rules, unit, side, channel_of, background, view)
        else:
            view[:] = 0
        if unit.died >= now:
            look_around(rules, units, state.grid[world], agents[row], channel_of, found, view)
            if len(features):
                describe(rules, unit, agents[row], features)
                spread(features, depth, view)


@helper
def look_around(
    rules: Rules, units: Array, grid: Array, number: int, channels: Array, found: Array, view: Array
) -> None:
    depth = len(view) // (len(found[0]) - 1)
    for index in range(scan(rules, units[number], grid, rules.group_of[number], found)):
        at, content = found[0, index] * depth, found[1, index]
        if content == WALL:
            view[at] = 1
        else:
            group = rules.group_of[content]
            view[at + channels[group] + PRESENT] = 1
            view[at + channels[group] + HEALTH] = units[content].hp / rules.kinds[group].hp


@helper
def scan(rules: Rules, unit: Any, grid: Array, group: int, found: Array) -> int:
    """Lists in `found` the places in a view that hold something, and what. Returns how many."""
    kind, count = rules.kinds[group], np.uint64(0)
    left, top = corner_of_view(kind, unit)
    for row in range(max(-top, 0), min(kind.side, len(grid) - top)):
        blind, line = rules.blind[group, row], grid[top + row]
        for column in range(max(blind, -left), min(kind.side - blind, len(grid) - left)):
            # Written always and kept seldom, as a branch here could not be predicted.
            content = line[np.uint64(left + column)]
            found[0, count], found[1, count] = row * kind.side + column, content
            count += np.uint64(content != EMPTY)
    return np.int64(count)  # type: ignore[return-value]


@helper
def corner_of_view(kind: Any, unit: Any) -> tuple[int, int]:
    back = kind.side // 2 - kind.width // 2
    return unit.x - back, unit.y - back


@helper
def block_of(rules: Rules, x: int, y: int, side: int) -> int:
    """The place on a minimap of `side` cells."""
    scale = (len(rules.walls) + side - 1) // side
    return y // scale * side + x // scale


@helper
def draw_minimap(
    rules: Rules, units: Array, now: int, side: int, channels: Array, picture: Array
) -> None:
    """Each group's share in each block. Those that died in the last step still count."""
    picture[:] = 0
    depth = len(picture) // (side * side)
    for group in range(len(rules.kinds)):
        total, channel = 0, channels[group] + DENSITY
        for number in range(rules.kinds[group].first, rules.kinds[group].stop):
            unit = units[number]
            if unit.died >= now:
                picture[block_of(rules, unit.x, unit.y, side) * depth + channel] += 1
                total += 1
        for block in range(side * side):
            picture[block * depth + channel] /= np.float32(max(total, 1))


@helper
def mark_on_minimap(
    rules: Rules, unit: Any, side: int, channels: Array, picture: Array, view: Array
) -> None:
    for at in range(len(view)):
        view[at] = picture[at]
    own = block_of(rules, unit.x, unit.y, side) * (len(view) // (side * side))
    for channel in channels:
        view[own + channel + DENSITY] += np.float32(1)


@helper
def describe(rules: Rules, unit: Any, number: int, features: Array) -> None:
    """As in MAgent2, the reward that a unit is shown is that of the step before the last."""
    features[:] = 0
    if rules.extra_features:
        write_history(rules, unit, number, features)
        features[len(features) - 1 - _POSITION * rules.minimap] = unit.reward_before
    if rules.minimap:
        size = np.float32(len(rules.walls))
        features[-2], features[-1] = np.float32(unit.x) / size, np.float32(unit.y) / size


@helper
def write_history(rules: Rules, unit: Any, number: int, features: Array) -> None:
    for bit in range(rules.id_bits):
        features[bit] = number >> bit & 1
    if unit.action != NO_ACTION:
        features[rules.id_bits + unit.action] = 1


@helper
def spread(features: Array, depth: int, view: Array) -> None:
    for end in range(depth, len(view) + 1, depth):
        tail = view[end - len(features) : end]
        for at in range(len(features)):
            tail[at] = features[at]


@kernel
def global_state(rules: Rules, state: State, out: Array) -> None:
    """`out` (W, S, S, depth) arrives as zeros, and is by x and y. A body shows at its corner.

    As in MAgent2, features start after the channels of as many groups as have agents.
    """
    start = 1
    for kind in rules.kinds:
        start += HEALTH * (kind.team != NO_TEAM)
    for world in range(len(out)):
        for x in range(out.shape[1]):
            for y in range(out.shape[2]):
                out[world, x, y, 0] = state.grid[world, y, x] == WALL
        for number, unit in enumerate(state.units[world]):
            if unit.died != ALIVE:
                continue
            cell, group = out[world, unit.x, unit.y], rules.group_of[number]
            cell[HEALTH * group + PRESENT] = 1
            cell[HEALTH * group + HEALTH] = unit.hp / rules.kinds[group].hp
            if rules.extra_features:
                cell[start:] = 0
                write_history(rules, unit, number, cell[start:])
                cell[-1] = unit.reward
