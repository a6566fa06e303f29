"""The table of `observation="plans"`: that of `choices`, and what `farmer` makes of each choice.

`farmer` says when to launch and where to convert. Rows that it leaves empty are no units.
"""

from typing import Any

import numpy as np

from covey.core.choices import CLAIMS, NOT_OFFERED, STRIDE, ChoiceLayout
from covey.core.jit import Array, helper, kernel
from covey.envs.halite.choices import CONTEXT, FEATURES, describe, describe_player, level, write_row
from covey.envs.halite.farmer.plan import (
    CATCH,
    CROWD,
    PROGRESS,
    ROOM,
    SPOIL,
    SUNK,
    TRADE,
    TRAP,
    WAY_OPEN,
    Plan,
    make_plan,
    new_plan,
    shortfall,
    study_world,
)
from covey.envs.halite.farmer.tasks import TASKS
from covey.envs.halite.state import CONVERT, HOLD, SPAWN, Rules, State, moves_between
from covey.envs.halite.units import MOST_UNITS, SHIP_UNIT, look_ahead

# After the context of `choices` comes a flag for each task. Then the task's figures, the farm's,
TASK_WORTH, TASK_WAY, GROWING, APPETITE, FARM_A_SHIP, INSIDE = range(
    CONTEXT + TASKS, CONTEXT + TASKS + 6
)
# and the best that any move offers.
LEAST_RISK, MOST_ROOM, ANY_WAY, MOST_PREY = range(INSIDE + 1, INSIDE + 5)
# After the features of `choices`: how far short of `farmer`'s choice it scores, on two scales,
NEAR_MISS, FAR_MISS = range(FEATURES, FEATURES + 2)
# the terms of that score,
ADVANCE, RISK, EVEN_RISK, TIGHTNESS, OPEN, PRIZE, CLOSING, WASTE, THRONG = range(
    FAR_MISS + 1, FAR_MISS + 10
)
# and the cell that it leads to.
INWARD, CROP, PRESSURE = range(THRONG + 1, THRONG + 4)

_SIGHT = 4  # `farmer` looks further for it
PLANS = ChoiceLayout(MOST_PREY + 1, SPAWN, PRESSURE + 1, MOST_UNITS)


@kernel
def observe_plans(
    rules: Rules,
    sight: Array,
    traits: Array,
    state: State,
    worlds: Array,
    owners: Array,
    out: Array,
) -> None:
    """`traits` (1,) are `farmer`'s. `out` (N, units, width) arrives as zeros."""
    plan, shared = new_plan(rules, sight, state.status.shape[1]), np.zeros(CONTEXT)
    context, features = np.empty(MOST_PREY + 1), np.empty((SPAWN, PRESSURE + 1))
    survey, units = plan.board.survey, plan.board.units
    for index in range(len(out)):
        world, me, table = worlds[index], owners[index], out[index]
        if index == 0 or world != worlds[index - 1]:
            study_world(rules, state, world, plan)
        look_ahead(rules, state, world, me, survey.later_threat)
        _, _, typical = describe_player(rules, state, world, me, shared)
        for unit in range(make_plan(rules, state, world, me, traits[0], plan, table)):
            kind, number, row = units[unit, 0], units[unit, 1], table[unit]
            if row[STRIDE] == 0:
                continue
            context.fill(0.0)
            cell = describe(
                rules,
                state,
                world,
                survey,
                me,
                kind,
                number,
                _SIGHT,
                typical,
                shared,
                context,
                features,
            )
            _describe_advice(plan, unit, row, context, features)
            if kind == SHIP_UNIT:
                loaded = state.ships[world, number]["cargo"] > 0
                _describe_task(rules, plan.board.tasks[unit], cell, context)
                _describe_terms(plan.terms[unit], loaded, context, features)
                _describe_land(rules, state.halite[world], me, plan, cell, context, features)
            write_row(context, features, row)


@helper
def _describe_advice(plan: Plan, unit: int, row: Array, context: Array, features: Array) -> None:
    own = plan.board.land.standing[0]
    context[GROWING], context[APPETITE] = own["growing"], min(max(own["appetite"] / 50, -1.0), 1.0)
    context[FARM_A_SHIP] = level(own["farm_cells"], 2 * own["fleet"] + 1)
    for choice in range(SPAWN):
        if row[CLAIMS + choice] != NOT_OFFERED:
            miss = shortfall(plan, unit, row, choice)
            features[choice, NEAR_MISS], features[choice, FAR_MISS] = (
                level(miss, 10.0),
                level(miss, 150.0),
            )


@helper
def _describe_task(rules: Rules, task: Any, cell: int, context: Array) -> None:
    context[CONTEXT + task["kind"]], context[TASK_WORTH] = 1, level(task["worth"], 20.0)
    context[TASK_WAY] = min(moves_between(rules.size, cell, task["goal"]), 12) / 4


@helper
def _describe_terms(terms: Array, loaded: bool, context: Array, features: Array) -> None:
    context[LEAST_RISK] = 2.0
    for order in range(CONVERT):
        term, own = terms[order], features[order]
        own[ADVANCE], own[OPEN], own[THRONG] = term[PROGRESS], term[WAY_OPEN], term[CROWD] / 3
        own[RISK], own[EVEN_RISK] = level(term[SUNK], 0.4), level(term[TRADE], 0.3)
        own[TIGHTNESS] = (2 - level(term[ROOM], 6.0)) * loaded
        own[PRIZE], own[WASTE] = level(term[CATCH], 150.0), level(term[SPOIL], 40.0)
        own[CLOSING] = level(term[TRAP], 100.0) - level(terms[HOLD, TRAP], 100.0)
        context[LEAST_RISK] = min(context[LEAST_RISK], own[RISK])
        context[MOST_ROOM] = max(context[MOST_ROOM], level(term[ROOM], 6.0))
        context[ANY_WAY] = max(context[ANY_WAY], term[WAY_OPEN])
        context[MOST_PREY] = max(context[MOST_PREY], level(term[CATCH] + term[TRAP], 200.0))


@helper
def _describe_land(
    rules: Rules, halite: Array, me: int, plan: Plan, cell: int, context: Array, features: Array
) -> None:
    land, pressure = plan.board.land, plan.board.forecast.pressure
    context[INSIDE] = min(max(land.inside[cell] / 3, -1.5), 1.5)
    for order in range(CONVERT):
        there, own = rules.moves[cell, order], features[order]
        own[INWARD] = min(max(land.inside[there] - land.inside[cell], -2.0), 2.0) / 2
        own[CROP] = level(halite[there], 150.0) * (halite[there] > land.ripe[there])
        own[PRESSURE] = level(max(pressure[-1, there] - pressure[me, there], 0.0), 0.7)
