"""Safe-interval path planning (Phillips and Likhachev, 2011): one train among the others' bookings.

A node is a place, a gap between bookings there and the leg that the train is on, reached as early
as can be. A* orders the nodes by the arrival that they would give on empty track, plus all other
costs. Where a halt costs a penalty or speed, a node keeps the whole span of steps in which it can
be reached, and is expanded twice: for running on, and later for halting.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.jit import Array, helper, hot_helper
from covey.envs.flatland.level import Tables
from covey.envs.flatland.planner.bookings import Bookings, first_after
from covey.envs.flatland.planner.costs import (
    arrival_cost,
    calling_cost,
    latest_arrival,
    next_leg,
    outlook,
    skipping_cost,
)
from covey.envs.flatland.planner.motion import cross, gains_speed, halting_cost, least_steps
from covey.envs.flatland.planner.plan import (
    FOREVER,
    NO_STOP,
    NOT_DEPARTED,
    RUN,
    VISIT,
    Plan,
    not_before,
    present_motion,
)
from covey.envs.flatland.rail import FORWARD, LEFT, NOWHERE, RIGHT, UNREACHABLE
from covey.envs.flatland.state import NOBODY

NODE = np.dtype(
    [
        ("speed", "i8"),  # as the train enters
        ("progress", "i8"),
        ("place", "i4"),
        ("enters", "i4"),
        ("last", "i4"),  # the end of its span
        ("tolls", "i4"),  # on the way here, with what it has `paid`
        ("paid", "f4"),  # in penalties
        ("gap", "i4"),
        ("leg", "i4"),  # once it has left
        ("stop", "i4"),
        ("parent", "i4"),
        ("took", "i4"),  # the least steps from entering the parent's cell to entering this one
        ("sibling", "i4"),  # the previous node of this place
        ("rested", "i1"),  # whether it could wait in the parent's cell
        ("waits", "i1"),  # whether waiting here costs nothing more
        ("beaten", "i2"),  # whether a later node got here sooner
    ]
)
#: What a search gives if there is no route, and if it ran out of nodes.
NO_NODE, GAVE_UP = -1, -2
ROOT = 0

#: Tolls are in this many parts of a step.
PARTS = 16
#: A train that is planned again on its own pays the light one, which more often finds it a gain.
TOLL, LIGHT_TOLL = 24, 6
_MOST_TOLLS = 2**26
_MOST_SLACK = 200
_ROUNDING = 1e-3  # of a cost
# A heap key is the arrival with tolls, the cells left, whether the train is to halt, and the node.
NODE_BITS, CELL_BITS = 19, 15
MAX_NODES = _HALTS = 1 << NODE_BITS
_COST_SHIFT = NODE_BITS + 1 + CELL_BITS
#: The most trains that are planned again together.
MOST_REPLANNED = 16


class Wish(NamedTuple):
    """The sort of route that is wanted."""

    #: For a cell that all other bookings cross another way. It sorts the traffic into lanes.
    toll: int
    #: The place that it must enter first, or NOWHERE.
    via: int
    #: Steps to keep from the train before it in every cell and, if it is off the map, the next.
    margin: int
    #: The nodes after which to give up. With MAX_NODES the search takes no heed of what halts cost,
    #: since a train that avoids them could circle until time is up.
    most: int


class Scratch(NamedTuple):
    """For routes of up to L visits."""

    nodes: Array  # (MAX_NODES,) of NODE
    heap: Array  # (MAX_NODES,)
    newest: Array  # (P,): each place's latest node; all NO_NODE between searches
    runs: Array  # (MOST_REPLANNED + 1,) of RUN: routes that may have to be put back
    visits: Array  # (MOST_REPLANNED + 1, L) of VISIT
    work: Array  # (1,): the nodes made so far, as a measure of time that is the same in every run


def new_scratch(places: int, room: int) -> Scratch:
    search = np.empty(MAX_NODES, NODE), np.empty(MAX_NODES, np.int64)
    kept = np.zeros(MOST_REPLANNED + 1, RUN), np.zeros((MOST_REPLANNED + 1, room), VISIT)
    return Scratch(*search, np.full(places, NO_NODE, np.int32), *kept, np.zeros(1, np.int64))


@hot_helper
def push(heap: Array, size: int, key: int) -> None:
    while size > 0 and heap[(size - 1) >> 1] > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@hot_helper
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


@hot_helper
def in_parts(cost: float) -> int:
    return int(min(PARTS * cost, _MOST_TOLLS))


@hot_helper
def first_new_step(nodes: Array, node: int, new: Any) -> int:
    """The first step of the span of `new` that `node` and its siblings do not reach as well."""
    enters = new.enters
    while node != NO_NODE:
        other, node = nodes[node], nodes[node].sibling
        if other.gap != new.gap or other.leg != new.leg:
            continue
        if other.waits and (new.waits or other.speed >= new.speed):
            if PARTS * other.enters + other.tolls <= PARTS * enters + new.tolls:
                return FOREVER
            if new.waits:
                other.beaten = True
                break
        elif not new.waits and other.paid <= new.paid and other.speed >= new.speed:
            enters = other.last + 1 if other.enters <= enters <= other.last else enters
    return enters


@helper
def search(
    level: Tables,
    plan: Plan,
    bookings: Bookings,
    scratch: Scratch,
    number: int,
    first_leg: int,
    allowance: float,
    wish: Wish,
) -> int:
    """The last node of a train's best route that costs no more than `allowance`.

    The train must have no bookings. Its first visit says where it is or starts.
    """
    places, moves, terms = level.places, level.moves, level.terms
    legs, distances = plan.legs, plan.distances
    run, motion = plan.runs[number], plan.motions[number]
    slots, counts, flows, _ = bookings
    nodes, heap, newest = scratch.nodes, scratch.heap, scratch.newest
    headway, last_leg, skipping = run.headway, run.last_leg, skipping_cost(terms, run)
    target, due = legs[last_leg].goal, legs[last_leg].latest_arrival
    deadline, heedless = latest_arrival(terms.horizon, run), wish.most == MAX_NODES
    # A halt must make up for its penalty, which it cannot while the train is on time.
    slack = min(max(due - run.soonest, 0), _MOST_SLACK)
    behind = wish.margin if run.cursor == NOT_DEPARTED else 0
    root, start = nodes[ROOT], plan.visits[number, 0]
    root.enters, root.speed, root.progress, stands, calls = present_motion(plan, number)
    root.place, root.last, root.stop, root.tolls = start.place, root.enters, start.stop, 0
    root.gap, root.leg, root.parent, root.beaten = 0, first_leg, NO_NODE, False
    root.paid, root.waits = (first_leg - run.leg) * skipping, stands or calls or heedless
    root.waits |= not motion.punctual or run.cursor == NOT_DEPARTED
    heap[0], size, count, found = ROOT, 1, 1, NO_NODE
    while size and found == NO_NODE:
        size -= 1
        key = pop(heap, size)
        current = key & (MAX_NODES - 1)
        node = nodes[current]
        if node.beaten:
            continue
        if current != ROOT and distances[target, node.place] == 0:
            found = current
            break
        departs = current == ROOT and run.cursor == NOT_DEPARTED
        here, evicted, successor = places[node.place].resource, FOREVER, NOBODY
        if not departs and node.gap < counts[here]:
            evicted, successor = slots[here, node.gap].enters, slots[here, node.gap].train
        rests, halt, toll = node.waits != 0 or key & _HALTS != 0, 0.0, 0
        if not node.waits:
            halt = halting_cost(moves, motion, node.place, node.speed)
            toll = min(in_parts(halt + slack), 2**20) if halt else 0
            if not rests and (motion.gradual or node.last + 1 < evicted - headway):
                push(heap, size, key + (toll + 1 << _COST_SHIFT) + _HALTS)
                size += 1
            halt, toll = halt * rests, toll * rests
        calling = calls if current == ROOT else node.stop != NO_STOP
        running = not calling and (current != ROOT or not stands)
        brakes = rests and running and (motion.gradual != 0 or not node.waits)
        for action in range(LEFT, RIGHT + 1):
            beyond = node.place if departs else moves[node.place, action]
            repeated = action != FORWARD and (departs or beyond == moves[node.place, FORWARD])
            unwanted = current == ROOT and wish.via != NOWHERE and beyond != wish.via
            if beyond == NOWHERE or repeated or unwanted:
                continue
            took, speed, progress = 0, node.speed, node.progress
            if not departs:
                gains = gains_speed(places, moves, motion, node.place, beyond)
                took, speed, progress = cross(motion, speed, progress, rests, gains)
                took += calling or brakes
                if brakes and (node.speed or gains):
                    # A train halts only to lose time: that is how its times say where it does.
                    rolling = cross(motion, node.speed, node.progress, False, gains)[0]
                    took = max(took, rolling + 1)
            earliest = max(node.enters + took, 0 if departs else not_before(legs, node.stop))
            latest = evicted - headway if rests else min(evicted - headway, node.last + took)
            there, arrives = places[beyond].resource, distances[target, beyond] == 0
            lane = wish.toll * (counts[there] - flows[beyond]) // (counts[there] + 1)
            halting = halting_cost(moves, motion, beyond, speed)
            passing = least_steps(motion, 1, progress) + headway
            for gap in range(first_after(slots, counts, there, earliest), counts[there] + 1):
                opens = slots[there, gap - 1].leaves + wish.margin if gap else 0
                closes = slots[there, gap].enters - behind if gap < counts[there] else FOREVER
                enters = max(earliest, opens)
                if enters > latest or enters > deadline:
                    break
                if opens == evicted and slots[there, gap - 1].train == successor:
                    continue  # the two would swap cells
                leg, goal = node.leg, legs[node.leg].goal
                # A route that leads away from a stop is late for it by its own fault.
                if distances[goal, beyond] <= distances[goal, node.place]:
                    leg = next_leg(
                        terms, legs, distances, run, motion, leg, beyond, enters, progress
                    )
                cells = distances[legs[leg].goal, beyond]
                if cells == UNREACHABLE or (arrives and leg < last_leg):
                    continue
                stop = leg if leg < last_leg and cells == 0 else NO_STOP
                new = nodes[count]
                new.last = min(latest, closes - (1 if arrives else passing + (stop != NO_STOP)))
                if enters > new.last or not_before(legs, stop) + headway > closes:
                    continue
                fees = (leg - node.leg) * skipping + (halting if stop != NO_STOP else 0.0)
                late = 0.0 if stop == NO_STOP else calling_cost(terms, legs[stop], enters)
                new.enters, new.gap, new.speed = enters, gap, speed
                new.leg = leg + (stop != NO_STOP)
                new.paid = node.paid + halt + fees + late
                new.tolls = min(node.tolls + lane + toll + in_parts(fees + late), _MOST_TOLLS)
                new.waits = heedless or arrives or stop != NO_STOP
                new.waits |= not (halting or motion.gradual)
                new.enters = first_new_step(nodes, newest[beyond], new)
                if new.enters > new.last:
                    continue
                arrival, stops = outlook(terms, legs, run, motion, leg, cells, new.enters, progress)
                cost = new.paid + stops - late + arrival_cost(terms, run, due, arrival)
                if arrival > deadline or cost > allowance + _ROUNDING:
                    break
                if count + 1 == wish.most:
                    found = GAVE_UP
                    break
                new.place, new.stop, new.progress, new.parent = beyond, stop, progress, current
                new.took, new.rested, new.sibling, new.beaten = took, rests, newest[beyond], False
                rank = min(PARTS * arrival + new.tolls + in_parts(stops - late), 2 * _MOST_TOLLS)
                rank = rank << CELL_BITS | min(cells + legs[leg].onward, (1 << CELL_BITS) - 1)
                push(heap, size, rank << NODE_BITS + 1 | count)
                newest[beyond], count, size = count, count + 1, size + 1
    for index in range(1, count):
        newest[nodes[index].place] = NO_NODE
    scratch.work[0] += count
    return found


@helper
def adopt_route(plan: Plan, nodes: Array, number: int, last: int) -> bool:
    """Make the route to node `last` a train's visits, if there is room for them.

    A train that has yet to depart does its waiting as early on as the gaps allow, so best of all
    off the map, where it is in nobody's way.
    """
    run, visits = plan.runs[number], plan.visits
    end = ROOT if run.cursor == NOT_DEPARTED else NO_NODE
    length, current = 0, last
    while current != end:
        length, current = length + 1, nodes[current].parent
    if length > visits.shape[1]:
        return False
    run.length, run.arrives, current, enters = length, True, last, nodes[last].enters
    for index in range(length - 1, run.cursor, -1):
        node, visit = nodes[current], visits[number, index]
        visit.place, visit.enters, visit.stop = node.place, enters, node.stop
        current, before = node.parent, nodes[node.parent]
        lingers = run.cursor == NOT_DEPARTED and before.stop == NO_STOP
        enters = min(enters - node.took, before.last)
        if node.rested and not lingers:
            enters = before.enters
    return True
