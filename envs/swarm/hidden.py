"""Drawing afresh what a team does not see: rivals, random walls and the order of blows."""

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.envs.swarm.grid import draw, fill, has_room, seeded
from covey.envs.swarm.observations import corner_of_view
from covey.envs.swarm.state import ALIVE, EMPTY, NO_ACTION, WALL, Rules, State

SEEN = -3  # in a copy of the grid: a cell in which nothing hidden can be
_TRIES = 64  # at random, before every cell is tried in turn


@kernel
def redraw(rules: Rules, state: State, team: int, seeds: Array, done: Array) -> None:
    """True to the team's present views. `done` (W,) is False where a unit found no room."""
    hidden = np.empty(len(rules.group_of), np.bool_)
    for world in range(len(seeds)):
        state.rng[world] = seeded(seeds[world])
        units, grid, now = state.units[world], state.grid[world], state.time[world]
        room = grid.copy()
        mark_seen(rules, units, now, team, room)
        lift_units(rules, units, team, grid, room, hidden)
        walls = lift_walls(rules, grid, room)
        done[world] = True
        for number in range(len(units)):
            if hidden[number]:
                done[world] &= put_back(rules, state, world, team, number, room)
        scatter_walls(walls, grid, room, state.rng, world)


@helper
def mark_seen(rules: Rules, units: Array, now: int, team: int, room: Array) -> None:
    for group, kind in enumerate(rules.kinds):
        for number in range(kind.first, kind.stop if kind.team == team else 0):
            left, top = corner_of_view(kind, units[number])
            for row in range(max(-top, 0), min(kind.side, len(room) - top)):
                blind = rules.blind[group, row]
                if units[number].died >= now:
                    room[top + row, max(left + blind, 0) : max(left + kind.side - blind, 0)] = SEEN


@helper
def lift_units(
    rules: Rules, units: Array, team: int, grid: Array, room: Array, hidden: Array
) -> None:
    """Takes the unseen off the map. Passive units with a fixed start are known to stay there."""
    for number, unit in enumerate(units):
        kind, hidden[number] = rules.kinds[rules.group_of[number]], False
        if kind.team == team:
            continue
        unit.action, unit.reward, unit.reward_before = NO_ACTION, 0, 0
        if unit.died == ALIVE and has_room(room, unit.x, unit.y, kind.width, number):
            unit.hp = kind.hp
            hidden[number] = kind.team >= 0 or number >= kind.first + kind.placed
        if hidden[number]:
            fill(grid, unit.x, unit.y, kind.width, EMPTY)
            fill(room, unit.x, unit.y, kind.width, EMPTY)


@helper
def lift_walls(rules: Rules, grid: Array, room: Array) -> int:
    lifted = 0
    for y in range(len(grid)):
        for x in range(len(grid)):
            if room[y, x] == WALL and rules.walls[y, x] != WALL:
                room[y, x] = grid[y, x] = EMPTY
                lifted += 1
    return lifted


@helper
def scatter_walls(count: int, grid: Array, room: Array, rng: Array, world: int) -> None:
    """There is room, since they were lifted from the same cells as the units."""
    while count:
        x, y = draw(rng, world, len(grid)), draw(rng, world, len(grid))
        if room[y, x] == EMPTY:
            room[y, x] = grid[y, x] = WALL
            count -= 1


@helper
def put_back(rules: Rules, state: State, world: int, team: int, number: int, room: Array) -> bool:
    """Somewhere unseen that it could have reached, and in its own block of any minimap."""
    unit, kind = state.units[world, number], rules.kinds[rules.group_of[number]]
    left, right, top, bottom = 0, len(room), 0, len(room)
    if number < kind.first + kind.placed:
        reach = -rules.effects[rules.group_of[number], 0, 1] * np.int64(state.time[world])
        x, y = rules.starts[number, 0], rules.starts[number, 1]
        left, right = max(x - reach, left), min(x + reach + 1, right)
        top, bottom = max(y - reach, top), min(y + reach + 1, bottom)
    for own in rules.kinds:
        if rules.minimap and own.team == team:
            scale = (len(room) + own.side - 1) // own.side
            x, y = unit.x // scale * scale, unit.y // scale * scale
            left, right = max(x, left), min(x + scale, right)
            top, bottom = max(y, top), min(y + scale, bottom)
    cells = max(right - left, 0) * max(bottom - top, 0)
    for attempt in range(_TRIES + cells if cells else 0):
        cell = draw(state.rng, world, cells) if attempt < _TRIES else attempt - _TRIES
        x, y = left + cell % (right - left), top + cell // (right - left)
        if has_room(room, x, y, kind.width, EMPTY):
            unit.x, unit.y = x, y
            fill(room, x, y, kind.width, number)
            fill(state.grid[world], x, y, kind.width, number)
            return True
    return False
