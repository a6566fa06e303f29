"""The table of `observation="choices"`: each unit's context, and the features of its choices.

A choice's number is the ship's order. A hull's first choice is to wait, and its second to launch.
No feature depends on direction or on the size of the board.
"""

from typing import Any

import numpy as np

from covey.core.choices import (
    CLAIMS,
    FIRST_PLACE,
    NO_PLACE,
    NOT_OFFERED,
    SLOT,
    ChoiceLayout,
)
from covey.core.jit import Array, helper, inline, kernel
from covey.envs.halite.offers import LAUNCH, find_founder, may_convert, offer_launch, offer_moves
from covey.envs.halite.state import (
    CONVERT,
    EAST,
    HOLD,
    NORTH,
    SOUTH,
    SPAWN,
    WEST,
    Rules,
    State,
    moves_between,
    wrapped,
)
from covey.envs.halite.units import (
    FAR,
    FREE,
    MOST_UNITS,
    SHIP_UNIT,
    SIGHT,
    Survey,
    list_units,
    look_ahead,
    nearest_rival,
    new_survey,
    safe_moves,
    steps_left,
    take_survey,
)

# The context starts with one flag for each kind of unit. Then come the player's figures,
LEFT, EARLY, LATE, FUNDS, SHORT, AHEAD, FLEET, BASES, RIVAL_FLEET = range(3, 12)
FLEET_LEAD, RIVALS_EMPTY, STOCK, STOCK_A_SHIP = range(12, 16)
# and the unit's own. A shipyard's HOME is the nearest other one.
LOAD, LOAD_ROOT, EMPTY, HOME, NO_HOME, URGENCY, SAFE, RIVAL_HOME = range(16, 24)
RICHES, DEPOSITS, PROSPECT, UNDERFOOT, FRIENDS, HUNTERS, EQUALS, QUARRY, ALARM = range(24, 33)
SERVICE, BASES_A_SHIP = range(33, 35)
CONTEXT = 35

# Features of a choice: what it is, and what lies on the cell that it leads to,
STAYS, BUILDS, HALITE, YIELD, RIPE, OWN_YARD, RIVAL_YARD = range(7)
# the way home,
HOMEWARD, HAUL, LAST_HAUL, ONWARD, GUARD, RAID = range(7, 13)
# the risk of a collision, now and in the next step,
LIGHTER, EQUAL, OCCUPIED, ESCAPES, TRAPPED_PREY, STILL_PREY = range(13, 19)
# the best cells to mine that it leads towards, as halite a step,
RATE, RIPE_RATE, QUIET_RATE, LOST_RATE = range(19, 23)
# and how much nearer than staying it comes to each kind of thing in sight.
TO_HALITE, TO_FRIENDS, TO_HUNTERS, TO_EQUALS, TO_PREY, TO_BLOCK = range(23, 29)
FEATURES = 29

LAYOUT = ChoiceLayout(CONTEXT, SPAWN, FEATURES, MOST_UNITS)
_HEADER = CLAIMS + SPAWN
_ORDERS = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])  # down and across
_OFFSETS = np.moveaxis(np.indices((2 * SIGHT + 1,) * 2) - SIGHT, 0, -1)
#: By a cell's place in sight and an order: the moves to it after the order, and their weight.
_AFTER = np.ascontiguousarray(np.abs(_OFFSETS[:, :, None] - _ORDERS).sum(axis=3))
_NEAR = 1 / (1 + _AFTER)
_MINING_STEPS = 2.0
_GUARD_RANGE = 4


@kernel
def observe_choices(rules: Rules, state: State, worlds: Array, owners: Array, out: Array) -> None:
    """`out` (N, units, width) arrives as zeros."""
    survey = new_survey(state.status.shape[1], state.halite.shape[1])
    listed, shared = np.empty((out.shape[1], 2), np.int64), np.zeros(CONTEXT)
    context, traits = np.empty(CONTEXT), np.empty((SPAWN, FEATURES))
    for index in range(len(out)):
        world, me, table = worlds[index], owners[index], out[index]
        if index == 0 or world != worlds[index - 1]:
            take_survey(rules, state, world, survey)
        look_ahead(rules, state, world, me, survey.later_threat)
        ships, yards, typical = describe_player(rules, state, world, me, shared)
        count = list_units(rules, state, world, me, listed)
        founder = FREE if yards else find_founder(rules, state, world, survey, me, listed[:count])
        for unit in range(count):
            kind, number, row = listed[unit, 0], listed[unit, 1], table[unit]
            cell = describe(
                rules,
                state,
                world,
                survey,
                me,
                kind,
                number,
                SIGHT,
                typical,
                shared,
                context,
                traits,
            )
            row[SLOT], row[CLAIMS] = cell, NO_PLACE
            if kind == SHIP_UNIT:
                cargo = float(state.ships[world, number]["cargo"])
                offer_moves(rules, survey, cell, number, listed[count - 1, 1], state, world, row)
                if may_convert(rules, state, world, survey, me, cell, cargo, ships, yards):
                    row[CLAIMS + CONVERT] = FIRST_PLACE + cell
                    if number == founder:
                        row[CLAIMS : CLAIMS + CONVERT] = NOT_OFFERED
            else:
                urgent = context[FLEET] == 0 and context[LATE] == 0
                offer_launch(rules, state, world, kind, cell, urgent, row)
                if row[CLAIMS + LAUNCH] == NOT_OFFERED:
                    traits.fill(0.0)
            write_row(context, traits, row)


