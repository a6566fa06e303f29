"""Who holds each resource when. The gaps between bookings are the safe intervals."""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, hot_helper, kernel
from covey.envs.flatland.planner.plan import leaves
from covey.envs.flatland.state import NOBODY

BOOKING = np.dtype([(name, "i4") for name in ("enters", "leaves", "train", "visit", "place")])


class Bookings(NamedTuple):
    """R resources. Gap i of a resource ends where its booking i begins."""

    slots: Array  # (R, room) of BOOKING, in order of time
    counts: Array  # (R,)
    flows: Array  # (P,): how many of them are of each place
    hazard: Array  # (1,): the chance that a train breaks down in a step


def no_bookings(resources: int, places: int, trains: int) -> Bookings:
    """There is room for every train to pass twice, and only what is used takes up memory."""
    room = min(2 * trains + 8, max(2**26 // resources, 64))
    counts, flows = np.zeros(resources, np.int32), np.zeros(places, np.int32)
    return Bookings(np.empty((resources, room), BOOKING), counts, flows, np.zeros(1))


@hot_helper
def first_after(slots: Array, counts: Array, resource: int, time: int) -> int:
    """The first booking that begins after `time`, or their count."""
    first, end = 0, counts[resource]
    while first < end:
        middle = (first + end) >> 1
        if slots[resource, middle].enters > time:
            end = middle
        else:
            first = middle + 1
    return first


@helper
def book(places: Array, runs: Array, visits: Array, bookings: Bookings, number: int) -> bool:
    """Enter a train's visits. If a resource has no room, some are left out and this is False."""
    slots, counts, flows, _ = bookings
    fits = True
    for index in range(runs[number].length):
        visit = visits[number, index]
        resource = places[visit.place].resource
        at = counts[resource]
        if at == slots.shape[1]:
            fits = False
            continue
        while at > 0 and slots[resource, at - 1].enters > visit.enters:
            slots[resource, at] = slots[resource, at - 1]
            at -= 1
        slot = slots[resource, at]
        slot.enters, slot.leaves = visit.enters, leaves(runs, visits, number, index)
        slot.train, slot.visit, slot.place = number, index, visit.place
        counts[resource] += 1
        flows[visit.place] += 1
    return fits


@helper
def is_free(places: Array, runs: Array, visits: Array, bookings: Bookings, number: int) -> bool:
    """Whether the visits of a train that is not booked lie in gaps, and swap with none."""
    slots, counts, follower = bookings.slots, bookings.counts, NOBODY
    for index in range(runs[number].length):
        visit = visits[number, index]
        resource, gone = places[visit.place].resource, leaves(runs, visits, number, index)
        at = first_after(slots, counts, resource, gone - 1)
        if at:
            before = slots[resource, at - 1]
            if before.leaves + (before.train == follower) > visit.enters:
                return False
        follows = at < counts[resource] and slots[resource, at].enters == gone
        follower = slots[resource, at].train if follows and not runs[number].headway else NOBODY
    return True


@helper
def unbook(places: Array, runs: Array, visits: Array, bookings: Bookings, number: int) -> None:
    slots, counts, flows, _ = bookings
    for index in range(runs[number].length):
        resource = places[visits[number, index].place].resource
        at = first_after(slots, counts, resource, visits[number, index].enters) - 1
        if at >= 0 and slots[resource, at].train == number and slots[resource, at].visit == index:
            counts[resource] -= 1
            flows[visits[number, index].place] -= 1
            for later in range(at, counts[resource]):
                slots[resource, later] = slots[resource, later + 1]


@kernel
def link_visits(visits: Array, bookings: Bookings) -> None:
    """Note in each visit the one before it in its cell. That order is all that is executed."""
    slots, counts = bookings.slots, bookings.counts
    for resource in range(len(counts)):
        ahead, ahead_visit = NOBODY, 0
        for at in range(counts[resource]):
            slot = slots[resource, at]
            visit = visits[slot.train, slot.visit]
            visit.ahead, visit.ahead_visit = ahead, ahead_visit
            ahead, ahead_visit = slot.train, slot.visit
