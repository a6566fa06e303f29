"""From proposed actions to safe ones, over W worlds."""

import numpy as np

from covey.core.jit import Array, kernel, subroutine
from covey.envs.flatland import batch, routes
from covey.envs.flatland.level import open_level
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.robust import conflicts
from covey.envs.flatland.robust.priorities import insert_by_priority, prioritize
from covey.envs.flatland.robust.reserved import count_detours, reserved
from covey.envs.flatland.robust.state import (
    ALLOWED,
    CAPPED,
    REROUTED,
    RESERVED,
    STALLED,
    TIMED,
    GuardState,
)
from covey.envs.flatland.state import off_map, on_map


@subroutine
def right_of_way(trains: Array, wanted: Array, priorities: Array) -> tuple[Array, int]:
    """The trains on the map and then those that would depart, and how many the first are."""
    order, size = np.empty(len(wanted), np.int64), 0
    for number in range(len(wanted)):
        if on_map(trains[number].state):
            insert_by_priority(order, 0, size, number, priorities)
            size += 1
    active = size
    for number in range(len(wanted)):
        if off_map(trains[number].state) and wanted[number] != NOWHERE:
            insert_by_priority(order, active, size, number, priorities)
            size += 1
    return order[:size], active


@kernel
def guard_worlds(
    levels: Array,
    mode: int,
    time: Array,
    trains: Array,
    status: Array,
    kept: tuple[Array, ...],
    settings: tuple[int, int, int, int, bool],
    chosen: Array,
) -> Array:
    """Safe five-way actions (W, A, 1) for `chosen` (W, A, 1), which are in the form of `mode`.

    `kept` is a GuardState's arrays, as a plain tuple because numba takes those faster.
    """
    guard, priorizer, max_active, max_detour, give_way = settings
    held = GuardState(*kept, ())  # type: ignore[call-arg]
    safe = np.zeros(chosen.shape, np.int64)
    for world in range(len(levels)):
        if not batch.running(status[world]):
            continue
        level, own, reasons = open_level(levels[world]), trains[world], held.reasons[world]
        actions = safe[world].reshape(-1)
        batch.five_way(level, mode, own, status[world], chosen[world, :, 0], actions)
        wanted = routes.wanted_places(level, own, time[world] + 1, actions)
        prioritize(level, own, time[world], priorizer, held.priorities[world])
        order, active = right_of_way(own, wanted, held.priorities[world])
        room = max_active - active
        origins, turns, added = held.origins[world], held.turns[world], held.added[world]
        if guard == RESERVED:
            count_detours(level, own, origins, reasons, held.nearest[world], added)
        reasons.fill(ALLOWED)
        if guard == RESERVED:
            limits = room, max_detour, give_way
            reserved(level, own, wanted, order, limits, origins, turns, added, actions, reasons)
        else:
            if guard == TIMED:
                conflicts.timed(level, own, wanted, order, reasons)
            else:
                conflicts.timeless(level, own, wanted, order, reasons)
            for number in order[active:]:
                if reasons[number] == ALLOWED:
                    reasons[number], room = ALLOWED if room > 0 else CAPPED, room - 1
        for number in range(len(wanted)):
            if reasons[number] != ALLOWED and reasons[number] != REROUTED:
                actions[number] = routes.halt(own[number])
            held.taken[world, number] = actions[number]
            held.tally[world, 0] += wanted[number] != NOWHERE or reasons[number] == STALLED
            held.tally[world, 1] += reasons[number] != ALLOWED
    return safe
