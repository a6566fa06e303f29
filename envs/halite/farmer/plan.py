"""How `farmer` scores each choice of each unit: as a sum of a few terms."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import CLAIMS, FIRST_PLACE, NO_PLACE, NOT_OFFERED, SLOT, STRIDE
from covey.core.jit import Array, helper, subroutine
from covey.envs.halite.farmer.chase import (
    ALL_ROOM,
    COVER,
    EARLY_COVER,
    HERE,
    SHIFTS,
    STEPS,
    count_bits,
    gaps,
    new_forecast,
    take_forecast,
)
from covey.envs.halite.farmer.land import choose_site, mark_farm, new_land, take_stock
from covey.envs.halite.farmer.tasks import (
    FOUND,
    GUARD_YARD,
    HUNT,
    LAST_TRIP,
    MINE,
    RAID_YARD,
    UNLOAD,
    Board,
    aim_ahead,
    give_tasks,
    new_board,
)
from covey.envs.halite.offers import LAUNCH, find_founder, offer_moves
from covey.envs.halite.state import CONVERT, HOLD, SPAWN, Rules, State
from covey.envs.halite.units import (
    FREE,
    HULL_UNIT,
    MOST_UNITS,
    SHIP_UNIT,
    list_units,
    nearest_rival,
    new_survey,
    take_survey,
)

# The terms of a move, before their weights:
PROGRESS, STRAIGHT = range(2)  # towards the task's goal
SUNK, TRADE, ROOM, WAY_OPEN = range(2, 6)  # the chances of collisions, and a loaded ship's escapes
CATCH, TRAP = range(6, 8)  # the prey to expect, now and by closing in
SPOIL, CROWD = range(8, 10)  # halite mined before it is ripe, and own ships near
TERMS = 10
_LIKELY = 0.12  # less likely moves of prey are not followed further
_LAST_DEFENCE, _MERGE_TIME = 12, 3  # in steps before the end


class Plan(NamedTuple):
    board: Board
    terms: Array  # (MOST_UNITS, 5, TERMS)
    scores: Array  # (MOST_UNITS, 6)
    row_of: Array  # (C,) by an own ship's number, its unit, or FREE
    covers: Array  # (2, most) scratch


@subroutine
def new_plan(rules: Rules, sight: Array, players: int) -> Plan:
    cells = len(sight)
    board = new_board(
        new_survey(players, cells), new_forecast(sight, players), new_land(rules.size)
    )
    return Plan(
        board,
        np.empty((MOST_UNITS, CONVERT, TERMS)),
        np.empty((MOST_UNITS, SPAWN)),
        np.empty(cells, np.int64),
        np.empty((2, board.forecast.neighbours.shape[1]), np.int64),
    )


@helper
def study_world(rules: Rules, state: State, world: int, plan: Plan) -> None:
    """What all players of a world share. `make_plan` needs it."""
    take_survey(rules, state, world, plan.board.survey)
    take_forecast(rules, state, world, plan.board.survey, plan.board.forecast)


@helper
def make_plan(
    rules: Rules, state: State, world: int, me: int, traits: Any, plan: Plan, table: Array
) -> int:
    """Score the choices of `me`, and write its units' headers into `table`, which is zeros.

    Returns the number of units. A launch or a conversion is offered only if it is wanted, and the
    rows of shipyards and other hulls stay empty.
    """
    board = plan.board
    survey, land, units = board.survey, board.land, board.units
    count, own = list_units(rules, state, world, me, units), land.standing[0]
    take_stock(rules, state, world, me, traits, own)
    mark_farm(rules, state, world, survey, me, traits, land)
    own["site"] = choose_site(state, world, survey, board.forecast, me, traits, land)
    give_tasks(rules, state, world, me, traits, board, count)
    plan.terms[:count].fill(0.0)
    plan.scores[:count].fill(0.0)
    plan.row_of[: state.counts[world]["ships"]].fill(FREE)
    for unit in range(count):
        if units[unit, 0] == SHIP_UNIT:
            plan.row_of[units[unit, 1]] = unit
            _head_for_goal(rules, state, world, me, traits, plan, unit)
            _weigh_neighbours(state, world, me, plan, unit)
    for number in range(state.counts[world]["ships"]):
        if state.ships[world, number]["owner"] != me and state.ships[world, number]["cargo"] > 0:
            _close_in(state, world, traits, plan, number)
    founder = FREE if own["yards"] else find_founder(rules, state, world, survey, me, units[:count])
    funds = own["bank"]
    for unit in range(count):
        if units[unit, 0] == SHIP_UNIT:
            _score_moves(rules, state, world, me, traits, plan, unit)
            _offer_moves(rules, state, world, me, plan, unit, count, table[unit])
            funds -= _offer_conversion(rules, state, world, me, plan, unit, founder, table[unit])
    _offer_launches(rules, state, world, me, traits, plan, count, funds, table)
    return count


@helper
def shortfall(plan: Plan, unit: int, row: Array, choice: int) -> float:
    """How much less `choice` scores than the best that the unit's `row` offers."""
    best = plan.scores[unit, choice]
    for other in range(SPAWN):
        best = best if row[CLAIMS + other] == NOT_OFFERED else max(best, plan.scores[unit, other])
    return best - plan.scores[unit, choice]


