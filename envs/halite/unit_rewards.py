"""What each unit is paid under `observation="choices"`, and which unit it goes on as.

A unit gets what it puts into the bank or takes out of it, and under "net_worth" the change in its
own worth. `Pay` sets more terms.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import GONE
from covey.core.game import ACTING
from covey.core.jit import Array, helper, kernel
from covey.envs.halite.choices import nearest_other_yard
from covey.envs.halite.offers import LAUNCH
from covey.envs.halite.pay import Pay
from covey.envs.halite.rewards import NET_WORTH, RANK, appraise
from covey.envs.halite.state import CONVERT, HOLD, IDS_A_STEP, SPAWN, Rules, State, moves_between
from covey.envs.halite.units import FREE, HULL_UNIT, SHIP_UNIT, YARD_UNIT, list_units, steps_left

_SERVED, _TENDED, _AROUND = 8, 5, 2  # in moves: from a shipyard, twice, and from a sunk ship
_FIRST_FLEET = 10
_HARVEST, _LAST_HARVEST = 90, 30  # steps before the end, between which growth and prey stop paying


class _Step(NamedTuple):
    """One player's part in one world's step. A unit is a row of `list_units`."""

    before: State
    after: State
    world: int
    me: int
    orders: Array
    old: Array  # its units before
    new: Array  # and after
    row_at: Array  # (3, C) by kind and cell, the row in `new`, or GONE
    yard_row: Array  # (C,) the row in `old` of the shipyard there, or FREE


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
    lists = np.empty((2, out.rewards.shape[1], 2), np.int64)
    row_at, yard_row = np.empty((3, actions.shape[1]), np.int64), np.empty_like(actions[0])
    change = np.zeros(before.status.shape)
    for index in range(len(worlds)):
        world, me = worlds[index], owners[index]
        old = lists[0, : list_units(rules, before, world, me, lists[0])]
        new = lists[1, : list_units(rules, after, world, me, lists[1])]
        step = _Step(before, after, world, me, actions[index], old, new, row_at, yard_row)
        _follow(rules, step, out.successors[index])
        if kind != RANK:
            change[world].fill(0.0)
            appraise(rules, before, world, kind, -1.0, change)
            appraise(rules, after, world, kind, 1.0, change)
            out.covered[index] = change[world, me]
            _pay(rules, pay, kind, step, out.successors[index], out.rewards[index])
            _set_priors(pay, old, out.priors[index])


@helper
def _set_priors(pay: Pay, units: Array, priors: Array) -> None:
    for row in range(len(units)):
        if units[row, 0] == SHIP_UNIT:
            priors[row, CONVERT] = pay.convert_prior
        elif units[row, 0] == HULL_UNIT:
            priors[row, LAUNCH] = pay.launch_prior


@helper
def _cell_of(state: State, world: int, unit: Array) -> int:
    if unit[0] == SHIP_UNIT:
        return state.ships[world, unit[1]]["cell"]
    return state.yards[world, unit[1]]["cell"]


@helper
def _follow(rules: Rules, step: _Step, successors: Array) -> None:
    """A ship that converts goes on as its shipyard, and a hull that is launched as its ship."""
    before, after, world, _, _, old, new, row_at, yard_row = step
    row_at.fill(GONE)
    yard_row.fill(FREE)
    for row in range(len(new)):
        row_at[new[row, 0], _cell_of(after, world, new[row])] = row
    for row in range(len(old)):
        kind, cell = old[row, 0], _cell_of(before, world, old[row])
        if kind == YARD_UNIT:
            successors[row], yard_row[cell] = row_at[YARD_UNIT, cell], row
        elif kind == HULL_UNIT:
            ship = row_at[SHIP_UNIT, cell]
            if ship != GONE and _is_new(step, after.ships[world, new[ship, 1]]["id"]):
                successors[row] = ship
        elif _converted(step, before.ships[world, old[row, 1]]):
            successors[row] = row_at[YARD_UNIT, cell]
        else:
            name = before.ships[world, old[row, 1]]["id"]
            for there in rules.moves[cell]:
                ship = row_at[SHIP_UNIT, there]
                if ship != GONE and after.ships[world, new[ship, 1]]["id"] == name:
                    successors[row] = ship


@helper
def _is_new(step: _Step, name: int) -> bool:
    return name // IDS_A_STEP > step.before.counts[step.world]["step"]


@helper
def _converted(step: _Step, ship: Any) -> bool:
    for yard in step.after.yards[step.world, : step.after.counts[step.world]["yards"]]:
        if yard["cell"] == ship["cell"] and _is_new(step, yard["id"]):
            return True
    return False


@helper
def _pay(rules: Rules, pay: Pay, kind: int, step: _Step, successors: Array, rewards: Array) -> None:
    before, after, world, me, orders, old, new, _, _ = step
    bank, fleet = before.players[world, me]["bank"], 0
    for unit in old:
        fleet += unit[0] == SHIP_UNIT
    for row in range(len(old)):
        unit, cell, goes_on = old[row], _cell_of(before, world, old[row]), successors[row] != GONE
        if kind == NET_WORTH:
            rewards[row] -= _worth(rules, pay, before, world, me, unit)
            if goes_on:
                rewards[row] += _worth(rules, pay, after, world, me, new[successors[row]])
        if unit[0] == SHIP_UNIT:
            _pay_ship(rules, pay, step, row, goes_on, rewards)
        elif unit[0] == HULL_UNIT and orders[cell] >= SPAWN and bank >= rules.spawn_cost:
            bank -= rules.spawn_cost
            is_early = steps_left(rules, before, world) > 0.75 * rules.episode_steps
            spared = pay.opening * max(1 - fleet / _FIRST_FLEET, 0.0) * is_early
            cost = rules.spawn_cost * (1 + pay.crowding * fleet - spared)
            rewards[row] += _guard_pay(rules, pay, step, cell) - cost
    _pay_bounties(rules, pay, step, rewards)


@helper
def _unwritten(rules: Rules, pay: Pay, state: State, world: int) -> float:
    return min(steps_left(rules, state, world) / max(pay.write_off, 1.0), 1.0)


@helper
def _before_harvest(rules: Rules, state: State, world: int) -> float:
    left = steps_left(rules, state, world)
    return min(max((left - _LAST_HARVEST) / (_HARVEST - _LAST_HARVEST), 0.0), 1.0)


@helper
def _worth(rules: Rules, pay: Pay, state: State, world: int, me: int, unit: Array) -> float:
    if state.status[world, me] != ACTING or unit[0] == HULL_UNIT:
        return 0.0
    if unit[0] == YARD_UNIT:
        return _unwritten(rules, pay, state, world) * rules.convert_cost
    cargo = state.ships[world, unit[1]]["cargo"]
    return pay.cargo * cargo + _ship_worth(rules, pay, state, world)


@helper
def _ship_worth(rules: Rules, pay: Pay, state: State, world: int) -> float:
    return _unwritten(rules, pay, state, world) * pay.ship * rules.spawn_cost


@helper
def _pay_ship(rules: Rules, pay: Pay, step: _Step, row: int, goes_on: bool, rewards: Array) -> None:
    before, world, me = step.before, step.world, step.me
    ship = before.ships[world, step.old[row, 1]]
    cell, order = ship["cell"], step.orders[ship["cell"]] % SPAWN
    goal = rules.moves[cell, HOLD if order == CONVERT else order]
    if pay.trade and not goes_on and order != CONVERT and _traded(rules, step, ship, goal):
        rewards[row] += pay.trade * _ship_worth(rules, pay, before, world)
    if _converted(step, ship):
        rewards[row] += ship["cargo"] - rules.convert_cost
    elif step.yard_row[goal] != FREE:
        unloaded = goes_on * ship["cargo"] * (1 - rules.move_cost)
        apart = min(nearest_other_yard(rules, before, world, me, goal) / _SERVED, 1.0)
        rewards[row] += unloaded + _guard_pay(rules, pay, step, goal)
        rewards[step.yard_row[goal]] += pay.commission * unloaded * apart
    elif goal == cell:
        amount, time = before.halite[world, cell], _before_harvest(rules, before, world)
        tended = max(1 - (nearest_other_yard(rules, before, world, me, cell) - 1) / _TENDED, 0.0)
        room = max(1 - amount / max(rules.max_cell_halite, 1.0), 0.0) * (rules.regen_rate > 0)
        rewards[row] -= pay.regrowth * np.floor(amount * rules.collect_rate) * tended * room * time


@helper
def _traded(rules: Rules, step: _Step, sunk: Any, cell: int) -> bool:
    """Whether `cell` is a rival's shipyard, or a rival lost a ship like `sunk` beside it."""
    before, after, world = step.before, step.after, step.world
    for yard in before.yards[world, : before.counts[world]["yards"]]:
        if yard["owner"] != step.me and yard["cell"] == cell:
            return True
    for ship in before.ships[world, : before.counts[world]["ships"]]:
        is_equal = ship["owner"] != step.me and ship["cargo"] == sunk["cargo"]
        if is_equal and moves_between(rules.size, cell, ship["cell"]) <= 1:
            lost = True
            for other in after.ships[world, : after.counts[world]["ships"]]:
                lost &= other["id"] != ship["id"]
            if lost:
                return True
    return False


