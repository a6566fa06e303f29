"""How long a train takes over a cell, exactly as the rules move it.

A train that has to wait in a cell halts once, and pulls away just in time to leave when it is due.
"""

from typing import Any

import numpy as np

from covey.core.jit import Array, hot_helper
from covey.envs.flatland.rail import FORWARD, NOWHERE, STOP
from covey.envs.flatland.rules import is_straight
from covey.envs.flatland.timetable import Timetable

#: How a train moves. Speeds and progress are in 1/unit of a cell.
MOTION = np.dtype(
    [
        ("unit", "i8"),
        ("top", "i8"),
        ("acceleration", "i8"),
        ("longest", "i8"),  # the most steps that a cell counts for: more than the episode has
        ("gradual", "i8"),  # whether it ever runs below its top speed
        ("punctual", "i8"),  # whether it keeps to its times, as a needless halt would cost it
        ("per_part", "f8"),  # 1 / top
        ("collision", "f8"),  # the penalty for each unit of the speed from which it is stopped
        ("halts_collide", "i8"),  # whether every halt is charged so
    ]
)


def motions_of(timetable: Timetable) -> Array:
    services, terms = timetable.services, timetable.terms[0]
    motions, top = np.zeros(len(services), MOTION), services["max_speed"]
    motions["unit"], motions["top"], motions["per_part"] = timetable.unit, top, 1 / top
    motions["acceleration"], motions["longest"] = terms["acceleration"], terms["horizon"] + 1
    motions["gradual"] = np.minimum(services["speed"], terms["acceleration"]) < top
    motions["collision"] = terms["collision_factor"] / timetable.unit
    motions["halts_collide"] = terms["stops_collide"] and terms["collision_factor"] > 0
    moves = timetable.rail.moves
    symmetric = ((moves[:, STOP] == NOWHERE) & (moves.max(axis=1) != NOWHERE)).any()
    costly = motions["halts_collide"] | (symmetric and terms["collision_factor"] > 0)
    motions["punctual"] = motions["gradual"] | costly
    return motions


@hot_helper
def gains_speed(places: Array, moves: Array, motion: Any, place: int, beyond: int) -> bool:
    """Whether a running train accelerates on its way into `beyond`."""
    if not motion.gradual:
        return True
    return moves[place, FORWARD] == beyond and is_straight(places[place], places[beyond])


@hot_helper
def cross(
    motion: Any, speed: int, progress: int, rested: bool, gains: bool
) -> tuple[int, int, int]:
    """The steps to the next cell, and the speed and progress with which the train enters it."""
    steps, speed = 0, 0 if rested else speed
    while speed < motion.top and (gains or (rested and not steps)) and steps < motion.longest:
        speed = min(speed + motion.acceleration, motion.top)
        steps, progress = steps + 1, progress + speed
        if progress >= motion.unit:
            return steps, speed, progress - motion.unit
    if not speed:
        return motion.longest, speed, progress
    more = 1 if progress + speed >= motion.unit else (motion.unit - progress - 1) // speed + 1
    return min(steps + more, motion.longest), speed, progress + more * speed - motion.unit


@hot_helper
def leave(
    motion: Any,
    enters: int,
    speed: int,
    progress: int,
    stands: bool,
    calls: bool,
    gains: bool,
    due: int,
) -> tuple[int, int, int, bool]:
    """The first step from `due` on in which a train can enter its next cell.

    With it come its speed and progress there, and whether it has to brake. It `stands` still
    already, or `calls` at a stop that it has yet to serve.
    """
    if not (stands or calls) and (speed or gains):
        steps, faster, further = cross(motion, speed, progress, False, gains)
        if enters + steps >= due:
            return enters + steps, faster, further, False
    steps, faster, further = cross(motion, speed, progress, True, gains)
    return max(enters + steps + (calls or not stands), due), faster, further, not stands


@hot_helper
def least_steps(motion: Any, cells: int, progress: int) -> int:
    """For that many cells at top speed."""
    steps = (cells * motion.unit - progress) * motion.per_part
    return int(min(max(steps, 0) + 1 - 1e-6, 1e7))


@hot_helper
def halting_cost(moves: Array, motion: Any, place: int, speed: int) -> float:
    """Braking is an impossible action on a symmetric switch, and so counts as a collision."""
    charged = motion.halts_collide or (motion.collision and moves[place, STOP] == NOWHERE)
    return motion.collision * speed if charged else 0.0
