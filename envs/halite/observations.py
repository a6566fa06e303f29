"""Feature planes (PLANES, size, size), with "own" and "rival" seen from one player's seat.

No plane depends on direction, so turning or mirroring the board does the same to the planes.
"""

from typing import Any

import numpy as np

from covey.core.jit import Array, inline, kernel
from covey.envs.halite.state import Rules, State, ships_in, yards_in

PLANES = (
    "halite",
    "richness",
    "own_ship",
    "own_cargo",
    "own_yard",
    "rival_ship",
    "rival_cargo",
    "rival_yard",
    "threat",
    "home_distance",
    # These are the same on every cell.
    "steps_left",
    "last_steps",
    "bank",
    "lead",
    "own_ships",
    "own_yards",
    "rival_ships",
    "mean_halite",
)
HALITE, RICHNESS, OWN_SHIP, OWN_CARGO, OWN_YARD, RIVAL_SHIP, RIVAL_CARGO, RIVAL_YARD = range(8)
THREAT, HOME_DISTANCE, STEPS_LEFT, LAST_STEPS, BANK, LEAD = range(8, 14)
OWN_SHIPS, OWN_YARDS, RIVAL_SHIPS, MEAN_HALITE = range(14, len(PLANES))

_LAST_STEPS = 25  # in which ships must get home
_FAR = 16  # `home_distance` is 1 from here on, and everywhere without a shipyard


@inline
def squash(amount: Any, middle: Any) -> Any:
    """From [0, infinity) to [0, 1), with `middle` at a half."""
    return amount / (amount + middle)


@kernel
def observe(rules: Rules, state: State, worlds: Array, owners: Array, out: Array) -> None:
    """`out` (N, PLANES, C). Every value is in [0, 1]."""
    size, moves, cells = rules.size, rules.moves, out.shape[2]
    # Two laps of the ring, so that a slice of it gives the distances from any column.
    ring = np.empty(2 * size, np.float32)
    for offset in range(2 * size):
        ring[offset] = min(offset % size, size - offset % size) / _FAR
    for row in range(len(out)):
        world, me, planes = worlds[row], owners[row], out[row]
        halite, total, deposits = state.halite[world], 0.0, 0
        for cell in range(cells):
            total, deposits = total + halite[cell], deposits + (halite[cell] > 0)
        typical = np.float32(max(total / max(deposits, 1), 1.0))
        for cell in range(cells):
            planes[HALITE, cell] = squash(np.float32(halite[cell]), np.float32(250))
            planes[RICHNESS, cell] = squash(np.float32(halite[cell]), typical)
        for plane in range(OWN_SHIP, HOME_DISTANCE):
            planes[plane].fill(0.0)
        home = planes[HOME_DISTANCE]
        home.fill(1.0)

        ships = yards = 0
        for ship in ships_in(state, world):
            cell, load = ship["cell"], squash(ship["cargo"], 500.0)
            if ship["owner"] == me:
                planes[OWN_SHIP, cell], planes[OWN_CARGO, cell] = 1.0, load
                ships += 1
            else:
                planes[RIVAL_SHIP, cell], planes[RIVAL_CARGO, cell] = 1.0, load
                # A ship is in danger on a cell if its own cargo plane is at least 1 - threat.
                for order in range(5):
                    reach = moves[cell, order]
                    planes[THREAT, reach] = max(planes[THREAT, reach], 1.0 - load)
        for yard in yards_in(state, world):
            cell = int(yard["cell"])
            planes[OWN_YARD if yard["owner"] == me else RIVAL_YARD, cell] = 1.0
            if yard["owner"] == me:
                _shorten_distances(home, ring, cell // size, cell % size)
                yards += 1

        bank, best_rival = state.players[world, me]["bank"], 0.0
        for owner in range(state.players.shape[1]):
            if owner != me:
                best_rival = max(best_rival, state.players[world, owner]["bank"])
        left = max(rules.episode_steps - 1 - state.counts[world]["step"], 0)
        planes[STEPS_LEFT].fill(squash(left, 200.0))
        planes[LAST_STEPS].fill(max(1.0 - left / _LAST_STEPS, 0.0))
        planes[BANK].fill(squash(bank, 2000.0))
        planes[LEAD].fill(squash(bank + 1000.0, best_rival + 1000.0))
        planes[OWN_SHIPS].fill(squash(ships, 25.0))
        planes[OWN_YARDS].fill(squash(yards, 3.0))
        planes[RIVAL_SHIPS].fill(squash(state.counts[world]["ships"] - ships, 50.0))
        planes[MEAN_HALITE].fill(squash(total / cells, 100.0))


@kernel
def _shorten_distances(distances: Array, ring: Array, row: int, column: int) -> None:
    size = len(ring) // 2
    down, across = ring[size - row :], ring[size - column :]
    for y in range(size):
        line, rise = distances[y * size :], down[y]
        for x in range(size):
            line[x] = min(line[x], rise + across[x])


def global_state(state: State, size: int) -> Array:
    """(W, 2 + 4 P, size, size): halite, step, and each player's ships, cargo, yards and bank."""
    worlds, players = state.status.shape
    out = np.zeros((worlds, 2 + 4 * players, size * size), np.float32)
    out[:, 0] = state.halite / (state.halite + 250)
    out[:, 1] = (state.counts["step"] / (state.counts["step"] + 200))[:, None]
    out[:, 5::4] = (state.players["bank"] / (state.players["bank"] + 2000))[:, :, None]
    for world in range(worlds):
        ships = state.ships[world, : state.counts["ships"][world]]
        yards = state.yards[world, : state.counts["yards"][world]]
        out[world, 2 + 4 * ships["owner"], ships["cell"]] = 1
        out[world, 3 + 4 * ships["owner"], ships["cell"]] = ships["cargo"] / (ships["cargo"] + 500)
        out[world, 4 + 4 * yards["owner"], yards["cell"]] = 1
    return out.reshape(worlds, -1, size, size)