@helper
def describe(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    me: int,
    kind: int,
    number: int,
    sight: int,
    typical: float,
    shared: Array,
    context: Array,
    traits: Array,
) -> int:
    """One unit's `context` and its choices' `traits`, from its player's. Returns its cell."""
    traits.fill(0.0)
    for at in range(CONTEXT):
        context[at] = shared[at] + (at == kind)
    if kind == SHIP_UNIT:
        ship = state.ships[world, number]
        cell, cargo = int(ship["cell"]), float(ship["cargo"])
    else:
        cell, cargo = int(state.yards[world, number]["cell"]), 0.0
    _look_around(rules, state, world, survey, me, cell, cargo, sight, typical, context, traits)
    _describe_unit(rules, state, world, survey, me, cell, cargo, context)
    if kind == SHIP_UNIT:
        _describe_moves(rules, state, world, survey, me, cell, cargo, context, traits)
    else:
        _describe_yard(rules, state, world, survey, cell, context, traits)
    return cell


@helper
def write_row(context: Array, traits: Array, row: Array) -> None:
    values, out = traits.reshape(traits.size), row[_HEADER + len(context) :]
    for at in range(len(context)):
        row[_HEADER + at] = context[at]
    for at in range(len(values)):
        out[at] = values[at]


@helper
def level(amount: float, middle: float) -> float:
    """From [0, infinity) to [0, 2), with `middle` at 1."""
    return 2 * amount / (amount + middle)


@helper
def describe_player(rules: Rules, state: State, world: int, me: int, out: Array) -> Any:
    """Returns its numbers of ships and shipyards, and the halite of a typical deposit."""
    total, deposits = 0.0, 0
    for amount in state.halite[world]:
        total, deposits = total + amount, deposits + (amount > 0)
    everyone, ships, yards, empty, largest = int(state.counts[world]["ships"]), 0, 0, 0, 0
    left, mine, best = steps_left(rules, state, world), 0.0, 0.0
    for player in range(state.status.shape[1]):
        fleet, worth = 0, float(state.players[world, player]["bank"])
        for number in range(everyone):
            if state.ships[world, number]["owner"] == player:
                cargo = float(state.ships[world, number]["cargo"])
                fleet, worth = fleet + 1, worth + cargo + rules.spawn_cost * min(left / 200, 1.0)
                empty += player != me and cargo == 0
        if player == me:
            ships, mine = fleet, worth
        else:
            largest, best = max(largest, fleet), max(best, worth)
    for number in range(state.counts[world]["yards"]):
        yards += int(state.yards[world, number]["owner"] == me)
    bank, crowding = float(state.players[world, me]["bank"]), 441 / rules.size**2
    out[LEFT], out[EARLY] = min(left / 200, 2.0), min(left / 80, 1.0)
    out[LATE] = max(1 - left / 25, 0.0)
    out[FUNDS], out[SHORT] = level(bank, 3000.0) / 2, bank < rules.spawn_cost
    out[AHEAD] = level(mine + 2000, best + 2000) - 1
    out[FLEET], out[BASES] = level(ships, 25.0), level(yards, 3.0)
    out[BASES_A_SHIP] = level(yards, ships / 8 + 0.1)
    out[RIVAL_FLEET] = level((everyone - ships) * crowding, 60.0)
    out[FLEET_LEAD] = level(ships + 2, largest + 2) - 1
    out[RIVALS_EMPTY] = empty / max(everyone - ships, 1)
    out[STOCK] = level(total / rules.size**2, 50.0)
    out[STOCK_A_SHIP] = level(total / max(everyone, 1), 300.0)
    return ships, yards, max(total / max(deposits, 1), 1.0)


