"""`miner`: a scripted player that mines, returns, builds, dodges, and cashes in at the end.

It has no memory and draws nothing at random, so it can say what it would do in anyone's game.
"""

from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel
from covey.envs.halite.orders import keep_apart
from covey.envs.halite.state import (
    CONVERT,
    HOLD,
    SPAWN,
    Rules,
    State,
    moves_between,
    ships_in,
    wrapped,
    yards_in,
)

# What a player knows of each cell, in rows of one table.
THREAT = 0  # the least cargo of a rival ship that can reach it; -1 on a rival's shipyard
PREY = 1  # the cargo of the rival ship on it
HOME = 2  # the distance to the nearest own shipyard
WORTH = 3  # the halite worth mining there; 0 once a ship has chosen it
TAKEN = 4  # whether an own ship will be there after this step
_NONE = 1e18

_SIGHT = 4  # how far a ship looks for halite
_STAY = 2.0  # added to each distance: roughly the steps that mining a cell takes
_HAUL = 0.25  # the weight of the way home, which several cells share
_FULL = 4.0  # a ship turns home when its cargo, for each step of the way, is this many prospects
_LEAST_FLEET = 12
_HALITE_A_SHIP = 900  # a larger fleet needs this much on the board for each ship of any player
_SHIPS_A_YARD, _YARD_SPACING = 12, 5
# In steps before the end.
_LAST_SPAWN, _LAST_YARD, _HARVEST, _LAST_DEFENCE = 140, 90, 60, 10


class Miner(Bot):
    game: Any

    def act(self, memory: Any, state: State, actions: Array) -> None:
        _give_orders(self.game.rules, state, self.agents, actions)
        keep_apart(self.game.rules, state, self.agents, actions)


