"""Who can get where first, and where each ship is likely to go next.

A ship is safe on the cells that it reaches before any lighter rival. Those within four moves are
the bits of one number, so a pack's cover is the OR of its ships'. A place near a ship is an
*offset*, and offsets add and subtract as the moves between places do.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, inline, subroutine
from covey.envs.halite.state import CONVERT, HOLD, Rules, State
from covey.envs.halite.units import FREE, SIGHT, Survey

_EDGE, _ROOM, NEAR = 12, 4, 5  # in moves: the largest offset, a ship's room, and its neighbours
_SIDE = 2 * _EDGE + 1
HERE = _EDGE * _SIDE + _EDGE  # the offset of a ship's own cell
_PLACES = np.indices((_SIDE, _SIDE)).reshape(2, -1).T - _EDGE
STEPS = np.abs(_PLACES).sum(axis=1)
SHIFTS = np.array([0, -_SIDE, 1, _SIDE, -1])  # by order
#: The offsets in sight, nearest first, and how many are within each number of moves.
SEEN = np.argsort(STEPS, kind="stable")[: (STEPS <= SIGHT).sum()]
SEEN_STEPS = STEPS[SEEN]
WITHIN = np.cumsum(np.bincount(SEEN_STEPS))
_BITS, _OWN_STEPS = 1 << np.arange(WITHIN[_ROOM], dtype=np.int64), SEEN_STEPS[: WITHIN[_ROOM]]
_RIVAL_STEPS = np.abs(_PLACES[:, None] - _PLACES[SEEN[: WITHIN[_ROOM]]]).sum(axis=2)
ALL_ROOM = int(_BITS.sum())
#: By a rival's offset: the cells that it gets to no later, and the same if it has a move in hand.
COVER, EARLY_COVER = ((_RIVAL_STEPS - lead <= _OWN_STEPS) @ _BITS for lead in (0, 1))
#: By a shipyard's offset: the furthest cells of the room that are on a shortest way to it.
GATES = (
    (STEPS[:, None] == _RIVAL_STEPS + _OWN_STEPS)
    & (np.minimum(STEPS, _ROOM)[:, None] == _OWN_STEPS)
) @ _BITS


def sight_table(size: int) -> Array:
    """(C, seen) the cells at each of `SEEN` from each cell, as far as none comes up twice."""
    down, across = _PLACES[SEEN[: WITHIN[min(SIGHT, (size - 1) // 2)]]].T
    rows, columns = np.divmod(np.arange(size * size)[:, None], size)
    return ((rows + down) % size * size + (columns + across) % size).astype(np.uint16)


class Forecast(NamedTuple):
    """Of one world. Ships are by their numbers in the State."""

    sight: Array  # `sight_table`
    neighbours: Array  # (ships, most, 2) the other ships within NEAR moves, each with its offset
    counts: Array  # (ships,) how many there are
    chances: Array  # (ships, 5) that it gives each order
    gates: Array  # (ships, 5) after each order, the cells that lead home
    pressure: Array  # (P + 1, C) how thick each player's empty ships are, and then everyone's


@subroutine
def new_forecast(sight: Array, players: int) -> Forecast:
    cells = len(sight)
    return Forecast(
        sight,
        np.empty((cells, WITHIN[NEAR], 2), np.int32),
        np.empty(cells, np.int64),
        np.empty((cells, CONVERT)),
        np.empty((cells, CONVERT), np.int64),
        np.empty((players + 1, cells)),
    )


@inline
def seen_within(sight: Array, moves: int) -> int:
    return min(WITHIN[moves], sight.shape[1])


@helper
def gaps(size: int, start: int, end: int) -> tuple[int, int]:
    """The shortest way between two cells, down and across."""
    down = int((end + 0.5) / size) - int((start + 0.5) / size)
    across, half = end - start - down * size, size // 2
    down += size * (down < -half) - size * (down > half)
    return down, across + size * (across < -half) - size * (across > half)


@helper
def count_bits(bits: int) -> int:
    bits -= bits >> 1 & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F
    bits += bits >> 8
    bits += bits >> 16
    return (bits + (bits >> 32)) & 0x7F


@helper
def take_forecast(rules: Rules, state: State, world: int, survey: Survey, out: Forecast) -> None:
    sight, neighbours, counts, _, _, pressure = out
    ships = state.ships[world, : state.counts[world]["ships"]]
    pressure.fill(0.0)
    for number in range(len(ships)):
        seen, count, own = sight[ships[number]["cell"]], 0, neighbours[number]
        for at in range(1, seen_within(sight, NEAR)):
            other = survey.ship_at[seen[at]]
            own[count, 0], own[count, 1] = other, SEEN[at]
            count += int(other != FREE)
        counts[number], thick = count, pressure[ships[number]["owner"]]
        for at in range(seen_within(sight, _ROOM) if ships[number]["cargo"] == 0 else 0):
            thick[seen[at]] += 0.5 - 0.1 * SEEN_STEPS[at]
    for player in range(len(pressure) - 1):
        for cell in range(len(sight)):
            pressure[-1, cell] += pressure[player, cell]
    for number in range(len(ships)):
        _find_gates(rules, state, world, survey, number, out.gates[number])
        _guess_order(rules, state, world, survey, number, out)


@helper
def _find_gates(
    rules: Rules, state: State, world: int, survey: Survey, number: int, gates: Array
) -> None:
    ship, most = state.ships[world, number], _EDGE - 1
    cell, owner = int(ship["cell"]), int(ship["owner"])
    gates.fill(0)
    for at in range(state.counts[world]["yards"] if ship["cargo"] > 0 else 0):
        if state.yards[world, at]["owner"] == owner:
            down, across = gaps(rules.size, cell, int(state.yards[world, at]["cell"]))
            offset = HERE + max(min(down, most), -most) * _SIDE + max(min(across, most), -most)
            for order in range(CONVERT if STEPS[offset] <= survey.home[cell, owner] + 2 else 0):
                gates[order] |= GATES[offset - SHIFTS[order]]


@helper
def _guess_order(
    rules: Rules, state: State, world: int, survey: Survey, number: int, out: Forecast
) -> None:
    """Any sensible player's habits. They are not tuned, or they would be those of `farmer`."""
    ship, chances, total = state.ships[world, number], out.chances[number], 0.0
    cell, owner, cargo = int(ship["cell"]), int(ship["owner"]), float(ship["cargo"])
    threat, underfoot = survey.threat[owner], state.halite[world, cell]
    hunted = threat[cell] < cargo
    for order in range(CONVERT):
        there, weight = rules.moves[cell, order], 1.0
        if cargo > 0:
            weight *= 3.0 if survey.home[there, owner] < survey.home[cell, owner] else 1.0
            weight /= 1 + 2 * (out.pressure[-1, there] - out.pressure[owner, there])
        if order == HOLD and cargo > 0:
            weight *= 2.0 if hunted else 0.3 + min(underfoot / 15, 10.0)
        elif order == HOLD:
            weight *= 1.0 if underfoot < 4 else min(0.2 + underfoot / 200, 2.0)
        if survey.yard_at[there] == owner:
            weight *= 4.0 if cargo > 0 or threat[there] == 0 else 0.5
        elif survey.yard_at[there] != FREE:
            weight *= 0.02 if cargo > 0 else 0.1
        elif threat[there] <= cargo:
            weight *= 0.03 if cargo > 0 else 0.25
        chances[order], total = weight, total + weight
    for order in range(CONVERT):
        chances[order] /= total