@helper
def _look_around(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    me: int,
    cell: int,
    cargo: float,
    sight: int,
    typical: float,
    context: Array,
    traits: Array,
) -> None:
    """All that depends on the cells in sight."""
    size, halite, home = rules.size, state.halite[world], survey.home[:, me]
    sight, riches, deposits = min(sight, (size - 1) // 2), 0.0, 0.0
    row, column = divmod(cell, size)
    for down in range(-sight, sight + 1):
        start, reach = wrapped(row + down, size) * size, sight - abs(down)
        for across in range(-reach, reach + 1):
            there, steps = start + wrapped(column + across, size), abs(down) + abs(across)
            amount, taken = halite[there], survey.ship_at[there] != FREE and steps > 0
            if taken:
                ship = state.ships[world, survey.ship_at[there]]
                _note_ship(rules, survey, me, cell, cargo, ship, down, across, traits)
            if amount <= 0:
                continue
            if 0 < steps <= 4:
                riches, deposits = riches + amount, deposits + 1
            if not taken:
                # A cell that another ship of the fleet is nearer to is likely to be gone.
                amount *= 1.0 if survey.nearest[there, me] >= steps else 0.6
                rate = amount / (steps + _MINING_STEPS + 0.25 * min(home[there], 8))
                ripe = rate * halite[there] / (halite[there] + 2 * typical)
                quiet = rate if survey.later_threat[there] > cargo else 0.0
                _note_deposit(amount, rate, ripe, quiet, down, across, traits)

    best = 0.0
    for order in range(CONVERT):
        for at in (RATE, RIPE_RATE, QUIET_RATE):
            traits[order, at] = np.sqrt(traits[order, at] / 25)
        traits[order, TO_HALITE] = np.sqrt(traits[order, TO_HALITE] / 200)
        best = max(best, traits[order, RATE])
    context[RICHES], context[DEPOSITS] = level(riches, 2500.0), deposits / 20
    context[PROSPECT], context[FRIENDS] = best, traits[HOLD, TO_FRIENDS]
    context[HUNTERS], context[EQUALS] = traits[HOLD, TO_HUNTERS], traits[HOLD, TO_EQUALS]
    context[QUARRY] = traits[HOLD, TO_PREY]
    for order in range(CONVERT - 1, -1, -1):
        traits[order, LOST_RATE] = 3 * (best - traits[order, RATE])
        for at in range(TO_HALITE, FEATURES):
            traits[order, at] = 3 * (traits[order, at] - traits[HOLD, at])
    traits[HOLD, STAYS] = traits[CONVERT, BUILDS] = 1
    for order in range(CONVERT):
        amount = halite[rules.moves[cell, order]]
        traits[order, HALITE], traits[order, RIPE] = np.sqrt(amount / 200), level(amount, typical)
    context[UNDERFOOT] = traits[HOLD, HALITE]
    traits[HOLD, YIELD] = level(np.floor(halite[cell] * rules.collect_rate), 40.0)


@inline
def _note_deposit(
    amount: float, rate: float, ripe: float, quiet: float, down: int, across: int, traits: Array
) -> None:
    nears = _NEAR[SIGHT + down, SIGHT + across]
    for order in range(CONVERT):
        traits[order, TO_HALITE] += amount * nears[order] * nears[order]
    upright = (down < 0) * NORTH + (down > 0) * SOUTH
    level = (across > 0) * EAST + (across < 0) * WEST
    for order in (upright if down else level, level if across else upright):
        traits[order, RATE] = max(traits[order, RATE], rate)
        traits[order, RIPE_RATE] = max(traits[order, RIPE_RATE], ripe)
        traits[order, QUIET_RATE] = max(traits[order, QUIET_RATE], quiet)


@helper
def _note_ship(
    rules: Rules,
    survey: Survey,
    me: int,
    cell: int,
    cargo: float,
    ship: Any,
    down: int,
    across: int,
    traits: Array,
) -> None:
    """Another ship, which is `down` and `across` from the unit."""
    owner, there, load = int(ship["owner"]), int(ship["cell"]), float(ship["cargo"])
    is_prey, prize, exits = owner != me and load > cargo, 0.0, 5
    if is_prey:
        exits = safe_moves(rules.moves, survey.yard_at, survey.threat[owner], owner, there, load)
        prize = (0.5 + level(load, 200.0)) * min(survey.home[there, owner], 4) / 4
    for order in range(CONVERT):
        at = SIGHT + down, SIGHT + across, order
        after, near, goal = _AFTER[at], _NEAR[at], rules.moves[cell, order]
        if owner == me:
            traits[order, TO_FRIENDS] += near * near * 2
        elif is_prey:
            traits[order, TO_PREY] += prize * 4 / ((2 + after) * (2 + exits))
            # It blocks prey that must pass it on the way home.
            if survey.home[goal, owner] < survey.home[there, owner]:
                traits[order, TO_BLOCK] += prize * near * near
            if after <= 1 and exits == 0:
                homeward = survey.home[goal, owner] < survey.home[there, owner]
                traits[order, TRAPPED_PREY] += prize * (1.0 if homeward or after == 0 else 0.5)
            traits[order, STILL_PREY] += prize * (after == 0)
        else:
            traits[order, TO_HUNTERS if load < cargo else TO_EQUALS] += near * near * 3
            traits[order, LIGHTER if load < cargo else EQUAL] += after <= 1
            traits[order, OCCUPIED] += after == 0


@helper
def _describe_unit(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    me: int,
    cell: int,
    cargo: float,
    context: Array,
) -> None:
    home = survey.home[cell, me]
    context[LOAD], context[LOAD_ROOT] = min(cargo / 500, 8.0), level(cargo, 100.0)
    context[EMPTY], context[HOME], context[NO_HOME] = cargo == 0, home / 6, context[BASES] == 0
    context[URGENCY] = min(max(1 - (steps_left(rules, state, world) - home) / 12, 0.0), 1.5)
    context[SAFE] = safe_moves(rules.moves, survey.yard_at, survey.threat[me], me, cell, cargo) / 5
    context[RIVAL_HOME] = nearest_rival(survey.home, me, cell) / 6
    context[SERVICE] = min(home, 8) / 8 * context[FRIENDS]


@helper
def _describe_moves(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    me: int,
    cell: int,
    cargo: float,
    context: Array,
    traits: Array,
) -> None:
    home, post, alarm = survey.home[:, me], cell, 0.0
    # It is called to guard a shipyard that it is the nearest ship to, the sooner a rival is there.
    for number in range(state.counts[world]["yards"]):
        yard = int(state.yards[world, number]["cell"])
        if survey.yard_at[yard] != me:
            continue
        steps = moves_between(rules.size, cell, yard)
        if steps <= survey.nearest[yard, me]:
            raider = nearest_rival(survey.nearest, me, yard)
            call = min(max(1 - (raider - steps - 1) / 3, 0.0), 1.0) / max(raider, 1)
            if raider <= _GUARD_RANGE and call > alarm:
                post, alarm = yard, call
    context[ALARM] = alarm
    for order in range(CONVERT):
        there, own = rules.moves[cell, order], traits[order]
        own[OWN_YARD] = survey.yard_at[there] == me
        own[RIVAL_YARD] = survey.yard_at[there] != me and survey.yard_at[there] != FREE
        own[HOMEWARD] = home[cell] - home[there]
        own[HAUL] = own[HOMEWARD] * context[LOAD_ROOT]
        own[LAST_HAUL] = own[HAUL] * context[URGENCY]
        own[ESCAPES] = (
            safe_moves(rules.moves, survey.yard_at, survey.later_threat, me, there, cargo) / 5
        )
        for later in range(1, CONVERT):
            beyond = rules.moves[there, later]
            if home[beyond] < home[there] and survey.later_threat[beyond] >= cargo:
                own[ONWARD] += 0.5
        nearer = moves_between(rules.size, cell, post) - moves_between(rules.size, there, post)
        own[GUARD] = 2 * alarm * (1 if there == post else nearer)
        own[RAID] = nearest_rival(survey.home, me, cell) - nearest_rival(survey.home, me, there)


@helper
def _describe_yard(
    rules: Rules,
    state: State,
    world: int,
    survey: Survey,
    cell: int,
    context: Array,
    traits: Array,
) -> None:
    """A shipyard or its hull."""
    me = survey.yard_at[cell]
    apart = nearest_other_yard(rules, state, world, me, cell)
    context[HOME], context[SERVICE] = apart / 6, min(apart, 8) / 8 * context[FRIENDS]
    context[ALARM] = 1 / max(nearest_rival(survey.nearest, me, cell), 1)
    context[SAFE] = 1 / (1 + survey.nearest[cell, me])
    raiders = traits[HOLD, EQUAL]
    traits.fill(0.0)
    traits[LAUNCH, BUILDS], traits[LAUNCH, OWN_YARD], traits[LAUNCH, EQUAL] = 1, 1, raiders
    traits[LAUNCH, GUARD] = 2 * (context[ALARM] == 1)


@helper
def nearest_other_yard(rules: Rules, state: State, world: int, me: int, cell: int) -> int:
    least = FAR
    for number in range(state.counts[world]["yards"]):
        yard = state.yards[world, number]
        if yard["owner"] == me and yard["cell"] != cell:
            least = min(least, moves_between(rules.size, cell, int(yard["cell"])))
    return least
