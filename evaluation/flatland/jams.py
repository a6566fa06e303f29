"""Trains that stand in each other's way when an episode ends.

The rules' deadlocks are only those from which no action leads out. Trains also stand nose to nose
for good where one of them could turn off and never does, or where a guard holds them apart.
"""

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.level import Level, open_level
from covey.envs.flatland.rail import LEFT, NOWHERE, UNREACHABLE
from covey.envs.flatland.routes import next_place, occupants
from covey.envs.flatland.state import NOBODY, on_map
from covey.evaluation.flatland.causes import steps_for

#: Trains that have faced each other for fewer steps may be about to pass.
PATIENCE = 8
#: Those with switches between them have room to pass, so it takes this long to tell.
LONG_PATIENCE = 100
_WAYS = 3


def find_jams(level: Level, trains: Array, journeys: Array, end: int) -> tuple[Array, Array, Array]:
    """For the last records (N,): the train that each stands behind or faces, whether it is
    deadlocked, and whether it is jammed, which a deadlocked train is too."""
    deadlocked = find_deadlocks(np.array([level.address]), trains[None])[0]
    stood, everyone = journeys["stood"], np.arange(len(trains))
    blockers, ahead = _trains_ahead(level.address, trains, stood)
    if (ahead == NOBODY).all():
        return ahead, deadlocked, deadlocked
    # The extra entry is where NOBODY points. After this, each queue points into its ring.
    heads = np.append(ahead, NOBODY)
    for _ in range(len(ahead).bit_length()):
        heads = heads[heads]
    jammed = deadlocked | ((ahead != NOBODY) & ~(np.isin(everyone, heads) & (stood < PATIENCE)))
    # At a switch, it may be waiting to turn off behind a train that has been there all along.
    lasting = (blockers != NOBODY) & (journeys["entered"][blockers] <= end - stood[:, None])
    awaited = np.where(lasting, blockers, ahead[:, None])
    while (freed := jammed & ~deadlocked & ~(jammed[ahead] & jammed[awaited].all(axis=1))).any():
        jammed &= ~freed
    return ahead, deadlocked, jammed


@kernel
def _trains_ahead(address: int, trains: Array, stood: Array) -> tuple[Array, Array]:
    """The first train (N, 3) down each way out of a train's cell, and the nearest (N,) of those.

    It looks as far as the train could have gone while it `stood`, along the shortest route. Of
    two that are as near, the one on the shorter way counts.
    """
    level, count = open_level(address), len(stood)
    holders = occupants(level, trains)
    blockers, ahead = np.full((count, _WAYS), NOBODY), np.full(count, NOBODY)
    for number in range(count):
        service, nearest = level.services[number], UNREACHABLE * UNREACHABLE
        distances = level.distances[service.goal]
        for way in range(_WAYS if on_map(trains[number].state) else 0):
            first = place = level.moves[trains[number].place, LEFT + way]
            gap = 0
            while place != NOWHERE and steps_for(level.terms, service, gap, 0) < stood[number]:
                holder = holders[level.places[place].resource]
                if holder != NOBODY and holder != number:
                    blockers[number, way] = holder
                    rank = gap * 2 * UNREACHABLE + distances[first]
                    if rank < nearest:
                        ahead[number], nearest = holder, rank
                    break
                if not 0 < distances[place] < UNREACHABLE:
                    break
                if gap and level.places[place].exits > 1 and stood[number] < LONG_PATIENCE:
                    break
                place, gap = next_place(level.moves, level.distances, service.goal, place), gap + 1
    return blockers, ahead
