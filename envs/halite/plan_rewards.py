"""What a unit is paid under `observation="plans"`, beyond what `unit_rewards` pays it.

The fleet's gain from a launch, a shipyard or a guard comes late and to others, so no unit can
learn it from its own pay. `farmer`'s numbers were tuned by final places, and stand in for it.
"""

from typing import Any

import numpy as np

from covey.core.choices import CLAIMS, GONE, SLOT, STRIDE
from covey.core.jit import Array, kernel
from covey.envs.halite.farmer.plan import SPOIL, make_plan, new_plan, shortfall, study_world
from covey.envs.halite.farmer.tasks import FOUND, GUARD_YARD
from covey.envs.halite.pay import Pay
from covey.envs.halite.state import CONVERT, HOLD, SPAWN, Rules, State
from covey.envs.halite.units import MOST_UNITS, SHIP_UNIT

_WORST_MISS = 400.0  # beyond this it is a risk that `farmer` shuns, and the outcome pays for those


@kernel
def pay_for_plans(
    rules: Rules,
    sight: Array,
    traits: Array,
    pay: Pay,
    before: State,
    worlds: Array,
    owners: Array,
    actions: Array,
    out: Any,
) -> None:
    """`actions` is (N, C), and `out` the UnitRewards of `pay_units`."""
    plan = new_plan(rules, sight, before.status.shape[1])
    table, board = np.empty((MOST_UNITS, CLAIMS + SPAWN), np.float32), plan.board
    for index in range(len(worlds)):
        world, rewards, successors = worlds[index], out.rewards[index], out.successors[index]
        if index == 0 or world != worlds[index - 1]:
            study_world(rules, before, world, plan)
        table.fill(0)
        for unit in range(make_plan(rules, before, world, owners[index], traits[0], plan, table)):
            row, task = table[unit], board.tasks[unit]["kind"]
            launch, order = divmod(actions[index, int(row[SLOT])], SPAWN)
            if board.units[unit, 0] != SHIP_UNIT:
                miss = shortfall(plan, unit, row, launch) if row[STRIDE] else 0.0
                rewards[unit], successors[unit] = -pay.duty * miss, GONE
            elif order == CONVERT:
                # A founder is paid what it would have earned, or it would never arrive.
                if task == FOUND:
                    rewards[unit] = board.land.standing[0]["ship"]
                successors[unit] = GONE
            else:
                weight = pay.duty if task in (GUARD_YARD, FOUND) else pay.advice
                rewards[unit] -= weight * min(shortfall(plan, unit, row, order), _WORST_MISS)
                rewards[unit] -= pay.spoiling * plan.terms[unit, HOLD, SPOIL] * (order == HOLD)
