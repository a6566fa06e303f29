"""Safe-interval path planning (Phillips and Likhachev, 2011): one train among the others' bookings.

A node is a place, a gap between bookings there and the leg that the train is on, reached as early
as can be. A* orders the nodes by the arrival that they would give on empty track. Where a train
must not wait, a node keeps the whole span of steps in which it can be reached.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper
from covey.envs.flatland.planner.bookings import Bookings, first_after
from covey.envs.flatland.planner.plan import FOREVER, NO_STOP, NOT_DEPARTED, Plan, may_leave
from covey.envs.flatland.rail import FORWARD, LEFT, NOWHERE, RIGHT, STOP, UNREACHABLE
from covey.envs.flatland.state import NOBODY

NODE = np.dtype(
    [
        ("place", "i4"),
        ("enters", "i4"),
        ("last", "i4"),  # the end of its span, or FOREVER where the train may wait
        ("tolls", "i4"),  # paid on the way here
        ("gap", "i4"),
        ("leg", "i4"),  # once it has left
        ("stop", "i4"),
        ("parent", "i4"),
        ("sibling", "i4"),  # the previous node of this place
        ("beaten", "i4"),  # whether a later node got here sooner
    ]
)
NO_NODE = -1
ROOT = 0

#: Tolls are in this many parts of a step.
PARTS = 16
TOLL = 24
# A heap key is the arrival with tolls, then the cells left, then the node.
NODE_BITS, CELL_BITS = 19, 16
MAX_NODES = 1 << NODE_BITS
_MAX_NONSTOP_NODES = 1 << 14  # a train that may not wait could circle until time is up

# Where a route may wait: anywhere, only where the train is now, or nowhere. It may at its stops.
ANYWHERE, HERE, NONSTOP = range(3)


class Wish(NamedTuple):
    """The sort of route that is wanted."""

    waits: int
    #: For a cell that all other bookings cross another way. It sorts the traffic into lanes.
    toll: int
    #: The place that it must enter first, or NOWHERE.
    via: int
    #: Steps to keep from the trains before and behind it, in every cell.
    margin: int


class Scratch(NamedTuple):
    nodes: Array  # (MAX_NODES,) of NODE
    heap: Array  # (MAX_NODES,)
    newest: Array  # (P,): each place's latest node; all NO_NODE between searches


def new_scratch(places: int) -> Scratch:
    newest = np.full(places, NO_NODE, np.int32)
    return Scratch(np.empty(MAX_NODES, NODE), np.empty(MAX_NODES, np.int64), newest)


@helper
def push(heap: Array, size: int, key: int) -> None:
    while size > 0 and heap[(size - 1) >> 1] > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@helper
def pop(heap: Array, size: int) -> int:
    """The least key. `size` is the heap's without it."""
    least, key, at, child = heap[0], heap[size], 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = key
    return least


@helper
def first_new_step(nodes: Array, node: int, gap: int, leg: int, enters: int, tolls: int) -> int:
    """The first from `enters` on that `node` and its siblings lack for this gap and leg."""
    while node != NO_NODE:
        other, node = nodes[node], nodes[node].sibling
        if other.gap != gap or other.leg != leg:
            continue
        if other.last == FOREVER:
            if PARTS * other.enters + other.tolls <= PARTS * enters + tolls:
                return FOREVER + 1
            other.beaten = True
            break
        if other.enters <= enters <= other.last:
            enters = other.last + 1
    return enters


