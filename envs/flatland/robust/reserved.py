"""The `reserved` guard: no deadlock, and every train that asks for its shortest route arrives.

Each train on the map holds a route to its target. Train i waits on train j if j stands in, or has
been granted, a cell of i's route. While that graph has no cycle, some train has a clear run, then
another, and so on. A granted move counts with both its cells, since a malfunction can strike after
the choice; whatever then happens only removes edges.

So a train may take a cell if it has a route from there past none of the trains that would then
wait on it, directly or through others. The guard finds those trains, and then such a route.

Some train always moves. After a step's grants, some train waits on none. Nobody was on its route at
its turn either, so if it asked to leave its cell it was granted an empty one.

No train moves for ever. Rerouting adds at most `max_detour` cells to a journey until the train is
nearer its target than ever before, so a train that makes no detour of its own gains a cell within
`max_detour` + 1 moves. Once the map is empty a departure is granted, so the others finish too.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from covey.core.jit import Array, helper, subroutine
from covey.envs.flatland.level import Tables
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, LEFT, NOWHERE, RIGHT, UNREACHABLE
from covey.envs.flatland.robust.state import (
    ALLOWED,
    CAPPED,
    CONFLICT,
    DEADLOCK,
    MAX_TURNS,
    NO_ROUTE,
    QUEUE,
    REROUTED,
    STALLED,
)
from covey.envs.flatland.routes import action_into, next_place
from covey.envs.flatland.rules import is_move, is_straight
from covey.envs.flatland.state import MOVING, NOBODY, on_map

STANDING, GRANTED = 0, 1
NODE = np.dtype([("place", "i4"), ("parent", "i4"), ("excess", "i4")])
NO_NODE = -1


class Claims(NamedTuple):
    """One step's graph over R resources, N trains and P places. Sets of trains are rows of bits."""

    turns: Array  # (N, MAX_TURNS): the held routes
    passing: Array  # (R, words): the trains whose route has the resource
    holders: Array  # (R, 2): who is STANDING there and who is GRANTED it, or NOBODY
    held: Array  # (N, 2): the same by train, or NOWHERE
    waiting: Array  # (words,): those that would wait on the train under test
    standing_still: Array  # (words,): those that departures give way to
    refused: Array  # (P,): a bit for each of the first goals to which no train may depart
    queue: Array  # (N,)
    nodes: Array  # (3 P + 1,) of NODE
    frontier: Array  # (3 P + 1,)
    closed: Array  # (P,): cleared after each search


@helper
def is_switch(moves: Array, place: int) -> bool:
    return not moves[place, LEFT] == moves[place, FORWARD] == moves[place, RIGHT]


@helper
def onward(
    moves: Array, distances: Array, goal: int, place: int, turns: Array, used: int
) -> tuple[int, int]:
    """One move along a held route of which `used` turns are behind, and how many are then."""
    if not is_switch(moves, place):
        return moves[place, LEFT], used
    if used < MAX_TURNS and turns[used] != DO_NOTHING:
        beyond = moves[place, turns[used]]
        if beyond != NOWHERE and distances[goal, beyond] != UNREACHABLE:
            return beyond, used + 1
    return next_place(moves, distances, goal, place), MAX_TURNS


@helper
def mark_route(level: Tables, claims: Claims, number: int, place: int, passes: int) -> None:
    """Enter a train in `passing` along its route beyond `place`, or with 0 strike it out."""
    goal, word, bit = level.services[number].goal, number >> 6, 1 << (number & 63)
    passing, turns, used = claims.passing, claims.turns[number], 0
    while 0 < level.distances[goal, place] < UNREACHABLE:
        place, used = onward(level.moves, level.distances, goal, place, turns, used)
        resource = level.places[place].resource
        passing[resource, word] = passing[resource, word] & ~bit | bit * passes


