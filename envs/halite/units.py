"""A player's units under `observation="choices"`, and what it knows of each cell.

Each shipyard counts twice: as itself, which has nothing to decide, and as the hull of its next
ship, which waits or is launched.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, subroutine
from covey.envs.halite.state import Rules, State, wrapped

SHIP_UNIT, YARD_UNIT, HULL_UNIT = range(3)
#: Rows of a table. Ships beyond them hold their cells, and shipyards beyond them never spawn.
MOST_UNITS, MOST_YARDS = 128, 16
FREE, NO_SHIP = -1, 1e18  # in tables by cell: of owners and numbers, and of cargo
SIGHT = 7  # how many moves away a unit looks
FAR = 16  # distances to ships and shipyards stop here


class Survey(NamedTuple):
    """Tables by cell, of one world."""

    ship_at: Array  # (C,) the number of the ship, or FREE
    yard_at: Array  # (C,) the owner of the shipyard, or FREE
    home: Array  # (C, P) moves to the player's nearest shipyard
    threat: Array  # (P, C) the least cargo of a rival ship that can be there after one move
    later_threat: Array  # (C,) the same after two moves, for the player of the last `look_ahead`
    nearest: Array  # (C, P) moves to the player's nearest ship


@subroutine
def new_survey(players: int, cells: int) -> Survey:
    return Survey(
        np.empty(cells, np.int64),
        np.empty(cells, np.int64),
        np.empty((cells, players), np.int32),
        np.empty((players, cells)),
        np.empty(cells),
        np.empty((cells, players), np.int32),
    )


@helper
def list_units(rules: Rules, state: State, world: int, me: int, listed: Array) -> int:
    """Fill `listed` (units, 2) with each unit's kind and its ship's or shipyard's number."""
    count, can_pay = 0, state.players[world, me]["bank"] >= rules.spawn_cost
    for kind in range(YARD_UNIT, HULL_UNIT + can_pay):
        limit = count + MOST_YARDS
        for number in range(state.counts[world]["yards"]):
            if state.yards[world, number]["owner"] == me and count < limit:
                listed[count, 0], listed[count, 1], count = kind, number, count + 1
    for number in range(state.counts[world]["ships"]):
        if state.ships[world, number]["owner"] == me and count < len(listed):
            listed[count, 0], listed[count, 1], count = SHIP_UNIT, number, count + 1
    return count


@helper
def take_survey(rules: Rules, state: State, world: int, survey: Survey) -> None:
    ship_at, yard_at, home, threat, _, nearest = survey
    ship_at.fill(FREE)
    yard_at.fill(FREE)
    home.fill(FAR)
    nearest.fill(FAR)
    threat.fill(NO_SHIP)
    for number in range(state.counts[world]["yards"]):
        cell, owner = int(state.yards[world, number]["cell"]), state.yards[world, number]["owner"]
        yard_at[cell] = owner
        _spread_across(home, rules.size, cell, owner)
    for number in range(state.counts[world]["ships"]):
        ship = state.ships[world, number]
        cell, owner, cargo = int(ship["cell"]), int(ship["owner"]), float(ship["cargo"])
        ship_at[cell] = number
        _spread_across(nearest, rules.size, cell, owner)
        for first in range(5):
            there = rules.moves[cell, first]
            for player in range(len(threat)):
                if player != owner:
                    threat[player, there] = min(threat[player, there], cargo)
    _spread_down(home, rules.size)
    _spread_down(nearest, rules.size)


@helper
def look_ahead(rules: Rules, state: State, world: int, me: int, later_threat: Array) -> None:
    later_threat.fill(NO_SHIP)
    for number in range(state.counts[world]["ships"]):
        ship = state.ships[world, number]
        for first in range(1, 5 if ship["owner"] != me else 1):
            there = rules.moves[ship["cell"], first]
            for second in range(5):
                beyond = rules.moves[there, second]
                later_threat[beyond] = min(later_threat[beyond], ship["cargo"])


@helper
def _spread_across(distances: Array, size: int, cell: int, player: int) -> None:
    column = cell % size
    for other in range(size):
        gap, there = abs(other - column), cell - column + other
        distances[there, player] = min(distances[there, player], gap, size - gap)


@helper
def _spread_down(distances: Array, size: int) -> None:
    """From distances within each row of the board to those over all of it, a row at a time."""
    lines = distances.reshape(size, distances.size // size)
    for way in (1, -1):
        row = 0
        for _ in range(size + size // 2):
            last, row = lines[row], wrapped(row + way, size)
            line = lines[row]
            for at in range(len(line)):
                line[at] = min(line[at], np.int32(last[at] + 1))


@helper
def safe_moves(
    moves: Array, yard_at: Array, threat: Array, owner: int, cell: int, cargo: float
) -> int:
    """How many of the five cells within a move no lighter rival can reach, by `threat` (C,)."""
    count = 0
    for order in range(5):
        there = moves[cell, order]
        yard = yard_at[there]
        count += (yard == owner) | ((yard == FREE) & (threat[there] >= cargo))
    return count


@helper
def steps_left(rules: Rules, state: State, world: int) -> int:
    return max(rules.episode_steps - 1 - int(state.counts[world]["step"]), 0)


@helper
def nearest_rival(distances: Array, me: int, cell: int) -> int:
    least = FAR
    for player in range(distances.shape[1]):
        least = least if player == me else min(least, distances[cell, player])
    return least
