"""Which choices a unit is offered in `observation="choices"`, and the cells that they claim."""

import numpy as np

from covey.core.choices import CLAIMS, FIRST_PLACE, NOT_OFFERED, STRIDE
from covey.core.jit import Array, helper
from covey.envs.halite.state import CHOICES, CONVERT, SPAWN, Rules, State
from covey.envs.halite.units import (
    FREE,
    HULL_UNIT,
    YARD_UNIT,
    Survey,
    nearest_rival,
    safe_moves,
    steps_left,
)

LAUNCH = 1
LEAST_SPACING, _SHIPS_A_YARD, _LAST_YARD = 4, 4, 40  # short of these, a shipyard is pointless


@helper
def offer_moves(
    rules: Rules,
    survey: Survey,
    cell: int,
    number: int,
    last_listed: int,
    state: State,
    world: int,
    row: Array,
) -> None:
    """All but those onto an own ship that the table has no room for, or cargo onto a shipyard."""
    ship, row[STRIDE] = state.ships[world, number], 1
    for order in range(CONVERT):
        there = rules.moves[cell, order]
        other, yard = survey.ship_at[there], survey.yard_at[there]
        held = other > last_listed and state.ships[world, other]["owner"] == ship["owner"]
        wrecks = yard != FREE and yard != ship["owner"] and ship["cargo"] > rules.convert_cost / 4
        if not held and not wrecks:
            row[CLAIMS + order] = FIRST_PLACE + there


@helper
def may_convert(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    me: int,
    cell: int,
    cargo: float,
    ships: int,
    yards: int,
) -> bool:
    """For a first shipyard, for one that is far enough out, or to save cargo that would be lost."""
    left, home = steps_left(rules, state, world), survey.home[cell, me]
    spare = state.players[world, me]["bank"] + cargo - rules.convert_cost
    if survey.yard_at[cell] != FREE or spare < (rules.spawn_cost if ships == 1 else 0):
        return False
    cornered = safe_moves(rules.moves, survey.yard_at, survey.threat[me], me, cell, cargo) == 0
    if yards == 0 or (cargo > rules.convert_cost and (cornered or left < home)):
        return True
    needed = home >= LEAST_SPACING and ships > _SHIPS_A_YARD * yards
    return needed and _has_time(rules, state, world)


@helper
def find_founder(
    rules: Rules, state: State, world: int, survey: Survey, me: int, ships: Array
) -> int:
    """The ship that must convert for a fleet with no shipyard, or FREE. It has the most cargo.

    The shipyard would serve them all, so each by itself would leave the cost to another.
    """
    founder, best, carried = FREE, -np.inf, 0.0
    for number in ships[:, 1]:
        cell, cargo = int(state.ships[world, number]["cell"]), state.ships[world, number]["cargo"]
        exposed = nearest_rival(survey.nearest, me, cell) <= 2
        worth, carried = cargo - exposed * rules.convert_cost, carried + cargo
        if worth > best and may_convert(
            rules, state, world, survey, me, cell, cargo, len(ships), 0
        ):
            founder, best = number, worth
    pays = _has_time(rules, state, world) or carried > 2 * rules.convert_cost
    return founder if pays else FREE


@helper
def _has_time(rules: Rules, state: State, world: int) -> bool:
    """For a new shipyard to pay."""
    return steps_left(rules, state, world) > _LAST_YARD


@helper
def offer_launch(
    rules: Rules, state: State, world: int, kind: int, cell: int, urgent: bool, row: Array
) -> None:
    """To a hull, while a ship can still be of use. An `urgent` one may not wait."""
    row[STRIDE] = CHOICES if kind == YARD_UNIT else SPAWN
    if kind == HULL_UNIT and steps_left(rules, state, world) > 1:
        row[CLAIMS + LAUNCH] = FIRST_PLACE + cell
        if urgent:
            row[CLAIMS] = NOT_OFFERED