@helper
def count_detours(
    level: Tables, trains: Array, origins: Array, reasons: Array, nearest: Array, added: Array
) -> None:
    """Bring `nearest` and `added` up to date, given the last step's `origins` and `reasons`."""
    for number in range(len(level.services)):
        goal, place = level.services[number].goal, trains[number].place
        origin = min(origins[number], len(level.places) - 1)
        distance = level.distances[goal, place]
        if distance < nearest[number] or not on_map(trains[number].state):
            nearest[number], added[number] = distance, 0
        elif reasons[number] == REROUTED and origin != place:
            added[number] += 1 + distance - level.distances[goal, origin]


@helper
def gather_claims(level: Tables, claims: Claims, trains: Array, origins: Array) -> None:
    """The graph before any move, with each held route brought up to where its train now is."""
    turns = claims.turns
    for number in range(len(level.services)):
        place = trains[number].place
        if on_map(trains[number].state):
            # A guard that was not reset with its episode can hold a place of another level.
            origin = min(origins[number], len(level.places) - 1)
            if origin != place and is_switch(level.moves, origin):
                for turn in range(1, MAX_TURNS):
                    turns[number, turn - 1] = turns[number, turn]
                turns[number, -1] = DO_NOTHING
            resource = claims.held[number, STANDING] = level.places[place].resource
            claims.holders[resource, STANDING] = number
            mark_route(level, claims, number, place, 1)
        origins[number] = place


@helper
def find_waiting(claims: Claims, number: int, resource: int) -> None:
    """Set `waiting` to those that would wait on a train, however indirectly, given `resource`."""
    passing, held, waiting, queue = claims.passing, claims.held, claims.waiting, claims.queue
    for word in range(len(waiting)):
        waiting[word] = 0
    waiting[number >> 6] = 1 << (number & 63)  # so that it is not queued again
    queue[0], size = number, 1
    while size:
        size -= 1
        train = queue[size]
        for cell in (held[train, STANDING], resource if train == number else held[train, GRANTED]):
            for word in range(0 if cell == NOWHERE else len(waiting)):
                new = passing[cell, word] & ~waiting[word]
                waiting[word] |= new
                while new:
                    queue[size] = 64 * word + trailing_zeros(new)  # type: ignore[call-arg]
                    size, new = size + 1, new & (new - 1)
    waiting[number >> 6] ^= 1 << (number & 63)


@helper
def closes_cycle(holders: Array, waiting: Array, resource: int) -> bool:
    one, other = holders[resource, STANDING], holders[resource, GRANTED]
    return (one != NOBODY and waiting[one >> 6] >> (one & 63) & 1 == 1) or (
        other != NOBODY and waiting[other >> 6] >> (other & 63) & 1 == 1
    )


@helper
def held_route_serves(level: Tables, claims: Claims, number: int, here: int, beyond: int) -> bool:
    """Whether a train's route goes from `here` to `beyond`, and past none of those `waiting`."""
    moves, distances, goal = level.moves, level.distances, level.services[number].goal
    place, used = onward(moves, distances, goal, here, claims.turns[number], 0)
    if place != beyond:
        return False
    while not closes_cycle(claims.holders, claims.waiting, level.places[place].resource):
        if distances[goal, place] == 0:
            return True
        place, used = onward(moves, distances, goal, place, claims.turns[number], used)
    return False


