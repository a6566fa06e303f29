"""The built-in players `idle` and `scripted`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.envs.bots import Bot
from covey.envs.kernels import Array, below, helper, kernel, stream, uniform
from covey.envs.swarm.grid import has_room
from covey.envs.swarm.observations import corner_of_view
from covey.envs.swarm.state import ALIVE, Rules, State

_SCATTER = 0.1  # breaks ties between moves at random, in squared cells


class Idle(Bot):
    def act(self, memory: Array, state: State, actions: Array) -> None:
        actions[:, self.agents] = self.game.default_action[self.agents]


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
        #: Where to look for the others first, and then for how many steps each guess holds.
        self.front = known.mean(axis=0) if len(known) else np.full(2, -1.0)
        speed = max(-rules.effects[rules.group_of[self.agents[0]], 0, 1], 1)
        self.patience = max(len(rules.walls) // (2 * int(speed)), 1)

    def act(self, memory: Array, state: State, actions: Array) -> None:
        _choose(self.rules, state, self.agents, self.front, self.patience, memory, actions)


@kernel
def _choose(
    rules: Rules,
    state: State,
    agents: Array,
    front: Array,
    patience: int,
    seeds: Array,
    actions: Array,
) -> None:
    group = rules.group_of[agents[0]]
    kind, size = rules.kinds[group], len(rules.walls)
    rng = np.empty(1, np.uint64)
    for world in range(len(actions)):
        units, grid, now = state.units[world], state.grid[world], state.time[world]
        # The whole group heads for one place, so that it meets the others in force.
        rng[0] = stream(seeds[world], -1 - now // patience)
        goal_x, goal_y = float(below(rng, 0, size)), float(below(rng, 0, size))
        if now < 2 * patience and front[0] >= 0:
            goal_x, goal_y = front[0], front[1]
        for agent in agents:
            unit, action = units[agent], kind.moves // 2
            if unit.died == ALIVE:
                rng[0] = stream(seeds[world], np.int64(now) * len(units) + agent)
                x, y = _nearest_rival(rules, unit, grid, group)
                blow = _best_blow(rules, units, grid, agent)
                if blow >= 0:
                    action = blow
                elif kind.actions == kind.moves:
                    if x >= 0:
                        action = _best_move(rules, unit, grid, agent, float(x), float(y), -1, rng)
                elif x >= 0:
                    action = _best_move(rules, unit, grid, agent, float(x), float(y), 1, rng)
                else:
                    action = _best_move(rules, unit, grid, agent, goal_x, goal_y, 1, rng)
            actions[world, agent, 0] = action


@helper
def _nearest_rival(rules: Rules, unit: Any, grid: Array, group: int) -> Any:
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
            if other.team != kind.team and matters and gap < least:
                least, best = gap, (x, y)
    return best


@helper
def _in_view(rules: Rules, group: int, unit: Any, x: int, y: int) -> bool:
    left, top = corner_of_view(rules.kinds[group], unit)
    side = rules.kinds[group].side
    if not (0 <= y - top < side and min(x, y) >= 0 and max(x, y) < len(rules.walls)):
        return False
    return rules.blind[group, y - top] <= x - left < side - rules.blind[group, y - top]


@helper
def _best_blow(rules: Rules, units: Array, grid: Array, agent: int) -> int:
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
def _best_move(
    rules: Rules, unit: Any, grid: Array, agent: int, x: float, y: float, sign: int, rng: Array
) -> int:
    """Towards (x, y), or with `sign` -1 away from it, to a cell that it sees to be free."""
    group = rules.group_of[agent]
    kind = rules.kinds[group]
    least, best, far = np.inf, kind.moves // 2, kind.width - 1
    for action in range(kind.moves):
        left = unit.x + rules.effects[group, action, 0]
        top = unit.y + rules.effects[group, action, 1]
        seen = True
        for corner in range(4):
            seen &= _in_view(rules, group, unit, left + corner % 2 * far, top + corner // 2 * far)
        if seen and has_room(grid, left, top, kind.width, agent):
            cost = sign * _squared_gap(left, top, kind.width, x, y) + _SCATTER * uniform(rng, 0)
            if cost < least:
                least, best = cost, action
    return best


@helper
def _squared_gap(left: int, top: int, width: int, x: float, y: float) -> float:
    return (left + (width - 1) / 2 - x) ** 2 + (top + (width - 1) / 2 - y) ** 2
