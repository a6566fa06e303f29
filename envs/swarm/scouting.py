"""Where a team's units should look for rivals: at those that any of them sees, or along a sweep.

The sweep is a line of units from the middle of the map to its edge, which turns like the hand of a
clock. It follows from the time and from who is alive, so the State holds nothing for it.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.swarm.choices import Bearings
from covey.envs.swarm.hidden import SEEN, mark_seen
from covey.envs.swarm.state import ALIVE, EMPTY, NO_TEAM, Rules, State

# In sides of the map, at top speed: how far the army marches towards its rivals' start, and how
# far it may have gone when the sweep sets out from the first corner.
_MARCH, _MUSTER = 0.5, 1.2
_PACE = 0.8  # of the sweep's outer end, as a share of top speed, so that a crowd keeps up
_MARGIN = 3  # cells between that end and the edge


class Sightings(NamedTuple):
    """What one team knows in one world."""

    cells: Array  # (S, S) SEEN where any of its units sees
    rivals: Array  # (N,) first come the numbers of the rivals in those cells
    goals: Array  # (N, 2) for each of its units, the way to the nearest of them or to its post


@subroutine
def allocate_sightings(rules: Rules) -> Sightings:
    units = len(rules.group_of)
    return Sightings(
        np.empty_like(rules.walls), np.empty(units, np.int32), np.zeros((units, 2), np.float32)
    )


@helper
def scout(
    rules: Rules, bearings: Bearings, state: State, world: int, team: int, out: Sightings
) -> int:
    """Returns how many rivals the team sees."""
    units, now = state.units[world], state.time[world]
    out.cells.fill(EMPTY)
    mark_seen(rules, units, now, team, out.cells)
    count = 0
    for kind in rules.kinds:
        for number in range(kind.first, kind.stop if kind.team != team else 0):
            unit = units[number]
            if unit.died == ALIVE and out.cells[unit.y, unit.x] == SEEN:
                out.rivals[count], count = number, count + 1
    for group, kind in enumerate(rules.kinds):
        if kind.team == team and count:
            _aim_at_nearest(kind, units, now, out.rivals[:count], out.goals)
        elif kind.team == team:
            _aim_at_posts(rules, bearings, group, units, now, out.goals)
    return count


@helper
def _aim_at_nearest(kind: Any, units: Array, now: int, rivals: Array, goals: Array) -> None:
    for number in range(kind.first, kind.stop):
        unit, least, nearest = units[number], ALIVE, rivals[0]
        for rival in rivals[: len(rivals) * (unit.died >= now)]:
            gap = (units[rival].x - unit.x) ** 2 + (units[rival].y - unit.y) ** 2
            if gap < least:
                least, nearest = gap, rival
        goals[number, 0], goals[number, 1] = units[nearest].x - unit.x, units[nearest].y - unit.y


@helper
def _aim_at_posts(
    rules: Rules, bearings: Bearings, group: int, units: Array, now: int, goals: Array
) -> None:
    """The army first marches in its order. Then its units share out the sweep's line."""
    kind, size, travelled = rules.kinds[group], len(rules.walls), now * bearings.speed[group]
    middle, camp = (size - 1) / 2, complex(bearings.camp[group, 0], bearings.camp[group, 1])
    centre, radius = complex(middle, middle), middle - _MARGIN
    alive, place = 0, 0j
    for unit in units[kind.first : kind.stop]:
        if unit.died == ALIVE:
            alive, place = alive + 1, place + complex(unit.x, unit.y)
    # Both corners behind the rivals' start come first.
    side = np.round(np.angle(camp - centre) / (np.pi / 2))
    end = radius * _round_a_square(side + _PACE * max(travelled - _MUSTER * size, 0) / (2 * radius))
    rank = 0
    for number in range(kind.first, kind.stop):
        unit, way = units[number], camp - place / max(alive, 1)
        if travelled >= _MARCH * size:
            way = centre + end * (1 - rank / max(alive, 1)) - complex(unit.x, unit.y)
        goals[number, 0], goals[number, 1] = way.real, way.imag
        rank += unit.died == ALIVE


@helper
def _round_a_square(sides: float) -> complex:
    """The point that many sides along the square with the corners ±1 ± i, from 1 - i."""
    return complex(1, 2 * (sides % 1) - 1) * 1j ** (int(np.floor(sides)) % 4)


@kernel
def progress(rules: Rules, bearings: Bearings, state: State, actions: Array) -> Array:
    """(W, A) For each unit that sees no rival: how far it goes to its goal, less a full step.

    It is 0 at best, so that a search is never worth drawing out.
    """
    out, sightings = np.zeros((len(actions), actions.shape[1])), allocate_sightings(rules)
    for world in range(len(out)):
        team, sighted = NO_TEAM, 0
        for agent in range(actions.shape[1]):
            if state.status[world, agent] != ACTING:
                continue
            group, action = rules.group_of[agent], actions[world, agent, 0]
            kind, speed = rules.kinds[group], bearings.speed[group]
            if kind.team != team:
                team = kind.team
                sighted = scout(rules, bearings, state, world, team, sightings)
            x, y = sightings.goals[agent, 0], sightings.goals[agent, 1]
            before = np.sqrt(x * x + y * y)
            if sighted and before <= kind.side // 2:
                continue
            if action < kind.moves:
                x, y = x - rules.effects[group, action, 0], y - rules.effects[group, action, 1]
            out[world, agent] = (before - np.sqrt(x * x + y * y) - min(before, speed)) / speed
    return out
