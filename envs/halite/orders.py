"""Which actions are legal, and the decoding that keeps a player's ships apart."""

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.halite.state import CONVERT, HOLD, SPAWN, Rules, State, ships_in, yards_in


@kernel
def legal(rules: Rules, state: State, out: Array) -> None:
    """`out` (W, P, C, CHOICES) arrives False. An order is legal if the bank covers it alone."""
    has_yard = np.zeros(out.shape[2], np.bool_)
    for world in range(len(out)):
        players, yards = state.players[world], yards_in(state, world)
        for owner in range(out.shape[1]):
            for cell in range(out.shape[2]):
                out[world, owner, cell, HOLD] = True
        for yard in yards:
            has_yard[yard["cell"]] = True
        for ship in ships_in(state, world):
            owner, cell = ship["owner"], ship["cell"]
            for order in range(CONVERT):
                out[world, owner, cell, order] = True
            affordable = ship["cargo"] + players[owner]["bank"] >= rules.convert_cost
            out[world, owner, cell, CONVERT] = affordable and not has_yard[cell]
        for yard in yards:
            owner, cell = yard["owner"], yard["cell"]
            has_yard[cell] = False
            if players[owner]["bank"] >= rules.spawn_cost:
                for order in range(CONVERT):
                    out[world, owner, cell, SPAWN + order] = out[world, owner, cell, order]


@kernel
def keep_apart(rules: Rules, state: State, owners: Array, actions: Array) -> None:
    """Change the `actions` (W, P, C) of `owners` so that no two ships of one player meet.

    A ship that stays keeps its cell. Of several that move to one cell, the heaviest goes and the
    others stay, which may in turn stop others. A shipyard does not spawn under its own ship.
    """
    claimant = np.full(actions.shape[2], -1)
    for world in range(len(actions)):
        ships = ships_in(state, world)
        for owner in owners:
            orders = actions[world, owner]
            for number in range(len(ships)):
                if ships[number]["owner"] == owner:
                    _claim(rules.moves, ships, number, orders, claimant)
            for yard in yards_in(state, world):
                if yard["owner"] == owner and claimant[yard["cell"]] >= 0:
                    orders[yard["cell"]] %= SPAWN
            claimant.fill(-1)


@kernel
def _claim(moves: Array, ships: Array, number: int, orders: Array, claimant: Array) -> None:
    """Give a ship the cell that it is heading for. Whoever loses that cell claims its own."""
    while number >= 0:
        start = ships[number]["cell"]
        order = orders[start] % SPAWN
        # A conversion may fail, so that ship holds on to its cell too.
        goal = start if order == CONVERT else moves[start, order]
        rival = claimant[goal]
        wins = rival < 0 or goal == start
        if not wins and ships[rival]["cell"] != goal:
            wins = ships[number]["cargo"] > ships[rival]["cargo"]
        if wins:
            claimant[goal], number = number, rival
        if number >= 0:
            start = ships[number]["cell"]
            orders[start] -= orders[start] % SPAWN
