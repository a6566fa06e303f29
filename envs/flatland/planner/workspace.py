"""Memory for kernels that plan in one world after another. It is kept, as new pages are slow."""

import threading

from covey.core.jit import Array, inline
from covey.envs.flatland.planner.bookings import Bookings, no_bookings
from covey.envs.flatland.planner.search import Scratch, new_scratch

_kept = threading.local()


def workspace(levels: Array, room: int, thread: int = 0) -> tuple[Array, ...]:
    """Enough for any of a State's `levels` and routes of `room` visits, until the next call.

    Each `thread` that works for the caller has its own. It is flat, for speed.
    """
    sizes = [
        (2 * own.rail.cells, len(own.rail.places), own.trains, room) for own in levels.tolist()
    ]
    had, arrays = vars(_kept).get(str(thread), ((1, 1, 1, 1), ()))
    needed = tuple(map(max, zip(had, *sizes, strict=True)))
    if needed != had or not arrays:
        arrays = (*no_bookings(*needed[:3]), *new_scratch(needed[1], needed[3]))
        setattr(_kept, str(thread), (needed, arrays))
    return arrays


@inline
def open_workspace(cells: int, places: int, arrays: tuple[Array, ...]) -> tuple[Bookings, Scratch]:
    """With no bookings."""
    slots, counts, flows, hazard, nodes, heap, newest, runs, visits, work = arrays
    counts, flows = counts[: 2 * cells], flows[:places]
    counts.fill(0)
    flows.fill(0)
    return Bookings(slots, counts, flows, hazard), Scratch(nodes, heap, newest, runs, visits, work)