@helper
def search_route(
    level: Tables, claims: Claims, goal: int, start: int, spare: int, avoided: int
) -> int:
    """The last node of the shortest safe route from `start` without `avoided`, or NO_NODE.

    It is at most `spare` cells longer than the shortest of all. The frontier holds little more
    than the branches not yet taken, so a scan beats a heap.
    """
    places, moves, distances = level.places, level.moves, level.distances
    nodes, frontier, closed = claims.nodes, claims.frontier, claims.closed
    nodes[0].place, nodes[0].parent, nodes[0].excess = start, NO_NODE, 0
    frontier[0], size, count, found = 0, 1, 1, NO_NODE
    while size and found == NO_NODE:
        size -= 1
        best = size
        for index in range(size):
            if nodes[frontier[index]].excess < nodes[frontier[best]].excess:
                best = index
        current, frontier[best] = frontier[best], frontier[size]
        place = nodes[current].place
        if closed[place] or place == avoided:
            continue
        if closes_cycle(claims.holders, claims.waiting, places[place].resource):
            continue
        closed[place] = True
        if distances[goal, place] == 0:
            found = current
        for action in range(RIGHT, LEFT - 1, -1):  # the last is taken first: ties go to the left
            beyond = moves[place, action]
            if beyond == NOWHERE or (action != FORWARD and beyond == moves[place, FORWARD]):
                continue
            excess = nodes[current].excess + 1 + distances[goal, beyond] - distances[goal, place]
            if excess <= spare:
                nodes[count].place, nodes[count].parent = beyond, current
                nodes[count].excess, frontier[size] = excess, count
                count, size = count + 1, size + 1
    for index in range(count):
        closed[nodes[index].place] = False
    return found


@helper
def list_turns(level: Tables, claims: Claims, goal: int, here: int, last: int) -> int:
    """Put in `frontier`, last first, the turns from `here` to node `last`. Return how many."""
    moves, nodes, count = level.moves, claims.nodes, 0
    while last != NO_NODE:
        beyond, last = nodes[last].place, nodes[last].parent
        place = here if last == NO_NODE else nodes[last].place
        if place == NOWHERE or not is_switch(moves, place):
            continue
        if count or beyond != next_place(moves, level.distances, goal, place):
            claims.frontier[count], count = action_into(moves, place, beyond), count + 1
    return count


@helper
def try_to_enter(
    level: Tables, claims: Claims, number: int, here: int, beyond: int, spare: int, avoided: int
) -> bool:
    """Grant the move from `here` (NOWHERE off the map) if a safe route goes with it.

    That is the route that the train holds, or else one within `spare` cells of the shortest that
    does not pass the place `avoided`.
    """
    goal, resource = level.services[number].goal, level.places[beyond].resource
    if claims.holders[resource, GRANTED] != NOBODY or level.distances[goal, beyond] == UNREACHABLE:
        return False
    find_waiting(claims, number, resource)
    for word in range(len(claims.waiting) if here == NOWHERE else 0):
        claims.waiting[word] |= claims.standing_still[word]
    if here == NOWHERE or not held_route_serves(level, claims, number, here, beyond):
        last = search_route(level, claims, goal, beyond, spare, avoided) if spare >= 0 else NO_NODE
        if last == NO_NODE:
            return False
        count = list_turns(level, claims, goal, here, last)
        if count > MAX_TURNS:
            return False
        if here != NOWHERE:
            mark_route(level, claims, number, here, 0)
        for turn in range(MAX_TURNS):
            action = claims.frontier[count - 1 - turn] if turn < count else DO_NOTHING
            claims.turns[number, turn] = action
        mark_route(level, claims, number, beyond if here == NOWHERE else here, 1)
        claims.passing[resource, number >> 6] |= 1 << (number & 63)
    claims.holders[resource, GRANTED], claims.held[number, GRANTED] = number, resource
    return True


@helper
def grant_move(
    level: Tables, claims: Claims, number: int, here: int, beyond: int, detour: int
) -> tuple[int, int]:
    """For a train on the map: the reason for any override, and the action of a REROUTED one.

    `detour` is the cells that may still be added to its journey. A route that comes back `here`
    gains nothing, so a train gets one only if it turns off its shortest route by its own choice.
    """
    moves, distances = level.moves, level.distances[level.services[number].goal]
    if not 0 < distances[here] < UNREACHABLE:
        return NO_ROUTE, DO_NOTHING  # it came here before it was guarded
    spare = detour + distances[here] - 1
    avoided = here if distances[beyond] < distances[here] else NOWHERE
    if try_to_enter(
        level, claims, number, here, beyond, max(spare - distances[beyond], 0), avoided
    ):
        return ALLOWED, DO_NOTHING
    for action in range(LEFT, RIGHT + 1):
        other = moves[here, action]
        if other in (NOWHERE, beyond) or action != action_into(moves, here, other):
            continue
        if try_to_enter(level, claims, number, here, other, spare - distances[other], here):
            return REROUTED, action
    if distances[beyond] == UNREACHABLE:
        return NO_ROUTE, DO_NOTHING
    contested = claims.holders[level.places[beyond].resource, GRANTED] != NOBODY
    return CONFLICT if contested else DEADLOCK, DO_NOTHING


