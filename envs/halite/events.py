"""What happened in a step, and to whom."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, inline
from covey.envs.halite.state import id_text

KINDS = ("spawn", "conversion", "collision", "raid", "deposit", "forfeit")
SPAWNED, CONVERTED, COLLIDED, RAIDED, DEPOSITED, FORFEITED = range(len(KINDS))

# A log has one row for each party to an event. Row 0 counts the others in its `id`.
ENTRY = np.dtype(
    [
        ("cargo", "f8"),
        ("id", "i4"),
        ("cell", "i2"),
        ("player", "i1"),
        ("kind", "i1"),
        ("is_ship", "?"),
        ("lost", "?"),
    ],
    align=True,
)
_MOST_ENTRIES_A_CELL = 10


class Party(NamedTuple):
    player: int
    id: str  # as in Kaggle's observations
    is_ship: bool
    cargo: float  # as the event began
    lost: bool  # destroyed by it; a ship that converts is not


class Event(NamedTuple):
    """In a collision `parties` are all the ships on the cell, and in a forfeit the units removed
    from it. In the other kinds they are a ship and then a shipyard."""

    kind: str  # one of KINDS
    cell: int
    parties: tuple[Party, ...]


def new_logs(worlds: int, cells: int) -> Array:
    """With `cells=0`, logs that record nothing."""
    return np.zeros((worlds, cells * _MOST_ENTRIES_A_CELL), ENTRY)


@inline
def note(log: Array, kind: int, unit: np.void, is_ship: bool, cargo: float, lost: bool) -> None:
    if len(log):
        log[0]["id"] += 1
        entry = log[log[0]["id"]]
        entry["kind"] = kind
        entry["id"] = unit["id"]
        entry["cell"] = unit["cell"]
        entry["player"] = unit["owner"]
        entry["is_ship"] = is_ship
        entry["cargo"] = cargo
        entry["lost"] = lost


def events_of(log: Array) -> list[Event]:
    """One world's log, in the order in which the rules resolved it."""
    parties: dict[tuple[int, int], list[Party]] = {}
    for cargo, id, cell, player, kind, is_ship, lost in log[1 : 1 + log[0]["id"]].tolist():
        party = Party(player, id_text(id), is_ship, cargo, lost)
        parties.setdefault((kind, cell), []).append(party)
    return [Event(KINDS[kind], cell, tuple(found)) for (kind, cell), found in parties.items()]