@helper
def _head_for_goal(
    rules: Rules, state: State, world: int, me: int, traits: Any, plan: Plan, unit: int
) -> None:
    board, terms = plan.board, plan.terms[unit]
    task, cell = board.tasks[unit], int(state.ships[world, board.units[unit, 1]]["cell"])
    down, across = gaps(rules.size, cell, task["goal"])
    if task["kind"] == HUNT:
        lead = int(traits["lead"] * (abs(down) + abs(across)))
        goal = aim_ahead(rules, state, world, board.survey, task["goal"], lead)
        down, across = gaps(rules.size, cell, goal)
    homeward = task["kind"] == UNLOAD or task["kind"] == LAST_TRIP
    terms[HOLD, PROGRESS] = down == 0 and across == 0 and not homeward
    for order in range(1, CONVERT):
        ahead = (-down, across, down, -across)[order - 1]
        terms[order, PROGRESS] = 1 if ahead > 0 else -1 + terms[HOLD, PROGRESS]
        terms[order, STRAIGHT] = ahead > 0 and ahead >= max(abs(down), abs(across))
        if homeward:
            home = board.survey.home
            terms[order, PROGRESS] = home[cell, me] - home[rules.moves[cell, order], me]
    amount = state.halite[world, cell]
    if amount <= board.land.ripe[cell] and board.land.inside[cell] > 0:
        terms[HOLD, SPOIL] = np.floor(amount * rules.collect_rate)


@helper
def _weigh_neighbours(state: State, world: int, me: int, plan: Plan, unit: int) -> None:
    forecast, number, terms = plan.board.forecast, plan.board.units[unit, 1], plan.terms[unit]
    cargo, covers = state.ships[world, number]["cargo"], plan.covers[0]
    covers[:CONVERT].fill(0)
    for at in range(forecast.counts[number]):
        other, offset = forecast.neighbours[number, at, 0], forecast.neighbours[number, at, 1]
        load, is_friend = (
            state.ships[world, other]["cargo"],
            state.ships[world, other]["owner"] == me,
        )
        for order in range(CONVERT if is_friend or load <= cargo else 0):
            after = offset - SHIFTS[order]
            if is_friend:
                terms[order, CROWD] += (STEPS[after] <= 2) * (load == 0)
                continue
            covers[order] |= EARLY_COVER[after] if load < cargo else 0
            for theirs in range(CONVERT if STEPS[after] <= 1 else 0):
                if after + SHIFTS[theirs] == HERE:
                    chance = forecast.chances[other, theirs]
                    # A hunter is after this very ship, which the forecast does not know.
                    terms[order, SUNK] += 0.15 + chance if load < cargo else 0.0
                    terms[order, TRADE] += chance if load == cargo else 0.0
    for order in range(CONVERT if cargo > 0 else 0):
        terms[order, ROOM] = count_bits(ALL_ROOM & ~covers[order])
        terms[order, WAY_OPEN] = forecast.gates[number, order] & ~covers[order] != 0


