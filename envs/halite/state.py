"""What a world of Halite holds, and the numbers of its actions.

Cell `row * size + column` is Kaggle's position; row 0 is the northern edge, and edges wrap.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, inline

# The action of a cell is its ship's order, plus SPAWN if its shipyard is to build.
HOLD, NORTH, EAST, SOUTH, WEST, CONVERT, SPAWN = range(7)
CHOICES = 2 * SPAWN
ORDER_NAMES = (None, "NORTH", "EAST", "SOUTH", "WEST", "CONVERT")

# Why a player forfeits, under Kaggle's names.
NO_FAULT = 0
FAULT_NAMES = (None, "ERROR", "INVALID", "TIMEOUT")

STARTING_BANK = 5000
#: Kaggle's id "12-3" is 12 * IDS_A_STEP + 3, so ids sort in order of creation.
IDS_A_STEP = 10_000

# No record has padding, so that equal worlds have equal bytes.
SHIP = np.dtype([("cargo", "f8"), ("id", "i4"), ("cell", "i2"), ("owner", "i1"), ("fate", "i1")])
YARD = np.dtype([("id", "i4"), ("cell", "i2"), ("owner", "i2")])
PLAYER = np.dtype([("bank", "f8"), ("score", "f8"), ("fault", "i8")])
COUNTS = np.dtype([("step", "i4"), ("ships", "i4"), ("yards", "i4"), ("seed", "u4")])


class Rules(NamedTuple):
    """The settings that kernels need."""

    size: int
    episode_steps: int
    spawn_cost: float
    convert_cost: float
    move_cost: float
    collect_rate: float
    regen_rate: float
    max_cell_halite: float
    moves: Array  # (C, 5) where HOLD and each move lead


class State(NamedTuple):
    status: Array  # (W, P)
    counts: Array  # (W,) of COUNTS: the step, the rows in use below, and Kaggle's randomSeed
    halite: Array  # (W, C)
    players: Array  # (W, P) of PLAYER; `score` is Kaggle's reward
    ships: Array  # (W, C) of SHIP, by owner and then by age; `fate` is used within a step only
    yards: Array  # (W, C) of YARD, by age
    ignored: Array  # (W, P, C) the actions of the last step that were not carried out in full


def allocate(worlds: int, players: int, size: int) -> State:
    cells = size * size
    return State(
        status=np.zeros((worlds, players), np.int8),
        counts=np.zeros(worlds, COUNTS),
        halite=np.zeros((worlds, cells)),
        players=np.zeros((worlds, players), PLAYER),
        ships=np.zeros((worlds, cells), SHIP),
        yards=np.zeros((worlds, cells), YARD),
        ignored=np.zeros((worlds, players, cells), np.bool_),
    )


def rules_of(settings: Mapping[str, Any]) -> Rules:
    amounts = {name: float(settings[name]) for name in Rules._fields[2:-1]}
    size, steps = settings["size"], settings["episode_steps"]
    return Rules(size=size, episode_steps=steps, moves=_move_table(size), **amounts)


def _move_table(size: int) -> Array:
    grid = np.arange(size * size).reshape(size, size)
    shifts = [(0, 0), (1, 0), (0, -1), (-1, 0), (0, 1)]
    return np.stack([np.roll(grid, shift, (0, 1)).ravel() for shift in shifts], axis=1)


@inline
def ships_in(state: State, world: int) -> Array:
    return state.ships[world, : state.counts[world]["ships"]]


@inline
def yards_in(state: State, world: int) -> Array:
    return state.yards[world, : state.counts[world]["yards"]]


@helper
def wrapped(line: int, size: int) -> int:
    """`line % size` for one that is less than a lap off the board, without a slow division."""
    return line + size * (line < 0) - size * (line >= size)


@helper
def moves_between(size: int, start: int, end: int) -> int:
    down = int((start + 0.5) / size) - int((end + 0.5) / size)
    down, across = abs(down), abs(start - end - down * size)
    return min(down, size - down) + min(across, size - across)


def id_text(number: int) -> str:
    return f"{number // IDS_A_STEP}-{number % IDS_A_STEP}"


def id_number(text: str) -> int:
    step, count = text.split("-")
    return int(step) * IDS_A_STEP + int(count)


def place(state: State, world: int, step: int, halite: Array, players: Sequence[Any]) -> None:
    """Fill a row from the parts of a Kaggle observation, whatever the order of their keys."""
    ships, yards = [], []
    for owner, (bank, own_yards, own_ships) in enumerate(players):
        state.players[world, owner] = (bank, bank, NO_FAULT)
        yards += [(id_number(name), cell, owner) for name, cell in own_yards.items()]
        for name in sorted(own_ships, key=id_number):
            cell, cargo = own_ships[name]
            ships.append((cargo, id_number(name), cell, owner, 0))
    state.counts[world] = (step, len(ships), len(yards), 0)
    state.halite[world] = halite
    state.ignored[world] = False
    for table, rows in ((state.ships, ships), (state.yards, sorted(yards))):
        table[world].view(np.uint8).fill(0)
        table[world, : len(rows)] = np.array(rows, table.dtype)
