"""Memory for kernels that plan in one world after another. It is kept, as new pages are slow."""

import threading

from covey.core.jit import Array, inline
from covey.envs.flatland.level import Tables
from covey.envs.flatland.planner.bookings import Bookings, no_bookings
from covey.envs.flatland.planner.search import Scratch, new_scratch

_kept = threading.local()


def workspace(levels: Array) -> tuple[Array, ...]:
    """Enough for any of a State's `levels`, until the next call. It is flat, for speed."""
    sizes = [(2 * own.rail.cells, len(own.rail.places), own.trains) for own in levels.tolist()]
    had = getattr(_kept, "sizes", (1, 1, 1))
    needed = tuple(map(max, zip(had, *sizes, strict=True)))
    if needed != had or not hasattr(_kept, "arrays"):
        _kept.sizes, _kept.arrays = needed, (*no_bookings(*needed), *new_scratch(needed[1]))
    return _kept.arrays


@inline
def open_workspace(level: Tables, arrays: tuple[Array, ...]) -> tuple[Bookings, Scratch]:
    """With no bookings."""
    slots, counts, flows, nodes, heap, newest = arrays
    counts, flows = counts[: 2 * level.terms.cells], flows[: len(level.places)]
    counts.fill(0)
    flows.fill(0)
    return Bookings(slots, counts, flows), Scratch(nodes, heap, newest)