@helper
def _guard_pay(rules: Rules, pay: Pay, step: _Step, cell: int) -> float:
    for ship in step.before.ships[step.world, : step.before.counts[step.world]["ships"]]:
        if ship["owner"] != step.me and moves_between(rules.size, cell, ship["cell"]) == 1:
            return pay.guarding * rules.convert_cost
    return 0.0


@helper
def _pay_bounties(rules: Rules, pay: Pay, step: _Step, rewards: Array) -> None:
    """Both lists of ships are by owner and then by age, so one pass finds those that are gone."""
    before, after, world = step.before, step.after, step.world
    left, at = after.ships[world, : after.counts[world]["ships"]], 0
    for ship in before.ships[world, : before.counts[world]["ships"]]:
        while at < len(left) and _is_new(step, left[at]["id"]):
            at += 1
        if at < len(left) and left[at]["id"] == ship["id"]:
            at += 1
        elif ship["owner"] != step.me and not _converted(step, ship):
            worth = ship["cargo"] + _ship_worth(rules, pay, before, world)
            worth *= _before_harvest(rules, before, world)
            hunters = 0
            for row in range(len(step.old)):
                hunters += _closes_in(rules, step, row, ship)
            for row in range(len(step.old)):
                if _closes_in(rules, step, row, ship):
                    rewards[row] += pay.bounty * worth / hunters


@helper
def _closes_in(rules: Rules, step: _Step, row: int, victim: Any) -> bool:
    if step.old[row, 0] != SHIP_UNIT:
        return False
    ship = step.before.ships[step.world, step.old[row, 1]]
    near = moves_between(rules.size, ship["cell"], victim["cell"]) <= _AROUND
    return near and ship["cargo"] < victim["cargo"]
