"""`hunter`: a `miner` whose empty ships chase loaded ones in packs, and raid shipyards."""

from typing import Any

import numpy as np

from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel
from covey.envs.halite.miner import Miner
from covey.envs.halite.orders import keep_apart
from covey.envs.halite.state import (
    CONVERT,
    HOLD,
    IDS_A_STEP,
    SPAWN,
    Rules,
    State,
    moves_between,
    ships_in,
    yards_in,
)

_FIRST_HUNT, _LAST_HUNT = 40, 30  # in steps from the start, and before the end
_LEAST_FLEET = 6
_MINERS = 3  # one ship in so many always mines
_RANGE = 8
_BARRED = 1000.0


class Hunter(Miner):
    def act(self, memory: Any, state: State, actions: Array) -> None:
        super().act(memory, state, actions)
        _hunt(self.game.rules, state, self.agents, actions)
        keep_apart(self.game.rules, state, self.agents, actions)


@kernel
def _hunt(rules: Rules, state: State, owners: Array, actions: Array) -> None:
    barred = np.empty(actions.shape[2], np.bool_)
    for world in range(len(actions)):
        ships, yards, now = (
            ships_in(state, world),
            yards_in(state, world),
            state.counts[world]["step"],
        )
        if _FIRST_HUNT <= now < rules.episode_steps - _LAST_HUNT:
            for me in owners:
                if state.status[world, me] == ACTING:
                    barred.fill(False)
                    _send_packs(
                        rules, ships, yards, state.halite[world], me, barred, actions[world, me]
                    )


@helper
def _hunts(ship: Any, me: int, yards: Array, order: int) -> bool:
    """A ship that `miner` keeps on a shipyard is its guard."""
    guards = False
    for yard in yards:
        guards |= yard["cell"] == ship["cell"] and order == HOLD
    free = ship["cargo"] == 0 and order != CONVERT and not guards
    return ship["owner"] == me and free and ship["id"] // IDS_A_STEP % _MINERS != 0


@helper
def _send_packs(
    rules: Rules, ships: Array, yards: Array, halite: Array, me: int, barred: Array, orders: Array
) -> None:
    fleet = 0
    for ship in ships:
        cell, order = ship["cell"], orders[ship["cell"]] % SPAWN
        fleet += ship["owner"] == me
        if ship["owner"] != me:
            barred[cell] |= ship["cargo"] == 0
        elif not _hunts(ship, me, yards, order):
            barred[cell if order == CONVERT else rules.moves[cell, order]] = True
    for ship in ships[: len(ships) if fleet >= _LEAST_FLEET else 0]:
        cell = ship["cell"]
        if _hunts(ship, me, yards, orders[cell] % SPAWN):
            goal = _quarry(rules.size, ships, yards, me, cell)
            if goal >= 0:
                order = _close_in(rules, yards, halite, me, cell, goal, barred)
                orders[cell] += order - orders[cell] % SPAWN
            barred[rules.moves[cell, orders[cell] % SPAWN]] = True


@helper
def _quarry(size: int, ships: Array, yards: Array, me: int, cell: int) -> int:
    """The cell to make for, or -1. Ships near each other agree on one, and so form a pack."""
    goal, best = -1, 0.0
    for ship in ships:
        steps = moves_between(size, cell, ship["cell"])
        if ship["owner"] != me and steps <= _RANGE and ship["cargo"] > 0:
            prize = (200 + ship["cargo"]) / (2 + steps) ** 2
            goal, best = (int(ship["cell"]), prize) if prize > best else (goal, best)
    for yard in yards:
        if yard["owner"] != me and moves_between(size, cell, yard["cell"]) == 1:
            guarded = False
            for ship in ships:
                near = moves_between(size, ship["cell"], yard["cell"]) <= 1
                guarded |= near and ship["owner"] == yard["owner"]
            goal = goal if guarded else int(yard["cell"])
    return goal


@helper
def _close_in(
    rules: Rules, yards: Array, halite: Array, me: int, cell: int, goal: int, barred: Array
) -> int:
    """It never stops on halite, since with any cargo it would be prey itself."""
    best, least = HOLD, np.inf
    for order in range(CONVERT):
        there = rules.moves[cell, order]
        cost = moves_between(rules.size, there, goal) + _BARRED * barred[there]
        cost += 5 * (order == HOLD and halite[cell] * rules.collect_rate >= 1)
        for yard in yards:
            cost += _BARRED * (yard["cell"] == there and yard["owner"] != me and there != goal)
        if cost < least:
            best, least = order, cost
    return best
