"""What lies before the dispatcher: a few trains that are next, each with routes on offer."""

from typing import NamedTuple

import numpy as np

from covey.core.choices import ChoiceLayout
from covey.core.jit import Array
from covey.core.renames import lookup
from covey.envs.flatland.planner.plan import VISIT
from covey.envs.flatland.state import NOBODY

#: The trains on offer at a time.
SLOTS = 10
#: A train's choices. The second route pays more heed to the way that others use each track.
SOONEST, IN_LANE, PUT_OFF = range(3)
ROUTES, KINDS = 2, 3
CONTEXT, FEATURES = 9, 28
LAYOUT = ChoiceLayout(CONTEXT, SLOTS * KINDS, FEATURES)

#: A route. With no visits, the train cannot arrive in time.
OFFER = np.dtype([("length", "i8"), ("cost", "f8")])

__getattr__ = lookup(__name__)  # for the classes that stored checkpoints name here


class DispatchState(NamedTuple):
    """W worlds of A trains, with room for L visits a route."""

    status: Array  # (W, 1)
    queue: Array  # (W, A): the trains in the order in which they come on offer, and then NOBODY
    turn: Array  # (W,): how many are decided
    slots: Array  # (W, SLOTS): the train, or NOBODY
    offers: Array  # (W, SLOTS, ROUTES) of OFFER
    routes: Array  # (W, SLOTS, ROUTES, L) of VISIT
    charged: Array  # (W,): the cost that rewards have stood for so far
    legal: Array  # (W, choices)
    seen: Array  # (W, width)


def allocate(worlds: int, trains: int, room: int) -> DispatchState:
    return DispatchState(
        status=np.zeros((worlds, 1), np.int8),
        queue=np.full((worlds, trains), NOBODY, np.int64),
        turn=np.zeros(worlds, np.int64),
        slots=np.full((worlds, SLOTS), NOBODY, np.int64),
        offers=np.zeros((worlds, SLOTS, ROUTES), OFFER),
        routes=np.zeros((worlds, SLOTS, ROUTES, room), VISIT),
        charged=np.zeros(worlds),
        legal=np.zeros((worlds, LAYOUT.choices), np.bool_),
        seen=np.zeros((worlds, *LAYOUT.shape), np.float32),
    )