@helper
def grant_departure(
    level: Tables, claims: Claims, number: int, action: int, max_detour: int, give_way: bool
) -> int:
    """The reason for any override.

    To `give_way` is to wait for a free start and a shortest route with no standing train on it.
    A train that would only join a queue is in nobody's way off the map.
    """
    start, goal = level.services[number].start, level.services[number].goal
    resource = level.places[start].resource
    if level.distances[goal, start] == 0 and not LEFT <= action <= RIGHT:
        return NO_ROUTE  # only a moving train arrives, and it would move past its target
    if claims.holders[resource, GRANTED] != NOBODY:
        return CONFLICT
    if give_way and claims.holders[resource, STANDING] != NOBODY:
        return QUEUE
    # Departures only add to the graph, so what fails for one train fails for the next like it.
    bit, spare = 1 << goal if goal < 63 else 0, 0 if give_way else max_detour
    if not claims.refused[start] & bit:
        if try_to_enter(level, claims, number, NOWHERE, start, spare, NOWHERE):
            return ALLOWED
        claims.refused[start] |= bit
    return QUEUE if give_way else DEADLOCK


@helper
def stalls(level: Tables, train: Any, action: int) -> bool:
    """Whether a train asks to move and never will. At speed 0 it takes a bend only from a halt."""
    beyond = level.moves[train.place, action]
    if train.state != MOVING or train.speed or not is_move(action) or beyond == NOWHERE:
        return False
    return action != FORWARD or not is_straight(level.places[train.place], level.places[beyond])


@subroutine
def reserved(
    level: Tables,
    trains: Array,
    wanted: Array,
    order: Array,
    limits: tuple[int, int, bool],
    origins: Array,
    turns: Array,
    added: Array,
    actions: Array,
    reasons: Array,
) -> None:
    """Grant moves in `order`, and departures while there is room. Give `reasons` for the rest.

    A train whose own choice is unsafe takes another exit if it can, which goes into `actions`.
    """
    room, max_detour, give_way = limits
    count, resources = len(level.services), 2 * level.terms.cells
    size, words = 3 * len(level.places) + 1, (count + 63) // 64
    claims = Claims(
        turns,
        np.zeros((resources, words), np.int64),
        np.full((resources, 2), NOBODY, np.int16),
        np.full((count, 2), NOWHERE, np.int64),
        np.empty(words, np.int64),
        np.zeros(words, np.int64),
        np.zeros(len(level.places), np.int64),
        np.empty(count, np.int64),
        np.empty(size, NODE),
        np.empty(size, np.int64),
        np.zeros(size, np.bool_),
    )
    gather_claims(level, claims, trains, origins)
    for number in order:
        train, beyond = trains[number], wanted[number]
        if on_map(train.state):
            stands = train.broken > 0 or train.speed == 0
            if beyond != NOWHERE:
                here, detour = train.place, max_detour - added[number]
                reason, other = grant_move(level, claims, number, here, beyond, detour)
                reasons[number], stands = reason, reason != ALLOWED and reason != REROUTED
                if reason == REROUTED:
                    actions[number] = other
            if reasons[number] in (ALLOWED, REROUTED) and stalls(level, train, actions[number]):
                reasons[number] = STALLED
            if stands and give_way:
                claims.standing_still[number >> 6] |= 1 << (number & 63)
        elif room <= 0:
            reasons[number] = CAPPED
        else:
            action = actions[number]
            reasons[number] = grant_departure(level, claims, number, action, max_detour, give_way)
            room -= reasons[number] == ALLOWED