@helper
def _trapped(traits: Any, room: float, way_open: bool) -> float:
    """About how likely a ship is to be caught."""
    tight = traits["room"] / (traits["room"] + room)
    return tight * tight * (traits["way_open"] if way_open else 1.0)


@helper
def _close_in(state: State, world: int, traits: Any, plan: Plan, prey: int) -> None:
    """What each move of each lighter own ship does to `prey`, if the rest of its pursuers stay."""
    forecast, target = plan.board.forecast, state.ships[world, prey]
    pack, later, size, own = plan.covers[0], plan.covers[1], 0, 0
    for at in range(forecast.counts[prey]):
        ship = state.ships[world, forecast.neighbours[prey, at, 0]]
        if ship["owner"] != target["owner"] and ship["cargo"] < target["cargo"]:
            pack[size], size = at, size + 1
            own += int(plan.row_of[forecast.neighbours[prey, at, 0]] != FREE)
    prize = target["cargo"] + traits["prize_ship"] * plan.board.land.standing[0]["ship"]
    near = forecast.neighbours[prey]
    for flight in range(CONVERT if own else 0):
        chance, gates, earlier = forecast.chances[prey, flight], forecast.gates[prey, flight], 0
        later[size] = 0
        for at in range(size - 1, -1, -1):
            later[at] = later[at + 1] | COVER[near[pack[at], 1] - SHIFTS[flight]]
        for at in range(size):
            unit, offset = plan.row_of[near[pack[at], 0]], near[pack[at], 1] - SHIFTS[flight]
            free = ALL_ROOM & ~(earlier | later[at + 1])
            earlier |= COVER[offset]
            for order in range(CONVERT if unit != FREE else 0):
                if offset + SHIFTS[order] == HERE:
                    plan.terms[unit, order, CATCH] += chance * prize
                if chance >= _LIKELY:
                    left = free & ~COVER[offset + SHIFTS[order]]
                    caught = _trapped(traits, count_bits(left), left & gates != 0)
                    plan.terms[unit, order, TRAP] += chance * prize * caught


@helper
def _score_moves(
    rules: Rules, state: State, world: int, me: int, traits: Any, plan: Plan, unit: int
) -> None:
    board = plan.board
    task, ship, own = (
        board.tasks[unit],
        state.ships[world, board.units[unit, 1]],
        board.land.standing[0],
    )
    cell, cargo, kind = int(ship["cell"]), float(ship["cargo"]), task["kind"]
    pull = traits["pull"] + traits["pull_worth"] * task["worth"]
    pull += traits["pull_guard"] * (kind == GUARD_YARD) + traits["pull_found"] * (kind == FOUND)
    pull += traits["pull_last"] * cargo * (kind == LAST_TRIP)
    for order in range(CONVERT):
        terms, there = plan.terms[unit, order], rules.moves[cell, order]
        yard, stake = board.survey.yard_at[there], own["ship"] + cargo
        score = pull * terms[PROGRESS] + traits["straight"] * terms[STRAIGHT]
        score += traits["catch"] * terms[CATCH] + traits["trap"] * terms[TRAP]
        score -= traits["spoil"] * terms[SPOIL]
        if yard == me:  # a rival that comes here is lost too, so it seldom does
            score -= 0.2 * stake * traits["sunk"] * terms[SUNK]
            score -= traits["obstruct"] * (cargo == 0 and kind != GUARD_YARD)
        elif yard != FREE:
            score += traits["storm"] if kind == RAID_YARD and there == task["goal"] else -stake - 1
        else:
            waived = min(traits["trade_home"], 1.5) * (board.land.inside[there] > 0)
            risk = traits["sunk"] * terms[SUNK] + traits["trade"] * (1 - waived) * terms[TRADE]
            if cargo > 0:
                risk += traits["cramped"] * _trapped(traits, terms[ROOM], terms[WAY_OPEN] > 0)
            score -= stake * risk
        if cargo == 0:
            loads = order == HOLD and state.halite[world, cell] * rules.collect_rate >= 1
            score -= traits["spread"] * terms[CROWD] * (kind != MINE)
            score -= (traits["soil"] + pull) * (loads and (kind != MINE or task["goal"] != cell))
        plan.scores[unit, order] = score


