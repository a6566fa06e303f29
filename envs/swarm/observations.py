"""What a unit sees, and the whole map for centralised critics, in MAgent2's layouts."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from covey.core.jit import Array, helper, kernel
from covey.envs.swarm.state import ALIVE, EMPTY, NO_ACTION, NO_TEAM, WALL, Rules, State

# Channel 0 is walls. Then come these for each group, starting from the observer's own.
PRESENT, HEALTH, DENSITY = 1, 2, 3
_POSITION = 2  # features, with a minimap


class Scratch(NamedTuple):
    channels: Array  # (G,) where each group's channels start
    circle: Array  # (side, side * view channels): 1 within sight
    canvas: Array  # flat rows of cells of view channels
    minimap: Array  # flat, like one observation
    features: Array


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
    """`out` is (n, side, side * depth), for agents whose views have that shape.

    Views overlap, so the part of the map that holds them is painted once, and each is cut from it.
    """
    groups, side = len(rules.kinds), out.shape[1]
    depth, painted = out.shape[2] // side, 1 + groups * (DENSITY if rules.minimap else HEALTH)
    cells = min(len(out) * side * side, (len(rules.walls) + side) ** 2)
    scratch = Scratch(
        np.empty(groups, np.int64),
        np.empty((side, side * painted), np.float32),
        np.empty(cells * painted, np.float32),
        np.zeros(side * side * depth if depth > painted else 0, np.float32),
        np.empty(depth - painted, np.float32),
    )
    start, last_group = 0, -1
    while start < len(out):
        stop, world, group = start + 1, worlds[start], rules.group_of[agents[start]]
        while stop < len(out) and worlds[stop] == world and rules.group_of[agents[stop]] == group:
            stop += 1
        if group != last_group:
            look_as(rules, group, scratch.channels, scratch.circle)
        observe_world(rules, state, world, agents[start:stop], scratch, out[start:stop])
        start, last_group = stop, group


@helper
def look_as(rules: Rules, group: int, channels: Array, circle: Array) -> None:
    groups, side = len(channels), len(circle)
    painted = circle.shape[1] // side
    for other in range(groups):
        channels[other] = (other - group + groups) % groups * ((painted - 1) // groups)
    for row in range(side):
        blind = rules.blind[group, row]
        for at in range(side * painted):
            circle[row, at] = blind * painted <= at < (side - blind) * painted


@helper
def observe_world(
    rules: Rules, state: State, world: int, agents: Array, scratch: Scratch, out: Array
) -> None:
    units, grid, now = state.units[world], state.grid[world], state.time[world]
    kind, side = rules.kinds[rules.group_of[agents[0]]], out.shape[1]
    painted = scratch.circle.shape[1] // side
    left, top, width, height = bounds_of_views(kind, units, agents)
    together = width * height <= len(agents) * side * side
    if together:
        paint(rules, units, grid, scratch, left, top, width, height)
    if rules.minimap:
        draw_minimap(rules, units, now, side, scratch.channels, scratch.minimap)
    for index in range(len(agents)):
        unit, view = units[agents[index]], out[index]
        x, y = corner_of_view(kind, unit)
        if not together:
            left, top, width = x, y, side
            paint(rules, units, grid, scratch, x, y, side, side)
        corner = ((y - top) * width + x - left) * painted
        if unit.died < now:  # it has had its last look
            view[:] = 0
        elif len(scratch.features):
            describe(rules, unit, agents[index], scratch.features)
            cut_with_features(scratch, corner, width * painted, view)
            if rules.minimap:
                mark_on_minimap(rules, unit, scratch.channels, view)
        else:
            cut(scratch.canvas, scratch.circle, corner, width * painted, view)


@helper
def bounds_of_views(kind: Any, units: Array, agents: Array) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    left, top = right, bottom = corner_of_view(kind, units[agents[0]])
    for agent in agents:
        x, y = corner_of_view(kind, units[agent])
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left, top, right - left + kind.side, bottom - top + kind.side


@helper
def paint(
    rules: Rules, units: Array, grid: Array, scratch: Scratch, left: int, top: int, w: int, h: int
) -> None:
    """That rectangle of the map, which may stick out of it, into the canvas."""
    canvas, depth = scratch.canvas, scratch.circle.shape[1] // len(scratch.circle)
    for at in range(w * h * depth):
        canvas[at] = 0
    for y in range(max(top, 0), min(top + h, len(grid))):
        line = grid[y]
        for x in range(max(left, 0), min(left + w, len(grid))):
            content = line[np.uint64(x)]
            if content == EMPTY:
                continue
            at = ((y - top) * w + x - left) * depth
            if content == WALL:
                canvas[at] = 1
            else:
                group = rules.group_of[content]
                at += scratch.channels[group]
                canvas[at + PRESENT] = 1
                canvas[at + HEALTH] = units[content].hp / rules.kinds[group].hp


@helper
def cut(canvas: Array, circle: Array, corner: int, line: int, view: Array) -> None:
    """Unsigned indices spare numba the test for negative ones, so that this runs as vectors."""
    for row in range(len(view)):
        start, inside, target = np.uint64(corner + row * line), circle[row], view[row]
        for at in range(len(target)):
            target[at] = canvas[start + np.uint64(at)] * inside[at]


@helper
def cut_with_features(scratch: Scratch, corner: int, line: int, view: Array) -> None:
    side, features = len(view), scratch.features
    depth = view.shape[1] // side
    painted = depth - len(features)
    for row in range(side):
        for column in range(side):
            cell, inside = view[row, column * depth :], scratch.circle[row, column * painted]
            seen = scratch.canvas[corner + row * line + column * painted :]
            known, tail = scratch.minimap[(row * side + column) * depth :], cell[painted:]
            for at in range(painted):
                cell[at] = seen[at] * inside + known[at]
            for at in range(len(features)):
                tail[at] = features[at]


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
def mark_on_minimap(rules: Rules, unit: Any, channels: Array, view: Array) -> None:
    row, column = divmod(block_of(rules, unit.x, unit.y, len(view)), len(view))
    for channel in channels:
        view[row, column * (view.shape[1] // len(view)) + channel + DENSITY] += np.float32(1)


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