@kernel
def _give_orders(rules: Rules, state: State, owners: Array, actions: Array) -> None:
    known = np.empty((5, actions.shape[2]))
    for world in range(len(actions)):
        ships, yards, halite = ships_in(state, world), yards_in(state, world), state.halite[world]
        left = rules.episode_steps - 1 - state.counts[world]["step"]
        for me in owners:
            orders, bank = actions[world, me], state.players[world, me]["bank"]
            orders.fill(HOLD)
            if state.status[world, me] != ACTING:
                continue
            own, bases, total = _survey(rules, ships, yards, halite, me, left, known)
            founder = _choose_founder(rules, ships, own, bases, bank, left, known)
            for number in own:
                cell, cargo = ships[number]["cell"], ships[number]["cargo"]
                order = CONVERT
                if number != founder:
                    crowd = len(own) / max(bases, 1)
                    order = _steer(rules, cell, cargo, halite[cell], left, crowd, known)
                orders[cell] = order
                if order == CONVERT:
                    bank -= max(rules.convert_cost - cargo, 0.0)
                else:
                    known[TAKEN, rules.moves[cell, order]] = 1

            fleet, room = len(own), total / _HALITE_A_SHIP - len(ships)
            if fleet >= _SHIPS_A_YARD * bases and left > _LAST_YARD and founder < 0:
                bank -= rules.convert_cost  # saved for the next shipyard
            for yard in yards:
                cell = yard["cell"]
                if yard["owner"] != me or known[TAKEN, cell] or bank < rules.spawn_cost:
                    continue
                pays = left > min(_LAST_SPAWN, rules.episode_steps // 3)
                few = fleet < _LEAST_FLEET
                besieged = known[THREAT, cell] < _NONE and bases == 1 and left > _LAST_DEFENCE
                if (
                    (pays and (room > 0 or few))
                    or besieged
                    or (fleet == 0 and left > _LAST_DEFENCE)
                ):
                    orders[cell] += SPAWN
                    bank, fleet = bank - rules.spawn_cost, fleet + 1


@kernel
def _survey(
    rules: Rules, ships: Array, yards: Array, halite: Array, me: int, left: int, known: Array
) -> tuple[Array, int, float]:
    """Fill `known`. Returns own ships, heaviest first, own shipyards' number, and all halite."""
    total, rich = 0.0, 0
    for amount in halite:
        total, rich = total + amount, rich + (amount > 0)
    # Growth is in proportion to what is there, so cells below the mean are spared until the end.
    least = min(total / max(rich, 1), 0.8 * rules.max_cell_halite) * min(left / _HARVEST, 1.0)
    for cell, amount in enumerate(halite):
        known[THREAT, cell] = known[HOME, cell] = _NONE
        known[PREY, cell] = known[TAKEN, cell] = 0
        known[WORTH, cell] = amount if amount >= least else 0.0
    own, count, bases = np.empty(len(ships), np.int64), 0, 0
    for number, ship in enumerate(ships):
        known[WORTH, ship["cell"]] *= -1 if ship["owner"] == me else 0  # kept for the ship on it
        if ship["owner"] == me:
            place, count = count, count + 1
            while place and ships[own[place - 1]]["cargo"] < ship["cargo"]:
                own[place], place = own[place - 1], place - 1
            own[place] = number
        else:
            known[PREY, ship["cell"]] = ship["cargo"]
            for cell in rules.moves[ship["cell"]]:
                known[THREAT, cell] = min(known[THREAT, cell], ship["cargo"])
    for yard in yards:
        if yard["owner"] != me:
            known[THREAT, yard["cell"]] = -1
            continue
        bases += 1
        size, (row, column) = rules.size, divmod(yard["cell"], rules.size)
        for y in range(size):
            line, down = known[HOME, y * size :], min(abs(y - row), size - abs(y - row))
            for x in range(size):
                line[x] = min(line[x], down + min(abs(x - column), size - abs(x - column)))
    return own[:count], bases, total


@helper
def _choose_founder(
    rules: Rules, ships: Array, own: Array, bases: int, bank: float, left: int, known: Array
) -> int:
    """The ship that becomes a shipyard, or -1: the heaviest that is safe and far enough out."""
    if bases and (len(own) < _SHIPS_A_YARD * bases or left <= _LAST_YARD):
        return -1
    for number in own:
        cell, funds = ships[number]["cell"], bank + ships[number]["cargo"]
        if not bases and funds >= rules.convert_cost + rules.spawn_cost * (len(own) == 1):
            return number if left > _LAST_DEFENCE else -1
        apart = known[HOME, cell] >= _YARD_SPACING and known[THREAT, cell] == _NONE
        if bases and apart and funds >= rules.convert_cost:
            return number
    return -1


@helper
def _steer(
    rules: Rules, cell: int, cargo: float, underfoot: float, left: int, crowd: float, known: Array
) -> int:
    """One ship's order. `crowd` is how many ships share a shipyard, and so may queue for it."""
    size, home = rules.size, known[HOME, cell]
    goal, prospect = cell, abs(known[WORTH, cell]) / (_STAY + _HAUL * min(home, size))
    row, column, sight = cell // size, cell % size, min(_SIGHT, size // 2)
    for down in range(-sight, sight + 1):
        start, reach = wrapped(row + down, size) * size, sight - abs(down)
        for across in range(-reach, reach + 1):
            there = start + wrapped(column + across, size)
            steps = abs(down) + abs(across) + _STAY + _HAUL * min(known[HOME, there], size)
            if known[WORTH, there] > prospect * steps:
                goal, prospect = there, known[WORTH, there] / steps
    hunted = known[THREAT, cell] < cargo
    full = cargo > _FULL * prospect * (home + 2)
    homeward = cargo > 0 and home < _NONE and (full or hunted or left <= home + 1 + crowd / 2)
    guards = home == 0 and known[THREAT, cell] < _NONE and left > _LAST_DEFENCE
    if not homeward and not guards:
        known[WORTH, goal] = 0

    best, least, escapes = HOLD, _NONE, False
    for order in range(CONVERT):
        there = rules.moves[cell, order]
        if homeward or guards:
            cost = known[HOME, there]
        elif prospect > 0:
            cost = moves_between(size, there, goal)
        else:  # with nothing to mine, it keeps off the growing cells and out of the way
            cost = 2.0 * (order == HOLD and underfoot > 0) + (known[HOME, there] == 0)
        # Among equals, the richer way; it may be worth a stop.
        cost -= 0.1 * max(known[WORTH, there], 0.0) / (abs(known[WORTH, there]) + 100)
        threat = known[THREAT, there]
        danger = threat <= cargo and not (known[HOME, there] == 0 and cargo == 0)
        cost += 100 if threat < 0 else 20 if danger and cargo > 0 else 3 if danger else 0
        cost += 1000 * known[TAKEN, there] - 1.5 * (known[PREY, there] > cargo + 100)
        escapes |= not danger and not known[TAKEN, there]
        if cost < least:
            best, least = order, cost
    # Cargo that cannot get home is worth more as a shipyard's change.
    stranded = not escapes or (left == 1 and known[HOME, rules.moves[cell, best]] > 0)
    return CONVERT if stranded and cargo > rules.convert_cost and home > 0 else best
