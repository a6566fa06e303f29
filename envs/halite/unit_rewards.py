"""What each unit is paid under `observation="choices"`, and which unit it goes on as.

A unit gets its own part of the change in bank or net worth. That alone would pay nobody for what
helps others, so there are four more terms, which `Pay` sets.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import GONE
from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel
from covey.envs.halite.choices import nearest_other_yard, steps_left
from covey.envs.halite.rewards import NET_WORTH, RANK, appraise
from covey.envs.halite.state import CONVERT, IDS_A_STEP, SPAWN, Rules, State, moves_between
from covey.envs.halite.units import (
    FREE,
    HULL_UNIT,
    SHIP_UNIT,
    YARD_UNIT,
    list_units,
)


class Pay(NamedTuple):
    #: A shipyard's share of what is unloaded there, less if another is near enough to have served.
    commission: float = 0.4
    #: The share of a sunk rival's worth that the ships around it get.
    bounty: float = 0.5
    #: For ending a step on a shipyard beside which a rival was, as a share of a shipyard's cost.
    guarding: float = 0.05
    #: The share of mined halite that is charged for the growth that it ends, near own shipyards.
    regrowth: float = 0.0
    #: The steps at the end over which a unit's cost is written off.
    write_off: float = 400.0
    cargo: float = 0.6
    launch_prior: float = 0.1
    convert_prior: float = 0.003
    temperature: float = 50.0


PAY = Pay()
_SERVED, _AROUND = 8, 2  # in moves


@kernel
def pay_units(
    rules: Rules,
    pay: Pay,
    kind: int,
    before: State,
    after: State,
    worlds: Array,
    owners: Array,
    actions: Array,
    out: Any,
) -> None:
    """`actions` is (N, C). `out` is a UnitRewards that arrives with GONE and zeros."""
    old, new = np.empty((2, out.rewards.shape[1], 2), np.int64)
    row_at = np.empty((3, actions.shape[1]), np.int64)  # by kind and cell, in the next table
    paid_at = np.empty(actions.shape[1], np.int64)  # by cell, a shipyard's row in this table
    worth = np.zeros(before.status.shape)
    for index in range(len(worlds)):
        world, me, orders = worlds[index], owners[index], actions[index]
        successors, rewards = out.successors[index], out.rewards[index]
        row_at.fill(GONE)
        paid_at.fill(FREE)
        for row in range(list_units(rules, after, world, me, new)):
            row_at[new[row, 0], _cell_of(after, world, new[row])] = row
        count = list_units(rules, before, world, me, old)
        for row in range(count):
            cell = _cell_of(before, world, old[row])
            paid_at[cell] = row if old[row, 0] == YARD_UNIT else paid_at[cell]
            successors[row] = _successor(rules, before, after, world, old[row], orders, row_at, new)
        if kind == RANK:
            continue
        worth[world].fill(0.0)
        appraise(rules, before, world, kind, -1.0, worth)
        appraise(rules, after, world, kind, 1.0, worth)
        out.covered[index] = worth[world, me]
        for row in range(count):
            if old[row, 0] == SHIP_UNIT:
                out.priors[index, row, CONVERT] = pay.convert_prior
            elif old[row, 0] == HULL_UNIT:
                out.priors[index, row, 1] = pay.launch_prior
            if kind == NET_WORTH:
                rewards[row] -= _worth(rules, pay, before, world, me, old[row])
                if successors[row] != GONE:
                    rewards[row] += _worth(rules, pay, after, world, me, new[successors[row]])
            _settle(
                rules,
                pay,
                before,
                after,
                world,
                me,
                old,
                row,
                new,
                successors,
                orders,
                paid_at,
                rewards,
            )
        _pay_bounties(rules, pay, before, after, world, me, old[:count], rewards)


@helper
def _cell_of(state: State, world: int, unit: Array) -> int:
    if unit[0] == SHIP_UNIT:
        return state.ships[world, unit[1]]["cell"]
    return state.yards[world, unit[1]]["cell"]


@helper
def _worth(rules: Rules, pay: Pay, state: State, world: int, me: int, unit: Array) -> float:
    """Its part of the net worth."""
    left = min(steps_left(rules, state, world) / pay.write_off, 1.0)
    if state.status[world, me] != ACTING or unit[0] == HULL_UNIT:
        return 0.0
    if unit[0] == YARD_UNIT:
        return left * rules.convert_cost
    return pay.cargo * state.ships[world, unit[1]]["cargo"] + left * rules.spawn_cost


@helper
def _successor(
    rules: Rules,
    before: State,
    after: State,
    world: int,
    unit: Array,
    orders: Array,
    row_at: Array,
    new: Array,
) -> int:
    """A ship that converts goes on as its shipyard, and a hull that is launched as its ship."""
    cell, first_new = _cell_of(before, world, unit), (before.counts[world]["step"] + 1) * IDS_A_STEP
    if unit[0] == YARD_UNIT:
        return row_at[YARD_UNIT, cell]
    if unit[0] == HULL_UNIT:
        row = row_at[SHIP_UNIT, cell]
        return row if row != GONE and after.ships[world, new[row, 1]]["id"] >= first_new else GONE
    for there in rules.moves[cell]:
        row = row_at[SHIP_UNIT, there]
        if (
            row != GONE
            and after.ships[world, new[row, 1]]["id"] == before.ships[world, unit[1]]["id"]
        ):
            return row
    row = row_at[YARD_UNIT, cell]
    built = row != GONE and after.yards[world, new[row, 1]]["id"] >= first_new
    return row if built and orders[cell] % SPAWN == CONVERT else GONE


@helper
def _settle(
    rules: Rules,
    pay: Pay,
    before: State,
    after: State,
    world: int,
    me: int,
    old: Array,
    row: int,
    new: Array,
    successors: Array,
    orders: Array,
    paid_at: Array,
    rewards: Array,
) -> None:
    """What the unit of `row` put into the bank or took out of it, and what follows from that."""
    kind, cell = old[row, 0], _cell_of(before, world, old[row])
    if kind == YARD_UNIT or (kind == HULL_UNIT and orders[cell] < SPAWN):
        return
    goal, cargo, order = cell, 0.0, orders[cell] % SPAWN
    if kind == HULL_UNIT:
        # Only a rival can have sunk it. If none was near, the bank did not cover it.
        if successors[row] == GONE and not _rival_beside(rules, before, world, me, cell):
            return
        rewards[row] -= rules.spawn_cost
    else:
        cargo = before.ships[world, old[row, 1]]["cargo"]
        goal = cell if order == CONVERT else rules.moves[cell, order]
    if successors[row] != GONE and new[successors[row], 0] == YARD_UNIT:
        rewards[row] += cargo - rules.convert_cost
    elif paid_at[goal] != FREE:
        if _rival_beside(rules, before, world, me, goal):
            rewards[row] += pay.guarding * rules.convert_cost
        if successors[row] != GONE and cargo > 0:
            unloaded = cargo * (1 - rules.move_cost)
            apart = min(nearest_other_yard(rules, before, world, me, goal), _SERVED)
            rewards[row] += unloaded
            rewards[paid_at[goal]] += pay.commission * unloaded * apart / _SERVED
    elif goal == cell and pay.regrowth:
        amount, left = (
            before.halite[world, cell],
            rules.episode_steps - before.counts[world]["step"],
        )
        near = max(1 - (nearest_other_yard(rules, before, world, me, cell) - 1) / 5, 0.0)
        room = max(1 - amount / rules.max_cell_halite, 0.0)
        rewards[row] -= (
            pay.regrowth
            * np.floor(amount * rules.collect_rate)
            * near
            * room
            * min(max((left - 30) / 60, 0.0), 1.0)
        )


@helper
def _rival_beside(rules: Rules, state: State, world: int, me: int, cell: int) -> bool:
    for ship in state.ships[world, : state.counts[world]["ships"]]:
        if ship["owner"] != me and moves_between(rules.size, cell, ship["cell"]) == 1:
            return True
    return False


@helper
def _pay_bounties(
    rules: Rules,
    pay: Pay,
    before: State,
    after: State,
    world: int,
    me: int,
    old: Array,
    rewards: Array,
) -> None:
    """Both lists of ships are by owner and then by age, so one pass finds those that are gone."""
    survivors, at = after.ships[world, : after.counts[world]["ships"]], 0
    left = min(steps_left(rules, before, world) / pay.write_off, 1.0)
    for ship in before.ships[world, : before.counts[world]["ships"]]:
        while at < len(survivors) and (survivors[at]["owner"], survivors[at]["id"]) < (
            ship["owner"],
            ship["id"],
        ):
            at += 1
        if ship["owner"] == me or (at < len(survivors) and survivors[at]["id"] == ship["id"]):
            continue
        hunters = 0
        for unit in old:
            hunters += _closes_in(rules, before, world, unit, ship)
        for row in range(len(old)):
            if _closes_in(rules, before, world, old[row], ship):
                rewards[row] += pay.bounty * (ship["cargo"] + left * rules.spawn_cost) / hunters


@helper
def _closes_in(rules: Rules, state: State, world: int, unit: Array, victim: Any) -> bool:
    if unit[0] != SHIP_UNIT:
        return False
    ship = state.ships[world, unit[1]]
    near = moves_between(rules.size, ship["cell"], victim["cell"]) <= _AROUND
    return near and ship["cargo"] < victim["cargo"]
