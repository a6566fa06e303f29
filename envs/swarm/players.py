"""The built-in player `scripted`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot
from covey.core.jit import Array, helper, kernel
from covey.core.rng import below, stream, uniform
from covey.envs.swarm.grid import has_room, in_view
from covey.envs.swarm.observations import corner_of_view
from covey.envs.swarm.state import ALIVE, WALL, Rules, State

_SCATTER = 0.1  # breaks ties between moves at random, in squared cells
_POSTS = 3  # along each side, to patrol


class March(NamedTuple):
    """Where a group goes while it sees no rival."""

    goals: Array  # (P, 2): where the rivals start, and then the posts
    fields: Array  # (P, S, S) steps to each goal, or empty on a map with no fixed walls
    patience: int  # steps for which a goal holds


class Scripted(Bot):
    """Each unit acts on its own view. One that can attack hunts, and any other flees."""

    def __init__(self, game: Any, agents: Sequence[int]) -> None:
        super().__init__(game, agents)
        self.rules = rules = game.rules
        own = rules.kinds[rules.group_of[self.agents[0]]]
        starts = [
            rules.starts[kind["first"] : kind["first"] + kind["placed"]]
            for kind in rules.kinds
            if kind["team"] != own["team"]
        ]
        known = np.concatenate([np.zeros((0, 2)), *starts])
        size, speed = len(rules.walls), -rules.effects[rules.group_of[self.agents[0]], 0, 1]
        lines = (np.arange(_POSTS) + 0.5) * size / _POSTS
        posts = list(itertools.product(lines, lines))
        goals = np.array([known.mean(axis=0) if len(known) else (size / 2, size / 2), *posts])
        fields = np.zeros((len(goals), 0, 0), np.float32)
        if game.scenario.walls:
            fields = np.array([_steps_to(rules.walls, int(x), int(y)) for x, y in goals])
        self.march = March(goals, fields, max(size // (2 * max(int(speed), 1)), 1))

    def act(self, memory: Array, state: State, actions: Array) -> None:
        _choose(self.rules, state, self.agents, self.march, memory, actions)


@kernel
def _steps_to(walls: Array, x: int, y: int) -> Array:
    """From each cell, round the walls. A goal inside a wall is left by its nearest side."""
    steps, queue = np.full(walls.shape, np.inf, np.float32), [(x, y)]
    steps[y, x] = 0
    for x, y in queue:
        for near_x, near_y in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)):
            inside = min(near_x, near_y) > 0 and max(near_x, near_y) < len(walls) - 1
            if inside and steps[near_y, near_x] == np.inf:  # noqa: SIM102
                if walls[near_y, near_x] != WALL or walls[y, x] == WALL:
                    steps[near_y, near_x] = steps[y, x] + 1
                    queue.append((near_x, near_y))
    return steps


@kernel
def _choose(
    rules: Rules, state: State, agents: Array, march: March, seeds: Array, actions: Array
) -> None:
    group, rng = rules.group_of[agents[0]], np.empty(1, np.uint64)
    kind, no_field = rules.kinds[group], np.zeros((0, 0), np.float32)
    hunts = kind.actions > kind.moves
    for world in range(len(actions)):
        units, grid, now = state.units[world], state.grid[world], state.time[world]
        # The whole group heads for one place, so that it meets the others in force.
        rng[0] = stream(seeds[world], -1 - now // march.patience)
        goal = 0 if now < 2 * march.patience else below(rng, 0, len(march.goals))
        for agent in agents:
            unit, action = units[agent], kind.moves // 2
            if unit.died == ALIVE:
                rng[0] = stream(seeds[world], np.int64(now) * len(units) + agent)
                x, y = nearest_rival(rules, unit, grid, group)
                blow = best_blow(rules, units, grid, agent)
                if blow >= 0:
                    action = blow
                elif x >= 0 or hunts:
                    place, field = (float(x), float(y)), no_field
                    if x < 0:
                        place = march.goals[goal, 0], march.goals[goal, 1]
                        field = march.fields[goal]
                    action = best_move(rules, unit, grid, agent, place, field, rng)
            actions[world, agent, 0] = action


@helper
def _walled_off(walls: Array, x: int, y: int, other_x: int, other_y: int) -> bool:
    blocked, steps = False, max(abs(other_x - x), abs(other_y - y))
    for step in range(1, steps):
        at_x, at_y = x + (other_x - x) * step // steps, y + (other_y - y) * step // steps
        blocked |= walls[at_y, at_x] == WALL
    return blocked


@helper
def nearest_rival(rules: Rules, unit: Any, grid: Array, group: int) -> Any:
    """The cell (x, y), or (-1, -1). To a unit that cannot attack, only those that can matter."""
    kind, least, best = rules.kinds[group], np.inf, (-1, -1)
    left, top = corner_of_view(kind, unit)
    for y in range(max(top, 0), min(top + kind.side, len(grid))):
        blind = rules.blind[group, y - top]
        for x in range(max(left + blind, 0), min(left + kind.side - blind, len(grid))):
            if grid[y, x] < 0:
                continue
            other = rules.kinds[rules.group_of[grid[y, x]]]
            matters = kind.actions > kind.moves or other.actions > other.moves
            gap = _squared_gap(unit.x, unit.y, kind.width, float(x), float(y))
            nearer = other.team != kind.team and matters and gap < least
            if nearer and not _walled_off(rules.walls, unit.x, unit.y, x, y):
                least, best = gap, (x, y)
    return best


@helper
def _in_view(rules: Rules, group: int, unit: Any, x: int, y: int) -> bool:
    left, top = corner_of_view(rules.kinds[group], unit)
    on_map = min(x, y) >= 0 and max(x, y) < len(rules.walls)
    return on_map and in_view(rules.blind[group], rules.kinds[group].side, x - left, y - top)


@helper
def best_blow(rules: Rules, units: Array, grid: Array, agent: int) -> int:
    """At the weakest rival within reach, or -1."""
    unit, group = units[agent], rules.group_of[agent]
    kind, weakest, best = rules.kinds[group], np.inf, -1
    for action in range(kind.moves, kind.actions):
        x, y = unit.x + rules.effects[group, action, 0], unit.y + rules.effects[group, action, 1]
        target = grid[y, x] if _in_view(rules, group, unit, x, y) else -1
        if target < 0 or rules.kinds[rules.group_of[target]].team == kind.team:
            continue
        if units[target].hp < weakest:
            weakest, best = units[target].hp, action
    return best


@helper
def best_move(
    rules: Rules, unit: Any, grid: Array, agent: int, place: Any, field: Array, rng: Array
) -> int:
    """To a cell that it sees to be free: down any `field`, or else to or away from `place`."""
    group = rules.group_of[agent]
    kind = rules.kinds[group]
    sign = 1 if kind.actions > kind.moves else -1
    least, best, far = np.inf, kind.moves // 2, kind.width - 1
    for action in range(kind.moves):
        left = unit.x + rules.effects[group, action, 0]
        top = unit.y + rules.effects[group, action, 1]
        seen = True
        for corner in range(4):
            seen &= _in_view(rules, group, unit, left + corner % 2 * far, top + corner // 2 * far)
        if seen and has_room(grid, left, top, kind.width, agent):
            cost = sign * _squared_gap(left, top, kind.width, place[0], place[1])
            cost = (field[top, left] if field.size else cost) + _SCATTER * uniform(rng, 0)
            if cost < least:
                least, best = cost, action
    return best


@helper
def _squared_gap(left: int, top: int, width: int, x: float, y: float) -> float:
    return (left + (width - 1) / 2 - x) ** 2 + (top + (width - 1) / 2 - y) ** 2