@helper
def search(
    places: Array,
    moves: Array,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    first_leg: int,
    deadline: int,
    wish: Wish,
) -> int:
    """The node of a train's earliest arrival, or NO_NODE if there is none by `deadline`.

    The train must have no bookings. Its first visit says where it is or starts.
    """
    legs, distances, run = plan.legs, plan.distances, plan.runs[number]
    slots, counts, flows = bookings
    nodes, heap, newest = scratch
    pace, headway, last_leg, target = run.pace, run.headway, run.last_leg, legs[run.last_leg].goal
    root, start = nodes[ROOT], plan.visits[number, 0]
    root.place, root.enters, root.stop, root.tolls = start.place, start.enters, start.stop, 0
    root.gap, root.leg, root.parent, root.beaten = 0, first_leg, NO_NODE, False
    root.last = run.ready - pace if wish.waits == NONSTOP and run.rolling else FOREVER
    most = MAX_NODES if wish.waits == ANYWHERE else _MAX_NONSTOP_NODES
    heap[0], size, count, found = ROOT, 1, 1, NO_NODE
    while size:
        size -= 1
        current = pop(heap, size) & (MAX_NODES - 1)
        node = nodes[current]
        if node.beaten:
            continue
        if current != ROOT and distances[target, node.place] == 0:
            found = current
            break
        departs = current == ROOT and run.cursor == NOT_DEPARTED
        earliest = run.ready if current == ROOT else may_leave(legs, node.stop, node.enters, pace)
        here, evicted, successor = places[node.place].resource, FOREVER, NOBODY
        if not departs and node.gap < counts[here]:
            evicted, successor = slots[here, node.gap].enters, slots[here, node.gap].train
        latest = min(evicted - headway, node.last + pace)
        for action in range(LEFT, RIGHT + 1):
            beyond = node.place if departs else moves[node.place, action]
            repeated = action != FORWARD and (departs or beyond == moves[node.place, FORWARD])
            unwanted = current == ROOT and wish.via != NOWHERE and beyond != wish.via
            if beyond == NOWHERE or repeated or unwanted:
                continue
            leg, stop = node.leg, NO_STOP
            if leg < last_leg and distances[legs[leg].goal, beyond] == 0:
                leg, stop = leg + 1, leg
            cells, arrives = distances[legs[leg].goal, beyond], distances[target, beyond] == 0
            if cells == UNREACHABLE or (arrives and leg < last_leg):
                continue
            cells += legs[leg].onward
            there = places[beyond].resource
            tolls = node.tolls + wish.toll * (counts[there] - flows[beyond]) // (counts[there] + 1)
            costly = wish.waits != ANYWHERE or (headway and moves[beyond, STOP] == NOWHERE)
            for gap in range(first_after(slots, counts, there, earliest), counts[there] + 1):
                opens = slots[there, gap - 1].leaves + wish.margin if gap else 0
                closes = slots[there, gap].enters - wish.margin if gap < counts[there] else FOREVER
                enters = max(earliest, opens)
                if enters > latest or enters + cells * pace > deadline or count == most:
                    break
                free = enters + 1 if arrives else may_leave(legs, stop, enters, pace) + headway
                if free > closes:
                    continue
                if opens == evicted and slots[there, gap - 1].train == successor:
                    continue  # the two would swap cells
                last = FOREVER
                if costly and stop == NO_STOP and not arrives:
                    last = min(latest, closes - headway - pace, deadline - cells * pace)
                enters = first_new_step(nodes, newest[beyond], gap, leg, enters, tolls)
                if enters > last:
                    continue
                new = nodes[count]
                new.place, new.enters, new.last, new.tolls = beyond, enters, last, tolls
                new.gap, new.leg, new.stop = gap, leg, stop
                new.parent, new.sibling, new.beaten = current, newest[beyond], False
                key = PARTS * (enters + cells * pace) + tolls
                key = key << CELL_BITS | min(cells, (1 << CELL_BITS) - 1)
                push(heap, size, key << NODE_BITS | count)
                newest[beyond], count, size = count, count + 1, size + 1
    for index in range(1, count):
        newest[nodes[index].place] = NO_NODE
    return found


@helper
def adopt_route(
    places: Array, plan: Plan, bookings: Bookings, nodes: Array, number: int, last: int
) -> bool:
    """Make the route to node `last` a train's visits, if there is room for them.

    A train that has yet to depart does its waiting as early on as the gaps allow, so best of all
    off the map, where it is in nobody's way.
    """
    run, visits, slots = plan.runs[number], plan.visits, bookings.slots
    end = ROOT if run.cursor == NOT_DEPARTED else NO_NODE
    length, current = 0, last
    while current != end:
        length, current = length + 1, nodes[current].parent
    if length > visits.shape[1]:
        return False
    run.length, run.arrives, current = length, True, last
    for index in range(length - 1, -1, -1):
        node, visit = nodes[current], visits[number, index]
        visit.place, visit.enters, visit.stop = node.place, node.enters, node.stop
        lingers = run.cursor == NOT_DEPARTED or (index > 0 and node.last != FOREVER)
        current = node.parent
        if lingers and index + 1 < length and node.stop == NO_STOP:
            visit.enters = visits[number, index + 1].enters - run.pace
            before = nodes[current]
            behind = places[before.place].resource
            if index and before.gap < bookings.counts[behind]:
                visit.enters = min(visit.enters, slots[behind, before.gap].enters - run.headway)
            if index and before.last != FOREVER:
                visit.enters = min(visit.enters, before.last + run.pace)
    return True