@helper
def _offer_moves(
    rules: Rules, state: State, world: int, me: int, plan: Plan, unit: int, count: int, row: Array
) -> None:
    board = plan.board
    number = board.units[unit, 1]
    cell, cargo = int(state.ships[world, number]["cell"]), state.ships[world, number]["cargo"]
    row[SLOT] = cell
    offer_moves(rules, board.survey, cell, number, board.units[count - 1, 1], state, world, row)
    # At the very end ships need not queue: the lightest unloads for all that meet on a shipyard.
    if cargo > 0 and board.land.standing[0]["left"] <= _MERGE_TIME:
        for order in range(1, CONVERT):
            there = rules.moves[cell, order]
            if board.survey.yard_at[there] == me and _alone_so_heavy(
                rules, state, world, plan, number, there
            ):
                row[CLAIMS + order] = NO_PLACE


@helper
def _alone_so_heavy(
    rules: Rules, state: State, world: int, plan: Plan, number: int, yard: int
) -> bool:
    """Of the ships by a shipyard. Two of equal cargo would sink all that meet there."""
    ships = state.ships[world]
    for there in rules.moves[yard]:
        other = plan.board.survey.ship_at[there]
        if other != FREE and other != number and ships[other]["cargo"] == ships[number]["cargo"]:
            return False
    return True


@helper
def _offer_conversion(
    rules: Rules, state: State, world: int, me: int, plan: Plan, unit: int, founder: int, row: Array
) -> float:
    """Returns what the bank must keep for it, now or on its arrival."""
    board = plan.board
    own, task, number = board.land.standing[0], board.tasks[unit], board.units[unit, 1]
    cell, cargo = int(state.ships[world, number]["cell"]), state.ships[world, number]["cargo"]
    cost, founds = max(rules.convert_cost - cargo, 0.0), task["kind"] == FOUND
    safest = 1.0
    for order in range(CONVERT):
        safest = min(safest, plan.terms[unit, order, SUNK])
    doomed = safest > 0.25 and board.survey.home[cell, me] > 1
    stranded = own["left"] == 1 and board.survey.home[cell, me] > 1
    arrived = founds and task["goal"] == cell and own["bank"] >= cost
    arrived = arrived and nearest_rival(board.survey.nearest, me, cell) > 1
    if board.survey.yard_at[cell] == FREE and (
        number == founder or arrived or (cost == 0 and (doomed or stranded))
    ):
        row[CLAIMS : CLAIMS + CONVERT] = NOT_OFFERED
        row[CLAIMS + CONVERT] = FIRST_PLACE + cell
    return cost if founds or number == founder else 0.0


@helper
def _offer_launches(
    rules: Rules,
    state: State,
    world: int,
    me: int,
    traits: Any,
    plan: Plan,
    count: int,
    funds: float,
    table: Array,
) -> None:
    """First where a ship is the only defence, and then from the newest shipyard on."""
    board = plan.board
    own, survey, bank = board.land.standing[0], board.survey, board.land.standing[0]["bank"]
    for urgent in (True, False):
        for unit in range(count - 1, -1, -1):
            if board.units[unit, 0] != HULL_UNIT or table[unit, STRIDE] != 0:
                continue
            cell, row = int(state.yards[world, board.units[unit, 1]]["cell"]), table[unit]
            wanted = own["appetite"] > 0 and funds >= rules.spawn_cost
            if urgent:
                raided = (
                    nearest_rival(survey.nearest, me, cell) == 1 and survey.nearest[cell, me] > 1
                )
                wanted = (raided or own["fleet"] == 0) and own["left"] > _LAST_DEFENCE
            if wanted and bank >= rules.spawn_cost:
                row[SLOT], row[STRIDE] = cell, SPAWN
                row[CLAIMS] = NOT_OFFERED if urgent else NO_PLACE
                row[CLAIMS + LAUNCH], plan.scores[unit, LAUNCH] = (
                    FIRST_PLACE + cell,
                    traits["launch"],
                )
                funds, bank = funds - rules.spawn_cost, bank - rules.spawn_cost
